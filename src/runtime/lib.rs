//! The parts that any controller needs: clients, caches, guarded writes, leader election, TLS, an
//! HTTP server, rate limits, the clock and the error type. None of them knows a provider or a controller.

mod bus;
pub mod certificates;
pub mod clients;
mod clock;
mod connections;
mod error;
mod events;
#[cfg(test)]
#[path = "../../tests/fixtures.rs"]
mod fixtures;
pub mod front_proxy;
mod http_client;
mod index;
mod keyed_mutex;
mod lease;
pub mod network;
mod rate_limiter;
mod server;
pub mod shares;
mod signer;
pub mod store_credentials;
pub mod trimmed;
mod trust;
mod ttl_cache;
pub mod watch;
pub mod write;

pub use self::{
    bus::{Bus, Subscription},
    clock::Clock,
    connections::Caller,
    error::{Error, Retry},
    events::Events,
    http_client::{Http, HttpClient, NoAnswer, USER_AGENT},
    index::{DeletionSource, Index, Update, version_of},
    keyed_mutex::KeyedMutex,
    lease::Lease,
    rate_limiter::RateLimiter,
    server::Server,
    signer::Signer,
    ttl_cache::TtlCache,
};

/// A setting that is reloaded while the controller runs. Every clone sees the new value.
pub type Live<T> = std::sync::Arc<arc_swap::ArcSwap<T>>;
