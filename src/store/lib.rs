//! The store: a server of its own that keeps the records of finished jobs in SQLite or PostgreSQL, and serves the cache.
//!
//! It has no access to Kubernetes or GitHub. The controller decides who may ask what, and signs a grant for each job that
//! uses the cache.

mod cache;
mod cache_listing;
mod database;
mod days;
#[cfg(test)]
#[path = "../../tests/fixtures.rs"]
mod fixtures;
mod jobs;
mod server;
mod statement;
#[cfg(test)]
mod test_servers;
#[cfg(test)]
mod tests;

pub use self::server::{Options, run};
