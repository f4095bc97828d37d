//! Bounds what one pod can make the gateway spend at GitHub. Its owner may be a tenant who holds the
//! agent's secret, and the quota may be everybody's.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::Denial;

/// An agent needs one answer to register, and one to retire, or one every 90 s while GitHub says busy.
const ANSWER_COSTS: Duration = Duration::from_mins(1);
const FAILURE_COSTS: Duration = Duration::from_secs(4);
const MOST_DEBT: Duration = Duration::from_mins(3);

/// When each pod's debt is paid off, by UID.
#[derive(Default)]
pub struct Allowances(Mutex<HashMap<String, Instant>>);

impl Allowances {
    /// Charges in advance, so that calls made side by side all count.
    pub async fn spend<T, E>(
        &self,
        pod: &str,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<Result<T, E>, Denial> {
        self.charge(pod, Instant::now()).ok_or_else(|| Denial::NotNow("this pod has asked too often".into()))?;
        let outcome = call.await;
        if outcome.is_err() {
            self.0.lock().entry(pod.into()).and_modify(|paid_at| *paid_at -= ANSWER_COSTS - FAILURE_COSTS);
        }
        Ok(outcome)
    }

    fn charge(&self, pod: &str, now: Instant) -> Option<()> {
        let mut debts = self.0.lock();
        debts.retain(|_, paid_at| *paid_at > now);
        let paid_at = debts.entry(pod.into()).or_insert(now);
        (*paid_at < now + MOST_DEBT).then(|| *paid_at += ANSWER_COSTS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_gets_three_answers_and_then_one_a_minute() {
        let (allowances, now) = (Allowances::default(), Instant::now());
        let answers = |pod, at| std::iter::from_fn(|| allowances.charge(pod, at)).count();
        assert_eq!([answers("a", now), answers("b", now), answers("a", now + ANSWER_COSTS)], [3, 3, 1]);
    }
}
