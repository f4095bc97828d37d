//! The controller's side of the store: it runs the store, sends it records, and answers users' queries from it.
//!
//! A record goes straight to the store. If the store does not take it at once, the record waits in the [`Backlog`],
//! and so do all later ones until the leader has emptied that. No job therefore waits for a store that is away.

mod access;
mod backlog;
mod client;
mod idle;
mod options;
mod pod_logs;
mod queries;
mod sink;
#[cfg(test)]
mod tests;
mod workload;

pub use self::{
    access::Access, backlog::Backlog, client::StoreClient, idle::IdleTime, options::StoreOptions, queries::Queries,
    sink::StoreSink, workload::Workload,
};
