//! The controller process. Every replica watches the cluster, and serves admission, the gateway and
//! webhook deliveries. The replica that holds the Lease also runs the controllers.

mod admission;
mod cache;
mod demand;
mod dispatch;
mod eviction_webhook;
mod exposure;
#[cfg(test)]
#[path = "../../tests/fixtures.rs"]
mod fixtures;
mod fleet;
mod gateway;
mod headroom;
mod history;
#[cfg(test)]
#[path = "../../tests/in_process.rs"]
mod in_process;
mod installation;
mod jobs;
mod metrics;
mod migration;
mod options;
mod pod_limiter;
mod pod_writer;
mod pool;
mod probes;
mod pull_secret;
mod rate_limits;
mod registry;
mod runners;
mod start;
mod state;
mod store;
mod task;

pub use self::{
    history::settings as earlier_settings, options::Options, pod_writer::request_hold, start::run, state::SlackTokens,
};
