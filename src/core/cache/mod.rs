//! The cache's rules: who may use which entries, how large it may be, and what users can ask about it.

mod grant;
mod limits;
mod listing;
pub mod refs;

pub use self::{
    grant::{Grant, JobClaims, Repository},
    limits::{Limits, Used},
    listing::{Entry, EntryCursor, EntryFilter, Stats, Totals},
};
