//! Which nodes are being drained, and which have stopped answering.

use std::collections::HashMap;

use chrono::TimeDelta;
use k8s_openapi::api::core::v1::Node;
use paddock_api::Time;

use crate::{pod::RunnerPod, provider::RemoteRunner};

/// Node autoscalers set these taints instead of cordoning a node that they are about to remove.
const DRAIN_TAINTS: [&str; 3] = ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"];
/// A node that is back within this time costs no job, even if GitHub has briefly shown its runners as offline.
const TIME_TO_RETURN: TimeDelta = TimeDelta::seconds(30);
/// GitHub fails the job of a silent runner after this time.
const LONGEST_SILENCE: TimeDelta = TimeDelta::minutes(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeState {
    #[default]
    Usable,
    /// The node is cordoned or about to be removed, or its kubelet reports that it is not ready.
    Draining,
    /// Kubernetes has not heard from the node. It may be dead, or only cut off from the API server.
    Unreachable,
}

impl NodeState {
    pub fn of(node: &Node) -> Self {
        let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let is_draining = node.spec.as_ref().is_some_and(|spec| {
            spec.unschedulable == Some(true) || spec.taints.iter().flatten().any(|it| DRAIN_TAINTS.contains(&&*it.key))
        });
        match conditions.find(|condition| condition.type_ == "Ready").map(|ready| ready.status.as_str()) {
            Some("Unknown") => Self::Unreachable,
            Some("True") if !is_draining => Self::Usable,
            _ => Self::Draining,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Nodes {
    /// Each node's state, and when this replica first saw it in that state.
    states: HashMap<String, (NodeState, Time)>,
    has_usable: bool,
}

impl Nodes {
    /// Returns whether the node's state has changed.
    pub fn set(&mut self, name: &str, state: NodeState, now: Time) -> bool {
        let has_changed = self.get(name).map(|(known, _)| known) != Some(state);
        if has_changed {
            self.states.insert(name.into(), (state, now));
            self.look_for_usable();
        }
        has_changed
    }

    pub fn retain(&mut self, exists: impl Fn(&str) -> bool) {
        self.states.retain(|name, _| exists(name));
        self.look_for_usable();
    }

    fn look_for_usable(&mut self) {
        self.has_usable = self.states.values().any(|(state, _)| *state == NodeState::Usable);
    }

    fn get(&self, name: &str) -> Option<(NodeState, Time)> {
        self.states.get(name).copied()
    }

    /// The state of the pod's node and its beginning, if the pod should move. With no usable node, no pod should.
    pub fn reason_to_move(&self, pod: &RunnerPod) -> Option<(NodeState, Time)> {
        self.get(pod.node.as_ref()?).filter(|(state, _)| *state != NodeState::Usable && self.has_usable)
    }

    pub fn unreachable_since(&self, pod: &RunnerPod) -> Option<Time> {
        self.get(pod.node.as_ref()?).filter(|(state, _)| *state == NodeState::Unreachable).map(|(_, since)| since)
    }
}

/// Whether a job on an unreachable node has died with it. Only GitHub can tell a dead node from one that is cut off.
/// `runner` is `None` if GitHub cannot be asked, or if it no longer lists the runner because the job has ended.
pub fn job_is_lost(unreachable_for: TimeDelta, runner: Option<&RemoteRunner>) -> bool {
    runner.map_or(unreachable_for >= LONGEST_SILENCE, |runner| !runner.online && unreachable_for >= TIME_TO_RETURN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_nodes_state() {
        for (spec, ready, expected) in [
            ("{taints: [{key: gpu, effect: NoSchedule}]}", "True", NodeState::Usable),
            ("{unschedulable: true}", "True", NodeState::Draining),
            ("{taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]}", "True", NodeState::Draining),
            ("{}", "False", NodeState::Draining),
            ("{unschedulable: true}", "Unknown", NodeState::Unreachable),
        ] {
            let node = format!("{{spec: {spec}, status: {{conditions: [{{type: Ready, status: '{ready}'}}]}}}}");
            assert_eq!(NodeState::of(&serde_saphyr::from_str(&node).unwrap()), expected, "{node}");
        }
    }

    #[test]
    fn a_job_is_lost_once_github_has_lost_its_runner_too() {
        for (seconds, online, expected) in [
            (29, Some(false), false),
            (30, Some(false), true),
            (7200, Some(true), false),
            (599, None, false),
            (600, None, true),
        ] {
            let runner = online.map(|online| RemoteRunner { online, ..RemoteRunner::default() });
            assert_eq!(job_is_lost(TimeDelta::seconds(seconds), runner.as_ref()), expected, "{seconds} {online:?}");
        }
    }
}
