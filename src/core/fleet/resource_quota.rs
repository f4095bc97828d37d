//! The part of a namespace's ResourceQuota that is left for its pools.

use chrono::TimeDelta;
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::ResourceExt;
use paddock_api::{Amounts, Time};

use super::allocation::Limit;

/// A quota's count and the pods arrive by different watches, so they disagree for a moment whenever a pod comes or goes.
const TIME_TO_AGREE: TimeDelta = TimeDelta::seconds(4);

#[derive(Debug)]
pub struct NamespaceQuota {
    pub uid: String,
    name: String,
    hard: Amounts,
    used: Amounts,
}

/// What the pods that belong to no pool use of one quota.
#[derive(Debug, Default)]
pub struct OtherPods {
    settled: Option<Amounts>,
    differs_since: Option<Time>,
}

impl NamespaceQuota {
    /// Returns `None` for a quota that does not count all pods, because it has scopes or limits only other things.
    pub fn of(quota: &ResourceQuota) -> Option<Self> {
        let spec = quota.spec.as_ref().filter(|it| it.scopes.is_none() && it.scope_selector.is_none())?;
        let status = quota.status.as_ref()?;
        let [hard, used] = [&spec.hard, &status.used].map(|it| Amounts::of(it.iter().flatten()));
        (!hard.is_empty()).then(|| Self { uid: quota.uid().unwrap_or_default(), name: quota.name_any(), hard, used })
    }

    /// `of_pools` is what the pools' pods use now.
    pub fn limit(&self, namespace: &str, of_pools: &Amounts, others: &mut OtherPods, now: Time) -> Limit {
        let seen = self.used.minus(of_pools);
        let settled = others.settled.get_or_insert_with(|| seen.clone());
        if *settled == seen || now >= *others.differs_since.get_or_insert(now) + TIME_TO_AGREE {
            (*settled, others.differs_since) = (seen.clone(), None);
        }
        Limit {
            name: format!("ResourceQuota {}", self.name),
            namespace: Some(namespace.into()),
            hard: self.hard.minus(settled),
            hard_now: self.hard.minus(&seen),
            ..Limit::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_that_lags_delays_new_pods_and_takes_no_pod_away() {
        let pods = |count: u64| Amounts::from_iter([("pods", count * 1000)]);
        let mut others = OtherPods::default();
        let mut limit = |second, used, of_pools| {
            let quota = NamespaceQuota { uid: "".into(), name: "a".into(), hard: pods(10), used: pods(used) };
            let limit = quota.limit("ci", &pods(of_pools), &mut others, Time::from_timestamp(second, 0).unwrap());
            [limit.hard, limit.hard_now].map(|it| it.get("pods") / 1000)
        };
        let seen = [limit(0, 6, 4), limit(1, 6, 3), limit(2, 5, 3), limit(6, 6, 3), limit(10, 6, 3)];
        assert_eq!(seen, [[8, 8], [8, 7], [8, 8], [8, 7], [7, 7]]);
    }
}
