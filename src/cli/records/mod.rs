//! The commands that read the store: its records of finished jobs, and its cache.

pub mod advise;
pub mod ask;
pub mod cache;
pub mod jobs;
pub mod logs;
pub mod since;
pub mod usage;
