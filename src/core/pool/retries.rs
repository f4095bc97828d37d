//! Backoff for writes that keep failing. Each subject has its own backoff, so the pool's other writes go on.

use std::collections::{BTreeMap, HashSet};

use paddock_api::{Explanation, Time};

use super::plan::{Action, Subject};
use crate::backoff::Backoff;

const BACKOFF: Backoff = Backoff::seconds(1, 30);

#[derive(Default)]
pub struct Retries(BTreeMap<Subject, Retry>);

struct Retry {
    problem: Explanation,
    failures: u32,
    at: Time,
}

impl Retries {
    /// Takes out of `actions` those that are not due, and forgets failures of what is no longer wanted.
    pub fn drop_not_due(&mut self, actions: &mut Vec<Action>, now: Time) {
        if self.0.is_empty() {
            return;
        }
        let wanted: HashSet<Subject> = actions.iter().map(Action::subject).collect();
        self.0.retain(|subject, _| wanted.contains(subject));
        actions.retain(|action| self.0.get(&action.subject()).is_none_or(|retry| retry.at <= now));
    }

    pub fn note(&mut self, subject: Subject, failure: Option<Explanation>, now: Time) {
        let earlier = self.0.remove(&subject);
        if let Some(problem) = failure {
            let failures = earlier.map_or(0, |earlier| earlier.failures).saturating_add(1);
            self.0.insert(subject, Retry { problem, failures, at: now + BACKOFF.delay(failures) });
        }
    }

    pub fn reset_new_pod_backoff(&mut self, now: Time) {
        if let Some(retry) = self.0.get_mut(&Subject::NewPods) {
            (retry.failures, retry.at) = (0, now);
        }
    }

    /// The failure that matters most.
    pub fn failure(&self) -> Option<Explanation> {
        self.0.values().next().map(|retry| retry.problem.clone())
    }

    pub fn next_at(&self) -> Option<Time> {
        self.0.values().map(|retry| retry.at).min()
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;
    use paddock_api::Reason;

    use super::*;

    #[test]
    fn a_write_that_keeps_failing_slows_down_and_holds_up_no_other() {
        let (mut retries, mut tries) = (Retries::default(), Vec::new());
        for second in 0..100 {
            let now = Time::UNIX_EPOCH + TimeDelta::seconds(second);
            let mut actions = vec![Action::AddFinalizer, Action::PauseDeployment];
            retries.drop_not_due(&mut actions, now);
            assert_eq!(actions.last(), Some(&Action::PauseDeployment));
            if actions.contains(&Action::AddFinalizer) {
                tries.push(second);
                retries.note(Subject::Pool, Some(Explanation::new(Reason::KubernetesError, "no")), now);
            }
        }
        assert_eq!(tries, [0, 1, 3, 7, 15, 31, 61, 91]);
        retries.drop_not_due(&mut Vec::new(), Time::UNIX_EPOCH);
        assert_eq!(retries.failure(), None);
    }
}
