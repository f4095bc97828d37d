//! The resources, their names and their validation. Nothing here does I/O.

mod aftermath;
pub mod condition;
pub mod crd;
mod demand;
mod docker;
mod duration;
mod labels;
mod lenient;
pub mod names;
pub mod policy;
mod pool;
mod problem;
pub mod reference;
pub mod schedule;
pub mod schema;
mod scope;
mod status;
pub mod task;
mod template;
pub mod time;
pub mod validate;

pub use aftermath::{Hold, Notifications};
pub use condition::ConditionType;
pub use demand::{Cause, Demand, JobRecord, JobRecords, ScaleSetId, ScaleSetStatus};
pub use docker::Docker;
pub use duration::{GoDuration, go_text};
pub use lenient::Lenient;
pub use pool::{
    CredentialSource, PoolKey, RegistrationKind, RunnerPool, RunnerPoolSpec, bounded_metadata, controller_of,
};
pub use problem::{Problem, Reason};
pub use schedule::Schedule;
pub use scope::{GithubUrl, Scope};
pub use status::{Grant, Revision, RunnerPoolStatus, Setback};
pub use time::Time;

#[cfg(test)]
pub(crate) fn pool_from_yaml(spec: &str) -> RunnerPool {
    let mut pool = RunnerPool::new("build", serde_saphyr::from_str(spec).unwrap());
    pool.metadata.namespace = Some("ci".into());
    pool.metadata.uid = Some("pool-uid".into());
    pool.metadata.generation = Some(1);
    pool
}
