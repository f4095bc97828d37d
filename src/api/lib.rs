//! The resources, their names, their validation and the policy. Nothing here does I/O.

pub mod amounts;
mod auto_warm;
mod buildkite;
mod buildkite_checks;
mod cache;
pub mod class;
pub mod condition;
mod container_jobs;
pub mod crd;
mod demand;
mod docker;
mod duration;
#[cfg(test)]
#[path = "../../tests/fixtures.rs"]
mod fixtures;
mod hold;
mod key;
mod labels;
mod lenient;
mod locks;
mod metadata;
pub mod names;
mod notifications;
pub mod policy;
mod pool;
mod prices;
pub mod quantities;
pub mod quota;
mod reason;
mod registration;
pub mod review;
pub mod schedule;
mod scope;
mod selector;
mod server;
mod status;
pub mod task;
mod template;
pub mod time;
pub mod validate;
pub mod yaml;

#[cfg(test)]
extern crate self as paddock_api;

pub use amounts::Amounts;
pub use auto_warm::{AutoWarm, AutoWarmStatus};
pub use buildkite::{Buildkite, BuildkiteUrl, StepPods, meets_rule};
pub use cache::Cache;
pub use condition::ConditionType;
pub use container_jobs::{ContainerJobs, outlives_its_pod};
pub use demand::{Cause, Demand, ExistingScaleSet, ScaleSetId, ScaleSetStatus};
pub use docker::Docker;
pub use duration::{GoDuration, go_text};
pub use hold::Hold;
pub use key::{ClusterId, OwnerLabel, PoolKey};
pub use lenient::Lenient;
pub use metadata::{bounded_metadata, controller_of};
pub use notifications::Notifications;
pub use pool::{CredentialSource, RunnerPool, RunnerPoolSpec};
pub use prices::{Currency, Price, Prices};
pub use reason::{Explanation, Reason};
pub use registration::{Capabilities, RegistrationKind};
pub use schedule::Schedule;
pub use scope::{GithubUrl, Scope};
pub use server::Server;
pub use status::{Grant, ImageCheck, ResolvedImage, Revision, RunnerPoolStatus, TemplateBackoff};
pub use time::Time;
