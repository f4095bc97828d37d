//! Backoff for a Deployment that something else keeps changing. Each correction replaces the idle pods, so a fight
//! with an admission webhook or another controller would otherwise make pods in a loop.

use chrono::TimeDelta;
use paddock_api::{Explanation, Reason, RunnerPool, Time};

use super::plan::{Action, Subject};
use crate::backoff::Backoff;

/// This many corrections in a row may be of a person's edits.
const TOLERATED: u32 = 10;
const BACKOFF: Backoff = Backoff::seconds(10, 300);
/// The count starts again once the Deployment has needed no correction for this long.
const QUIET_PERIOD: TimeDelta = TimeDelta::minutes(1);

#[derive(Default)]
pub struct Drift {
    corrections: u32,
    wait_until: Time,
    /// An edit of the pool is applied at once, because it may be the cure.
    generation: Option<i64>,
}

impl Drift {
    /// Notes that Paddock has undone an edit.
    pub fn note_correction(&mut self, pool: &RunnerPool, now: Time) {
        self.note(pool, 1, now);
    }

    /// Notes that the API server has stored something else than Paddock wrote, which it will do again.
    pub fn note_altered_write(&mut self, pool: &RunnerPool, now: Time) {
        self.note(pool, TOLERATED + 1, now);
    }

    fn note(&mut self, pool: &RunnerPool, at_least: u32, now: Time) {
        let earlier = if now < self.wait_until + QUIET_PERIOD { self.corrections } else { 0 };
        (self.corrections, self.generation) = (earlier.saturating_add(1).max(at_least), pool.metadata.generation);
        self.wait_until = if self.is_in_dispute() { now + BACKOFF.delay(self.corrections - TOLERATED) } else { now };
    }

    fn is_in_dispute(&self) -> bool {
        self.corrections > TOLERATED
    }

    /// Takes the Deployment's writes out of `actions` if they must wait.
    pub fn drop_not_due(&self, actions: &mut Vec<Action>, pool: &RunnerPool, now: Time) {
        if now < self.wait_until && self.generation == pool.metadata.generation && !pool.is_deleting() {
            actions.retain(|action| action.subject() != Subject::Deployment);
        }
    }

    pub fn problem(&self, pool: &RunnerPool, now: Time) -> Option<Explanation> {
        let name = pool.key().name;
        self.next_at(now).map(|_| {
            let message = format!(
                "an admission webhook or another controller keeps changing Deployment {name}; exempt Deployments with the label paddock.dev/pool from it, and see kubectl get deployment {name} -o yaml --show-managed-fields"
            );
            Explanation::new(Reason::DeploymentAltered, message)
        })
    }

    pub fn next_at(&self, now: Time) -> Option<Time> {
        [self.wait_until, self.wait_until + QUIET_PERIOD].into_iter().find(|at| self.is_in_dispute() && now < *at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pool_from_yaml;

    #[test]
    fn a_fight_over_the_deployment_slows_down_is_reported_and_is_forgotten() {
        let (pool, mut drift, mut corrected) = (pool_from_yaml("organization: acme"), Drift::default(), Vec::new());
        let at = |second| Time::UNIX_EPOCH + TimeDelta::days(1) + TimeDelta::seconds(second);
        for second in 0..700 {
            let mut actions = vec![Action::PauseDeployment];
            drift.drop_not_due(&mut actions, &pool, at(second));
            if !actions.is_empty() {
                drift.note_correction(&pool, at(second));
                corrected.push(second);
            }
        }
        assert_eq!(corrected[9..], [9, 10, 20, 40, 80, 160, 320, 620]);
        assert!(drift.problem(&pool, at(979)).is_some() && drift.problem(&pool, at(980)).is_none());
    }
}
