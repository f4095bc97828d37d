//! Backoff for writes that keep failing. Each subject has its own, so the pool's other writes go on.

use std::collections::{BTreeMap, HashSet};

use chrono::TimeDelta;

use super::plan::{Action, Subject};
use crate::api::{Problem, Time};

const FIRST_WAIT: TimeDelta = TimeDelta::seconds(1);
const LONGEST_WAIT: TimeDelta = TimeDelta::seconds(30);

#[derive(Default)]
pub struct Retries(BTreeMap<Subject, Retry>);

struct Retry {
    problem: Problem,
    wait: TimeDelta,
    at: Time,
}

impl Retries {
    /// Takes out of `actions` those that are not due, and forgets failures of what is no longer wanted.
    pub fn hold_back(&mut self, actions: &mut Vec<Action>, now: Time) {
        if self.0.is_empty() {
            return;
        }
        let wanted: HashSet<Subject> = actions.iter().map(Action::subject).collect();
        self.0.retain(|subject, _| wanted.contains(subject));
        actions.retain(|action| self.0.get(&action.subject()).is_none_or(|retry| retry.at <= now));
    }

    pub fn note(&mut self, subject: Subject, failure: Option<Problem>, now: Time) {
        let earlier = self.0.remove(&subject);
        if let Some(problem) = failure {
            let wait = earlier.map_or(FIRST_WAIT, |earlier| (earlier.wait * 2).min(LONGEST_WAIT));
            self.0.insert(subject, Retry { problem, wait, at: now + wait });
        }
    }

    pub fn hasten_new_pods(&mut self, now: Time) {
        if let Some(retry) = self.0.get_mut(&Subject::NewPods) {
            (retry.wait, retry.at) = (FIRST_WAIT / 4, now);
        }
    }

    /// The failure that matters most.
    pub fn failure(&self) -> Option<Problem> {
        self.0.values().next().map(|retry| retry.problem.clone())
    }

    pub fn next_at(&self) -> Option<Time> {
        self.0.values().map(|retry| retry.at).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Reason;

    #[test]
    fn a_write_that_keeps_failing_slows_down_and_holds_up_no_other() {
        let (mut retries, mut tries) = (Retries::default(), Vec::new());
        for second in 0..100 {
            let now = Time::UNIX_EPOCH + TimeDelta::seconds(second);
            let mut actions = vec![Action::ApplyBudget, Action::PauseDeployment];
            retries.hold_back(&mut actions, now);
            assert_eq!(actions.last(), Some(&Action::PauseDeployment));
            if actions.contains(&Action::ApplyBudget) {
                tries.push(second);
                retries.note(Subject::Budget, Some(Problem::new(Reason::KubernetesError, "no")), now);
            }
        }
        assert_eq!(tries, [0, 1, 3, 7, 15, 31, 61, 91]);
        retries.hold_back(&mut Vec::new(), Time::UNIX_EPOCH);
        assert_eq!(retries.failure(), None);
    }
}
