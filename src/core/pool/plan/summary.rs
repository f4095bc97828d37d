//! What the planner returns.

use paddock_api::{Explanation, RegistrationKind, Revision, TemplateBackoff, Time};

use super::{action::Action, backoffs};
use crate::demand;

#[derive(Debug, Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    pub summary: PlanSummary,
    pub wake_at: Option<Time>,
}

/// What the planner concluded, for the status.
#[derive(Debug, Default)]
pub struct PlanSummary {
    pub desired: u32,
    pub size: demand::Size,
    pub proven: Option<Revision>,
    pub backoffs: Vec<TemplateBackoff>,
    /// What is wrong with the pods, and with which template. A problem with the spec's template takes priority.
    pub problem: Option<(Revision, Explanation)>,
    pub phase: Phase,
    pub registrations: Vec<RegistrationKind>,
}

impl PlanSummary {
    /// Counts a trial pod that the API server would not take as one that failed, so that it too
    /// backs off and gives back any room that was made for it.
    pub fn note_refusal(&mut self, revision: Revision, problem: Explanation, now: Time) {
        let earlier = self.backoffs.extract_if(.., |backoff| backoff.revision == revision).last();
        self.backoffs.insert(0, backoffs::after_refusal(&revision, earlier.as_ref(), problem.clone(), now));
        self.problem = Some((revision, problem));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Steady,
    /// The spec's template waits for its trial.
    Trying,
    RollingOut,
    Draining,
    Deregistering,
}
