//! Trying again, for up to a day, without crowding a service that is in trouble.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::outcome::Outcome;
use crate::{api::Reason, runtime::Context};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Briefer trouble is not worth a Warning.
const FAILURES_BEFORE_WARNING: usize = 3;

/// Why an attempt did not get there. Each text has the cause and the cure, and never a secret.
#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// Nothing is wrong, but it is too early.
    NotYet,
    /// Time or an administrator can cure it.
    Passing(String),
    Final(String),
}

pub fn backoff() -> ExponentialBuilder {
    let doubling = ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_delay(LONGEST_PAUSE);
    doubling.with_jitter().without_max_times()
}

/// Repeats `attempt` until it works or cannot. `missed` completes "job X ..." in the Warnings.
pub async fn persevere<T, F: Future<Output = Result<T, Failure>>>(
    outcome: &Outcome,
    (reason, missed): (Reason, &str),
    context: &Context,
    mut attempt: impl FnMut() -> F,
) -> Option<T> {
    let (mut pauses, mut failures) = (backoff().build(), 0);
    let cause = loop {
        match attempt().await {
            Ok(done) => return Some(done),
            Err(Failure::Final(cause)) => break cause,
            Err(Failure::Passing(cause)) if outcome.is_stale() => break format!("after a day, {cause}"),
            Err(Failure::NotYet) if outcome.is_stale() => break "it was still too early after a day".into(),
            Err(Failure::NotYet) => {}
            Err(Failure::Passing(cause)) => {
                failures += 1;
                if failures == FAILURES_BEFORE_WARNING {
                    outcome.warn(reason, &format!("{missed} yet, and Paddock keeps trying: {cause}"), context).await;
                }
            }
        }
        tokio::time::sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await;
    };
    outcome.warn(reason, &format!("{missed}: {cause}"), context).await;
    None
}

/// A queue for each destination, so that its messages keep their order and only the first probes an outage.
#[derive(Default)]
pub struct Lanes(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl Lanes {
    pub async fn turn(&self, destination: &str) -> OwnedMutexGuard<()> {
        let lane = {
            let mut lanes = self.0.lock();
            lanes.retain(|_, lane| lane.strong_count() > 0);
            let lane = lanes.get(destination).and_then(Weak::upgrade).unwrap_or_default();
            lanes.insert(destination.into(), Arc::downgrade(&lane));
            lane
        };
        lane.lock_owned().await
    }
}
