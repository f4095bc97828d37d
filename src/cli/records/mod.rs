//! The commands that read the store of finished jobs.

pub mod advise;
pub mod ask;
pub mod jobs;
pub mod logs;
pub mod since;
pub mod usage;
