//! Keeps a task that has had its one run from running again after a restore, which drops the status but keeps annotations.

use kube::ResourceExt;
use paddock_api::{
    names::annotation,
    task::{RunnerTask, RunnerTaskStatus},
};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct FinishedRun {
    /// A copy of the manifest under another name is a new task.
    task: String,
    status: RunnerTaskStatus,
}

fn noted(task: &RunnerTask) -> Option<RunnerTaskStatus> {
    let run: FinishedRun = serde_json::from_str(task.annotations().get(annotation::FINISHED_RUN)?).ok()?;
    (run.task == task.name_any()).then_some(run.status)
}

/// The annotation to add to the task, if its one run has ended and that is not noted yet.
pub fn annotation(task: &RunnerTask) -> Option<String> {
    let status = task.status.as_ref().filter(|it| it.one_off_uid.is_some() && it.completion_time.is_some())?;
    let run = noted(task).is_none().then(|| FinishedRun { task: task.name_any(), status: status.clone() })?;
    serde_json::to_string(&run).ok()
}

/// The status that the task had before it was restored, if it has none yet. Users can write the annotation, so it
/// must not choose the namespace in another cluster.
pub fn restored_status(task: &RunnerTask) -> Option<RunnerTaskStatus> {
    let is_new = task.status.as_ref().is_none_or(|status| status.observed_generation == 0);
    let status = noted(task).filter(|status| is_new && status.completion_time.is_some())?;
    Some(RunnerTaskStatus { observed_generation: task.metadata.generation?, remote_namespace: None, ..status })
}
