//! The inputs of a task's plan.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use paddock_api::{Explanation, Reason, Time};

use super::{render::RenderedRun, run::Run};

/// A snapshot holds only the objects that belong to the task.
pub struct Snapshot {
    /// What a run would be, or why none can start.
    pub work: Result<RenderedRun, Explanation>,
    pub runs: Vec<Run>,
    pub schedule: Option<Schedule>,
    pub secrets: Vec<ObjectMeta>,
    /// The kind and name of someone else's object that has a name which the task needs.
    pub name_conflict: Option<(&'static str, String)>,
    /// An unfinished Job that was restored from a backup. Its labels cannot be changed, so it is made again.
    pub restored_job: Option<Run>,
    pub remote_namespace: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule {
    pub metadata: ObjectMeta,
    pub suspended: bool,
    pub last_time: Option<Time>,
}

impl Default for Snapshot {
    fn default() -> Self {
        let work = Err(Explanation::new(Reason::Starting, "its place in the other cluster is being noted"));
        Self {
            work,
            runs: Vec::new(),
            schedule: None,
            secrets: Vec::new(),
            name_conflict: None,
            restored_job: None,
            remote_namespace: None,
        }
    }
}
