//! Learns how many runners to keep warm, so that a given share of jobs starts at once in the least idle time.
//!
//! `rate` says how busy the next minutes will be. `needs` remembers how many pods jobs have needed when it was that busy,
//! and picks the cheapest counts that meet the goal. [`Forecast`] joins the two, and corrects its aim by what it achieves.

mod learner;
mod learning;
mod needs;
mod rate;

pub use self::{
    learner::{Forecast, Goal, START_UP_UNTIL_MEASURED, TICK, seconds},
    learning::Learning,
};
