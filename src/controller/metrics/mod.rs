//! Prometheus metrics. Labels never hold text that a job chooses, and a pool's series are dropped with the pool.

mod encode;
mod values;

pub use self::{
    encode::Scrape,
    values::{PoolMetrics, ReplicaMetrics},
};
