//! A task's status, which describes its latest run.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;

/// The latest run, as the controller last saw it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": 0}))]
pub struct RunnerTaskStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,

    /// `Failed` means that the steps failed or timed out, and `Error` that they could not run.
    pub phase: Phase,

    /// `Accepted` says whether a run can be started. `Succeeded` is Unknown until the run has ended, and gives the reason for `phase`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The name of the run's Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,

    /// When the run began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,

    /// When the run ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,

    /// How many pods the run has had.
    pub attempts: u32,

    /// The steps of the run's last pod.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepStatus>,

    /// When the schedule last started a run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_schedule_time: Option<Time>,

    /// The UID of the one Job that the task may run with no schedule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub one_off_uid: Option<String>,

    /// The namespace of the task's Jobs in `spec.cluster`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote_namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    Error,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepStatus {
    /// `main` for a script or a command.
    pub name: String,
    /// Absent until the step has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// When the step ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
}

impl RunnerTaskStatus {
    /// The failed step that most likely caused the failure, as opposed to a step that was stopped because of it.
    pub fn first_failure(&self) -> Option<(&str, i32)> {
        let failed = self.steps.iter().filter_map(|step| Some((step, step.exit_code.filter(|code| *code != 0)?)));
        failed.min_by_key(|(step, code)| (step.finished_at, *code > 128)).map(|(step, code)| (step.name.as_str(), code))
    }
}
