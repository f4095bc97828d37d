//! The store: a server of its own that keeps the records of finished jobs in SQLite or PostgreSQL.
//!
//! Only the controller calls it. It has no access to Kubernetes, and the controller decides who may ask what.

mod database;
mod days;
#[cfg(test)]
#[path = "../../tests/fixtures.rs"]
mod fixtures;
mod jobs;
mod server;
mod statement;
#[cfg(test)]
mod tests;

pub use self::server::{Options, run};
