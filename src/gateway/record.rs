//! Puts what an agent says onto its pod, by compare-and-swap, since either replica may hear it.

use std::{collections::BTreeMap, sync::Arc};

use chrono::{SecondsFormat, Utc};
use k8s_openapi::{
    api::core::v1::{Pod, PodCondition, PodStatus},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Api, api::Patch};
use serde_json::{Value, json};

use super::{
    Denial,
    identity::{self, Member},
};
use crate::{
    api::{
        Problem, Time,
        names::{POD_FINALIZER, READINESS_GATE, annotation, label},
        time::to_kubernetes,
    },
    pool::RunnerPod,
    protocol::{Caller, Report, State},
    runtime::{Context, Indexed, write},
};

const ATTEMPTS: usize = 5;

/// Binds the pod to the caller's secret, unless it is bound to another.
pub async fn greeting(member: &Member, caller: &Caller, context: &Context) -> Result<(), Denial> {
    let digest = identity::digest(caller);
    let change = |pod: &RunnerPod| match &pod.agent {
        Some(known) if *known == digest => Ok(None),
        Some(_) => Err(Denial::AlreadyGreeted),
        None => Ok(Some(annotated(annotation::AGENT, &digest))),
    };
    swap(member, change, context).await
}

/// Notes that the pod is about to get a registration. The controller deletes a pod outright only in a
/// version from before this write, and the finalizer keeps the pod until its job's end is known.
pub async fn registration(member: &Member, context: &Context) -> Result<(), Denial> {
    let change = |pod: &RunnerPod| match pod.is_warm() {
        true => Ok((!pod.has_finalizer).then(|| json!({"metadata": {"finalizers": [POD_FINALIZER]}}))),
        false => Err(Denial::Forbidden("the pod is no longer wanted")),
    };
    swap(member, change, context).await
}

/// Notes why the pod has no runner, since the replica that writes the pool's status may be the other one.
pub async fn refusal(member: &Member, problem: &Problem, context: &Context) -> Result<(), Denial> {
    let json = serde_json::to_string(problem).unwrap_or_default();
    let is_news = |pod: &RunnerPod| pod.refusal.as_ref() != Some(problem);
    swap(member, |pod| Ok(is_news(pod).then(|| annotated(annotation::REFUSAL, &json))), context).await
}

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

pub async fn report(member: &Member, report: &Report, context: &Context) -> Result<(), Denial> {
    let protect = member.pool.spec.deny_disruption;
    let change = |pod: &RunnerPod| {
        let mut patch = json!(patch(&pod.report, report, protect, Utc::now()));
        if report.ending.is_some() && pod.has_finalizer {
            patch["metadata"]["$deleteFromPrimitiveList/finalizers"] = json!([POD_FINALIZER]);
        }
        Ok(report.supersedes(&pod.report).then_some(patch))
    };
    swap(member, change, context).await
}

async fn swap(
    member: &Member,
    change: impl Fn(&RunnerPod) -> Result<Option<Value>, Denial>,
    context: &Context,
) -> Result<(), Denial> {
    let pods = Api::<Pod>::namespaced(context.reports_client.clone(), &member.pool.key().namespace);
    // The kubelet may have written while the caller was being checked.
    let mut pod = context.pods.get(&member.pod.uid).map_or_else(|| member.pod.clone(), |(_, pod)| pod);
    for _ in 0..ATTEMPTS {
        let Some(mut patch) = change(&pod)? else { return Ok(()) };
        patch["metadata"]["resourceVersion"] = pod.version.as_str().into();
        // The status subresource takes labels, annotations and finalizers too, so one write does it all.
        match pods.patch_status(&pod.name, &write::as_paddock(), &Patch::Strategic(&patch)).await {
            Ok(written) => {
                context.pods.refresh(&written);
                return Ok(());
            }
            Err(error) if write::was_overtaken(&error) => {
                let live = pods.get_opt(&pod.name).await?.map(|live| RunnerPod::digest(&live));
                pod = Arc::new(live.filter(|live| live.uid == pod.uid).ok_or(Denial::Stranger)?);
            }
            Err(error) => return Err(error.into()),
        }
    }
    Err(Denial::NotNow("the pod keeps changing".into()))
}

fn patch(before: &Report, report: &Report, protect: bool, now: Time) -> Pod {
    let state = report.state();
    let mut annotations = BTreeMap::from([(annotation::REPORT, serde_json::to_string(report).unwrap_or_default())]);
    let stamp = now.to_rfc3339_opts(SecondsFormat::Millis, true);
    annotations.extend((report.job.is_some() && before.job.is_none()).then(|| (annotation::BUSY_SINCE, stamp.clone())));
    // If somebody scales the Deployment down by hand, its cheapest pods go first: those still starting, then the longest idle.
    match state {
        State::Starting => {}
        State::Idle => annotations.extend([
            (annotation::DELETION_COST, (1 + now.timestamp() / 2).to_string()),
            (annotation::LISTENING_SINCE, stamp.clone()),
        ]),
        State::Busy => annotations.extend([(annotation::DELETION_COST, i32::MAX.to_string())]),
        State::Finished | State::Held => {
            annotations.extend([(annotation::DELETION_COST, "-1".into()), (annotation::FINISHED_AT, stamp.clone())])
        }
    }
    if protect && report.job.is_some() {
        let busy = state == State::Busy;
        annotations
            .extend([(annotation::SAFE_TO_EVICT, (!busy).to_string()), (annotation::DO_NOT_DISRUPT, busy.to_string())]);
    }

    let listens = |state| matches!(state, State::Idle | State::Busy);
    let gate = PodCondition {
        type_: READINESS_GATE.into(),
        status: if listens(state) { "True" } else { "False" }.into(),
        last_transition_time: Some(to_kubernetes(now)),
        ..PodCondition::default()
    };
    Pod {
        metadata: ObjectMeta {
            labels: Some(BTreeMap::from([(label::STATE.into(), state.as_str().into())])),
            annotations: Some(annotations.into_iter().map(|(key, value)| (key.into(), value)).collect()),
            ..ObjectMeta::default()
        },
        status: (listens(state) != listens(before.state()))
            .then(|| PodStatus { conditions: Some(vec![gate]), ..PodStatus::default() }),
        spec: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Ending, Job, JobResult};

    #[test]
    fn a_pod_is_protected_exactly_while_it_is_busy() {
        let idle = Report { listened: true, ..Report::default() };
        let busy = Report { job: Some(Job { name: "build".into(), run: None }), ..idle.clone() };
        let done = Report { ending: Some(Ending::Job { result: JobResult::Success, cause: None }), ..busy.clone() };
        let steps =
            [(&Report::default(), &idle, true), (&idle, &busy, true), (&idle, &busy, false), (&busy, &done, true)];
        insta::assert_yaml_snapshot!(steps.map(|(before, after, protect)| patch(
            before,
            after,
            protect,
            Time::UNIX_EPOCH
        )));
    }
}
