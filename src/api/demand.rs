//! The parts of a pool's status that its size comes from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Demand {
    /// What decides `desired`: `Replicas`, `Schedule`, `WaitingJobs`, `Ramp`, `ScaleDownDelay`, `MaxRunnerPods` or `Stopped`.
    #[schemars(with = "String")]
    pub cause: Cause,
    /// The active schedule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// The warm pods wanted above `replicas` or the schedule's.
    pub extra: u32,
    /// The warm pods that the ramp has added.
    pub earned: u32,
    /// When the last job that the ramp has counted began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counted_until: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Schedule,
    WaitingJobs,
    Ramp,
    ScaleDownDelay,
    MaxRunnerPods,
    /// The pool is suspended, or is not allowed to run.
    Stopped,
    #[default]
    #[serde(other)]
    Replicas,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScaleSetStatus {
    pub id: ScaleSetId,
    /// The leader's session, which the next leader closes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ScaleSetId(pub u32);
