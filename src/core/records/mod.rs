//! What the store keeps of finished jobs, what can be asked of it, and what follows from its answers.

pub mod advice;
pub mod log_tail;
mod query;
mod totals;

pub use self::{
    query::{
        API_GROUP, API_VERSION, Answer, Cursor, Group, Grouping, IdleDay, JobFilter, LONGEST_PAGE, MOST_ARRIVALS,
        Query, Question, Record,
    },
    totals::{GIB, Resources, Totals},
};
