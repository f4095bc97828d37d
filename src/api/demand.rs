//! The parts of a pool's status that its size comes from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Demand {
    /// What decides `desired`: `Replicas`, `Schedule`, `AutoWarm`, `WaitingJobs`, `Ramp`, `ScaleDownDelay`, `MaxRunnerPods`, `Quota` or `Stopped`.
    #[schemars(with = "String")]
    pub cause: Cause,
    /// The name of the active schedule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// How many warm pods the pool wants beyond its floor, which is `spec.replicas` or the active schedule's `replicas`.
    pub extra: u32,
    /// How many extra warm pods the ramp asks for, because new runners were given jobs almost at once.
    pub earned: u32,
    /// The ramp has counted the jobs that started up to this time, and does not count them again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counted_until: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Schedule,
    AutoWarm,
    WaitingJobs,
    Ramp,
    ScaleDownDelay,
    MaxRunnerPods,
    Quota,
    /// The pool is suspended, or is not allowed to run.
    Stopped,
    #[default]
    #[serde(other)]
    Replicas,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScaleSetStatus {
    /// The scale set's id at GitHub.
    pub id: ScaleSetId,
    /// The id of the leader's session with GitHub. A new leader closes it before it opens its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// Whether the scale set is another controller's, and the pool only has runners in it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub joined: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ExistingScaleSet {
    #[default]
    Refuse,
    Join,
    Adopt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ScaleSetId(pub u32);
