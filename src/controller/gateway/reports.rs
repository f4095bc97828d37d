//! Writes reports onto pods, as their agents or the dispatcher give them. Each write is a compare-and-swap, because any replica may get a report.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::SecondsFormat;
use k8s_openapi::{
    DeepMerge,
    api::core::v1::{Pod, PodCondition, PodStatus, PodTemplateSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Api, ResourceExt,
    api::{Patch, PostParams},
};
use paddock_api::{
    Explanation, Reason, RunnerPool, Time,
    names::{POD_FINALIZER, READINESS_GATE, annotation, label},
    time::{to_kubernetes, until},
};
use paddock_core::{
    job::FinishedJob,
    pod::{Owner, Reservation, RunnerPod, run_labels},
};
use paddock_protocol::{Report, State};
use paddock_runtime::{
    Error,
    write::{self, is_conflict},
};
use serde_json::{Value, json};

use super::{identity::AuthenticatedPod, rejection::Rejection};
use crate::{
    jobs::Recorder,
    pod_writer::{PodWriter, add_recorded_mark},
    state::Pool,
};

const ATTEMPTS: usize = 5;

#[derive(Clone)]
pub struct ReportWriter {
    /// This writer has its own client, so that marking a pod busy never waits behind the reconcilers.
    pub pods: PodWriter,
    pub recorder: Recorder,
    pub ramp_window: Duration,
}

impl ReportWriter {
    /// Binds the pod to the caller's secret, unless it is bound to another.
    pub async fn bind_agent(&self, sender: &AuthenticatedPod) -> Result<(), Rejection> {
        self.swap(sender, |_| Ok(None)).await.map(drop)
    }

    /// Adds the finalizer before the pod gets a registration, which keeps the pod until its job is recorded.
    /// The write also changes the pod's resource version, so a concurrent [`PodWriter::cancel`] fails.
    pub async fn registration(&self, sender: &AuthenticatedPod) -> Result<(), Rejection> {
        let change = |pod: &RunnerPod| match pod.is_warm() {
            true => Ok((!pod.has_finalizer).then(|| json!({"metadata": {"finalizers": [POD_FINALIZER]}}))),
            false => Err(Rejection::Forbidden("the pod is no longer wanted")),
        };
        self.swap(sender, change).await.map(drop)
    }

    /// Annotates the pod with why it has no runner, because another replica may be the one that writes the status.
    pub async fn refusal(&self, sender: &AuthenticatedPod, problem: &Explanation) -> Result<(), Rejection> {
        let is_news = |pod: &RunnerPod| pod.refusal.as_ref() != Some(problem);
        let change =
            |pod: &RunnerPod| Ok(is_news(pod).then(|| annotated(annotation::REFUSAL, &json!(problem).to_string())));
        self.swap(sender, change).await.map(drop)
    }

    /// Stores a report. If it ends a job, the job is recorded first, and the same write marks the pod as recorded.
    pub async fn report(&self, sender: &AuthenticatedPod, report: Report) -> Result<(), Rejection> {
        let now = self.pods.clock.now();
        if self.advance(sender, &report, now).await? {
            return Ok(());
        }
        let change = |pod: &RunnerPod| {
            let mut patch = patch(&pod.report, &report, sender.pool.spec.deny_disruption, now);
            if report.ending.is_some() {
                add_recorded_mark(&mut patch, pod);
            }
            Ok(report.supersedes(&pod.report).then_some(patch))
        };
        let write = async { Ok(self.swap(sender, change).await?.is_some_and(|before| !before.is_recorded)) };
        let reported = RunnerPod { report: report.clone(), ..RunnerPod::clone(&sender.pod) };
        let is_news = report.ending.is_some() && report.supersedes(&sender.pod.report) && !reported.is_recorded;
        match FinishedJob::of(&sender.pool, &reported, self.ramp_window, now).filter(|_| is_news) {
            Some(job) => self.recorder.record(&sender.pool, &job, write).await,
            None => write.await.map(drop),
        }
    }

    /// Stores the report of a runner that listens or works, if the pod still has the report before it. Returns whether it did.
    ///
    /// Such a write depends on nothing else, and the kubelet and the reconciler write to the pod at the same moments. With
    /// the pod's version as its condition, it would often be refused while a job waits for it.
    async fn advance(&self, sender: &AuthenticatedPod, report: &Report, now: Time) -> Result<bool, Rejection> {
        let Some((_, pod)) = self.pods.pods.get(&sender.pod.uid) else { return Ok(false) };
        if pod.agent.is_none()
            || pod.agent != sender.agent
            || !matches!(report.state(), State::Idle | State::Busy)
            || !report.supersedes(&pod.report)
        {
            return Ok(false);
        }
        let mut merge = patch(&pod.report, report, sender.pool.spec.deny_disruption, now);
        // Only the planner knows whether the cap has room for a pod to leave the Deployment. Any other needs no room.
        if report.job.is_some() && pod.warm_label && pod.owner == Owner::Pool {
            merge["metadata"]["labels"][label::WARM] = Value::Null;
        }
        let operations = if_report_unchanged(&pod, &merge);
        let operations = Patch::Json::<()>(serde_json::from_value(operations).map_err(kube::Error::SerdeError)?);
        match self.pods.api(&pod).patch_status(&pod.name, &write::as_paddock(), &operations).await {
            Ok(written) => self.pods.pods.refresh(&written),
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409 | 422) => {
                // The cache is behind, so the compare-and-swap starts from the pod as it is.
                self.pods.api(&pod).get_opt(&pod.name).await?.inspect(|live| self.pods.pods.refresh(live));
                return Ok(false);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }

    /// Stores a report on the agent's behalf.
    pub async fn report_for(&self, pool: &Pool, pod: &Arc<RunnerPod>, report: Report) -> Result<(), Error> {
        let written =
            self.report(&AuthenticatedPod { pool: pool.clone(), pod: pod.clone(), agent: None }, report).await;
        written.map_err(|_| Error::new(Reason::KubernetesError, format!("pod {} cannot be written to", pod.name)))
    }

    /// Gives an idle pod its job. Retiring or deleting the pod changes its version, so only one of them can happen.
    pub async fn assign(
        &self,
        pool: &RunnerPool,
        pod: &RunnerPod,
        job: &Reservation,
        report: Report,
    ) -> kube::Result<()> {
        let now = self.pods.clock.now();
        let waited_millis =
            pod.listening_since.map(|since| until(now, since).as_millis().try_into().unwrap_or(u32::MAX));
        let report = Report { job: report.job, waited_millis, ..pod.report.clone() };
        let mut patch = patch(&pod.report, &report, pool.spec.deny_disruption, now);
        patch["metadata"]["annotations"][annotation::RESERVATION] = json!(job).to_string().into();
        patch["metadata"]["resourceVersion"] = pod.version.as_str().into();
        let written =
            self.pods.api(pod).patch_status(&pod.name, &write::as_paddock(), &Patch::Strategic(patch)).await?;
        self.pods.pods.refresh(&written);
        Ok(())
    }

    /// Creates a pod that is busy from the start. It has no revision of the pool's, so it takes no part in rollouts.
    pub async fn create_for_job(
        &self,
        pool: &RunnerPool,
        template: &PodTemplateSpec,
        job: &Reservation,
        report: &Report,
    ) -> kube::Result<()> {
        let busy = patch(&Report::default(), report, pool.spec.deny_disruption, self.pods.clock.now());
        let mut metadata = template.metadata.clone().unwrap_or_default();
        metadata.merge_from(ObjectMeta {
            generate_name: Some(format!("{}-step-", pool.name_any())),
            owner_references: Some(vec![pool.owner_reference()]),
            finalizers: Some(vec![POD_FINALIZER.into()]),
            ..serde_json::from_value(busy["metadata"].clone()).map_err(kube::Error::SerdeError)?
        });
        let mut pod = Pod { metadata, spec: template.spec.clone(), status: None };
        pod.labels_mut().remove(label::WARM);
        pod.annotations_mut().remove(annotation::REVISION);
        pod.annotations_mut().insert(annotation::RESERVATION.into(), json!(job).to_string());
        let pods = Api::namespaced(self.pods.client.clone(), &pool.key().namespace);
        self.pods.pods.add_created(&pods.create(&PostParams::default(), &pod).await?);
        Ok(())
    }

    /// Returns the pod as it was before the write, or `None` if there was nothing to write. The first write for an agent
    /// also binds the pod to it.
    async fn swap(
        &self,
        sender: &AuthenticatedPod,
        change: impl Fn(&RunnerPod) -> Result<Option<Value>, Rejection>,
    ) -> Result<Option<Arc<RunnerPod>>, Rejection> {
        let (api, cached) = (self.pods.api(&sender.pod), &self.pods.pods);
        // The pod is read from the cache again, because the kubelet may have updated it during authentication.
        let mut pod = cached.get(&sender.pod.uid).map_or_else(|| sender.pod.clone(), |(_, pod)| pod);
        for _ in 0..ATTEMPTS {
            let binding = match (&pod.agent, &sender.agent) {
                (Some(bound), Some(caller)) if bound != caller => return Err(Rejection::AlreadyBound),
                (None, Some(caller)) => Some(caller),
                _ => None,
            };
            let Some(mut patch) = change(&pod)?.or(binding.map(|_| json!({}))) else { return Ok(None) };
            if let Some(hash) = binding {
                patch["metadata"]["annotations"][annotation::AGENT] = hash.as_str().into();
            }
            patch["metadata"]["resourceVersion"] = pod.version.as_str().into();
            // The status subresource takes labels, annotations and finalizers too, so one write does it all.
            match api.patch_status(&pod.name, &write::as_paddock(), &Patch::Strategic(&patch)).await {
                Ok(written) => {
                    cached.refresh(&written);
                    return Ok(Some(pod));
                }
                Err(error) if is_conflict(&error) => {
                    let live = api.get_opt(&pod.name).await?.map(|live| RunnerPod::of(&live));
                    pod = Arc::new(live.filter(|live| live.uid == pod.uid).ok_or(Rejection::Unauthenticated)?);
                }
                Err(error) => return Err(error.into()),
            }
        }
        Err(Rejection::Unavailable("the pod keeps changing".into()))
    }
}

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

/// Turns the merge patch of a report that ends nothing into a JSON patch, which tests the pod's UID and its last report.
fn if_report_unchanged(pod: &RunnerPod, merge: &Value) -> Value {
    let pointer = |map: &str, key: &str| format!("/metadata/{map}/{}", key.replace('/', "~1"));
    let last = (pod.report != Report::default()).then(|| serde_json::to_string(&pod.report).unwrap_or_default());
    let tests = [("/metadata/uid".into(), json!(pod.uid)), (pointer("annotations", annotation::REPORT), json!(last))];
    let fields = ["labels", "annotations"].into_iter().flat_map(|map| {
        merge["metadata"][map].as_object().into_iter().flatten().map(move |(key, value)| (pointer(map, key), value))
    });
    // The pod has no readiness gate's condition before its runner listens.
    let gate = merge["status"]["conditions"].get(0).map(|gate| ("/status/conditions/-".into(), gate));
    let tests = tests.into_iter().map(|(path, value)| json!({"op": "test", "path": path, "value": value}));
    let change = |(path, value): (String, &Value)| match value {
        Value::Null => json!({"op": "remove", "path": path}),
        value => json!({"op": "add", "path": path, "value": value}),
    };
    tests.chain(fields.chain(gate).map(change)).collect()
}

pub(super) fn patch(before: &Report, report: &Report, protect: bool, now: Time) -> Value {
    let state = report.state();
    let mut annotations = BTreeMap::from([(annotation::REPORT, serde_json::to_string(report).unwrap_or_default())]);
    let stamp = now.to_rfc3339_opts(SecondsFormat::Millis, true);
    annotations.extend((report.job.is_some() && before.job.is_none()).then(|| (annotation::BUSY_SINCE, stamp.clone())));
    // If somebody scales the Deployment down, these costs make starting pods go first, then those idle the longest.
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

    let listens = |state| matches!(state, State::Idle | State::Busy);
    let gate = PodCondition {
        type_: READINESS_GATE.into(),
        status: if listens(state) { "True" } else { "False" }.into(),
        last_transition_time: Some(to_kubernetes(now)),
        ..PodCondition::default()
    };
    let of_run = report.job.iter().flat_map(|job| &job.run).flat_map(run_labels::of);
    let mut patch = json!(Pod {
        metadata: ObjectMeta {
            labels: Some(of_run.chain([(label::STATE.into(), state.as_str().into())]).collect()),
            annotations: Some(annotations.into_iter().map(|(key, value)| (key.into(), value)).collect()),
            ..ObjectMeta::default()
        },
        status: (listens(state) != listens(before.state()))
            .then(|| PodStatus { conditions: Some(vec![gate]), ..PodStatus::default() }),
        spec: None,
    });
    if protect && report.job.is_some() {
        let (annotations, is_busy) = (&mut patch["metadata"]["annotations"], state == State::Busy);
        annotations[annotation::SAFE_TO_EVICT] = (!is_busy).to_string().into();
        // A null removes the annotation. Karpenter warns of the value "false".
        annotations[annotation::DO_NOT_DISRUPT] = is_busy.then_some("true").into();
    }
    patch
}

#[cfg(test)]
mod tests {
    use paddock_protocol::{Ending, Job, JobResult};

    use super::*;

    #[test]
    fn a_pod_is_protected_exactly_while_it_is_busy() {
        let idle = Report { listened: true, ..Report::default() };
        let busy = Report { job: Some(Job { name: "build".into(), run: None }), ..idle.clone() };
        let done = Report {
            ending: Some(Ending::Job { result: JobResult::Success, cause: None, interruption: None }),
            ..busy.clone()
        };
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
