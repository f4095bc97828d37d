//! The cache of `actions/cache`. The database has its index, and a volume or a bucket has its bytes.
//!
//! An entry's row is written before its objects and deleted before them, and the row is marked complete only after the
//! last of them. So no crash leaves an entry that is served in part, and an object without a row is always garbage.

mod blobs;
mod blocks;
mod entries;
mod error;
mod eviction;
mod index;
mod routes;
#[cfg(test)]
mod tests;

pub use self::{blobs::Blobs, entries::Cache, error::Failure, routes::routes};
