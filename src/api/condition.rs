//! Conditions, for pools and for tasks.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::{Explanation, Reason, Time, time::to_kubernetes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionType {
    Ready,
    Accepted,
    Authenticated,
    RunnersHealthy,
    Reconciling,
    Stalled,
    Clamped,
    Expiring,
    SlowToStop,
    Saturated,
    NoDemandSource,
    BelowWarmGoal,
    NoHeadroom,
    ClassUnavailable,
    Connected,
    Drained,
    Succeeded,
}

impl fmt::Display for ConditionType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl ConditionType {
    pub fn find(self, among: &[Condition]) -> Option<&Condition> {
        let name = self.to_string();
        among.iter().find(|condition| condition.type_ == name)
    }

    /// Keeps the time of the last transition unless `truth` has changed. `None` is Unknown.
    pub fn set(
        self,
        truth: Option<bool>,
        said: Explanation,
        stored: &[Condition],
        generation: i64,
        now: Time,
    ) -> Condition {
        let status = truth.map_or("Unknown", |truth| if truth { "True" } else { "False" });
        let unchanged = self.find(stored).filter(|stored| stored.status == status);
        Condition {
            type_: self.to_string(),
            status: status.into(),
            reason: said.reason.to_string(),
            message: said.message,
            observed_generation: Some(generation),
            last_transition_time: unchanged
                .map_or_else(|| to_kubernetes(now), |stored| stored.last_transition_time.clone()),
        }
    }
}

impl From<&Condition> for Explanation {
    fn from(condition: &Condition) -> Self {
        Self::new(
            serde_json::from_value(condition.reason.as_str().into()).unwrap_or(Reason::Unknown),
            &condition.message,
        )
    }
}
