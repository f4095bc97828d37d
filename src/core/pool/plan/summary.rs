//! What the planner returns.

use paddock_api::{Explanation, ImageCheck, RegistrationKind, ResolvedImage, Revision, TemplateBackoff, Time};

use super::{action::Action, backoffs};
use crate::{demand, fleet::claim::Want};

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
    pub want: Want,
    /// The most jobs that a scale set should be given, if that is not the pool's cap.
    pub job_capacity: Option<u32>,
    /// The spec's template, with its images pinned once they are known.
    pub asked: Option<Revision>,
    pub proven: Option<Revision>,
    /// The images of the spec's template, once a pod has shown them.
    pub images: Option<(ImageCheck, Vec<ResolvedImage>)>,
    pub usual_start_seconds: Option<u32>,
    pub backoffs: Vec<TemplateBackoff>,
    pub last_backoff: Option<TemplateBackoff>,
    /// What is wrong with the pods. A problem with the template that is on trial takes priority.
    pub problem: Option<PodProblem>,
    /// What a pod that is slow to start waits for.
    pub waits_for: Option<String>,
    pub phase: Phase,
    pub registrations: Vec<RegistrationKind>,
}

#[derive(Debug)]
pub struct PodProblem {
    pub revision: Revision,
    pub explanation: Explanation,
    /// When the pod that has the problem was created.
    pub since: Time,
}

impl PlanSummary {
    pub fn spec_is_proven(&self) -> bool {
        self.asked.is_some() && self.proven == self.asked
    }

    /// Counts a trial pod that the API server would not take as one that failed, so that it too
    /// backs off and gives back any room that was made for it.
    pub fn note_refusal(&mut self, revision: Revision, problem: Explanation, now: Time) {
        let earlier = self.backoffs.extract_if(.., |backoff| backoff.revision == revision).last();
        self.backoffs.insert(0, backoffs::after_refusal(&revision, earlier.as_ref(), problem.clone(), now));
        self.problem = Some(PodProblem { revision, explanation: problem, since: now });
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
