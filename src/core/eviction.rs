//! Decides whether a runner's pod may be evicted now.
//!
//! A PodDisruptionBudget could refuse for busy pods only by being impossible to meet. That sets off the stock
//! alerts of kube-prometheus and OpenShift, and AKS will not upgrade a cluster that has such a budget.

use chrono::TimeDelta;
use paddock_api::{RunnerPool, Time, time::rfc3339};

use crate::{
    nodes::{NodeState, Nodes},
    pod::{RunnerPod, Stage},
};

/// A drain waits this long for an idle pod's replacement, which may have no node to go to.
const TIME_TO_REPLACE: TimeDelta = TimeDelta::minutes(2);

/// Returns why the eviction must wait, if it must.
pub fn refusal(pool: &RunnerPool, pod: &RunnerPod, nodes: &Nodes, now: Time) -> Option<String> {
    let is_being_replaced = nodes
        .reason_to_move(pod)
        .is_some_and(|(state, since)| state == NodeState::Draining && now < since + TIME_TO_REPLACE);
    // A job may ask for a long hold, but only a person can keep a drain waiting for more than the pool's usual one.
    let usual_end = pod.finished_at.zip(pool.spec.hold.as_ref()).map(|(end, hold)| end + hold.duration());
    let held_until =
        pod.held_until.map(|until| usual_end.filter(|_| pod.hold_for.is_none()).map_or(until, |end| end.min(until)));
    let why = match (pod.stage(), held_until) {
        _ if !pool.spec.deny_disruption || pod.is_terminating() || pod.is_over => return None,
        (Stage::Busy, _) => "is running a job, and goes when that ends".into(),
        (Stage::Done, Some(until)) if now < until => {
            format!(
                "is held until {}; to end that, run: paddock release -n {} {}",
                rfc3339(until),
                pod.namespace,
                pod.name
            )
        }
        (Stage::Starting | Stage::Idle, _) if is_being_replaced => {
            "goes when its replacement is listening for jobs".into()
        }
        _ => return None,
    };
    Some(format!("pod {} of RunnerPool {} {why}", pod.name, pool.key()))
}

#[cfg(test)]
mod tests {
    use paddock_protocol::{Ending, Job, Report};

    use super::*;
    use crate::fixtures::pool_from_yaml;

    #[test]
    fn jobs_and_holds_refuse_and_an_idle_pod_only_delays_a_drain() {
        use NodeState::{Draining, Usable};
        let start = Time::UNIX_EPOCH;
        let idle = RunnerPod {
            node: Some("a".into()),
            report: Report { listened: true, ..Report::default() },
            ..RunnerPod::default()
        };
        let busy = RunnerPod { report: Report { job: Some(Job::default()), ..Report::default() }, ..idle.clone() };
        let done = RunnerPod { report: Report { ending: Some(Ending::Stopped), ..Report::default() }, ..idle.clone() };
        let held = RunnerPod { held_until: Some(start + TimeDelta::minutes(1)), ..done.clone() };
        for (spec, pod, states, seconds, is_refused) in [
            ("", &busy, [Usable, Usable], 9999, true),
            ("denyDisruption: false", &busy, [Usable, Usable], 0, false),
            ("", &held, [Usable, Usable], 59, true),
            ("", &done, [Draining, Usable], 0, false),
            ("", &idle, [Usable, Usable], 0, false),
            ("", &idle, [Draining, Usable], 119, true),
            ("", &idle, [Draining, Usable], 120, false),
            ("", &idle, [Draining, Draining], 0, false),
        ] {
            let (pool, mut nodes) = (pool_from_yaml(&format!("{{organization: acme, {spec}}}")), Nodes::default());
            ["a", "b"].into_iter().zip(states).for_each(|(name, state)| _ = nodes.set(name, state, start));
            let refusal = refusal(&pool, pod, &nodes, start + TimeDelta::seconds(seconds));
            assert_eq!(refusal.is_some(), is_refused, "{spec} {:?} {states:?} {seconds}", pod.stage());
        }
    }
}
