//! Buildkite, through its Stacks API.
//!
//! No agent listens on the queue, because Buildkite would dispatch by tags alone and an agent cannot give a job back.
//! Paddock lists and reserves the jobs, and a pod gets a token that is good for one of them.

mod account;
mod limits;
mod plugin;
mod queue;
mod stack;
mod step;
mod step_pod;
#[cfg(test)]
mod tests;

pub use self::{account::QueueAccount, stack::Stacks};
