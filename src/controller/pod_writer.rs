//! The controller's writes to runner pods. Each has a precondition, and puts its response into the cache.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    api::{DeleteParams, Patch, PatchParams},
};
use paddock_api::{
    Explanation, Hold, Time, go_text,
    names::{POD_FINALIZER, annotation, label},
};
use paddock_core::{
    hold::{Granted, Request},
    pod::RunnerPod,
};
use paddock_protocol::State;
use paddock_runtime::{
    Clock, Index,
    write::{self, is_conflict},
};
use serde_json::{Value, json};
use tracing::debug;

const HOLD_ATTEMPTS: usize = 5;

#[derive(Clone)]
pub struct PodWriter {
    pub client: Client,
    pub pods: Arc<Index<Pod, RunnerPod>>,
    pub clock: Clock,
}

impl PodWriter {
    /// Deletes a pod that can never again run a job.
    pub async fn discard(&self, pod: &RunnerPod) -> kube::Result<()> {
        self.delete(pod, write::only(&pod.uid, None).grace_period(pod.short_grace_seconds())).await
    }

    /// Deletes a pod that has no registration. The delete fails if the pod gets one first, which changes its version.
    pub async fn cancel(&self, pod: &RunnerPod) -> kube::Result<()> {
        self.delete(pod, write::only(&pod.uid, Some(&pod.version)).grace_period(pod.short_grace_seconds())).await
    }

    /// Deletes a pod with its whole grace period, in which its agent lets any job finish.
    pub async fn drain(&self, pod: &RunnerPod) -> kube::Result<()> {
        self.delete(pod, write::only(&pod.uid, None)).await
    }

    /// Deletes a pod with a grace period in which its agent can only cancel the job.
    pub async fn interrupt(&self, pod: &RunnerPod, grace: Duration) -> kube::Result<()> {
        self.delete(pod, write::only(&pod.uid, None).grace_period(grace.as_secs().try_into().unwrap_or(u32::MAX))).await
    }

    /// Marks a pod for the retirement controller.
    pub async fn retire(&self, pod: &RunnerPod) -> kube::Result<()> {
        self.patch(pod, json!({"annotations": {annotation::RETIRING_SINCE: self.clock.now()}})).await
    }

    /// Marks a pod for the retirement controller, with the fault that makes it count as failed.
    pub async fn fail(&self, pod: &RunnerPod, fault: &Explanation) -> kube::Result<()> {
        let annotations =
            json!({annotation::RETIRING_SINCE: self.clock.now(), annotation::FAULT: json!(fault).to_string()});
        self.patch(pod, json!({"annotations": annotations})).await
    }

    /// Marks the pod's job as having died with its node, unless the pod has changed since it was read.
    pub async fn mark_lost(&self, pod: &RunnerPod) -> kube::Result<()> {
        self.patch(pod, json!({"resourceVersion": pod.version, "annotations": {annotation::LOST_AT: self.clock.now()}}))
            .await
    }

    /// Notes whether GitHub has stopped listing the runner of a pod whose node is unreachable.
    pub async fn set_runner_gone(&self, pod: &RunnerPod, is_gone: bool) -> kube::Result<()> {
        self.patch(pod, json!({"annotations": {annotation::RUNNER_GONE_AT: is_gone.then(|| self.clock.now())}})).await
    }

    /// Marks the pod's reserved job as given to another pod.
    pub async fn mark_requeued(&self, pod: &RunnerPod) -> kube::Result<()> {
        self.patch(pod, json!({"annotations": {annotation::REQUEUED_AT: self.clock.now()}})).await
    }

    /// Marks the pod's runner as deleted at GitHub, unless the pod has changed since it was read.
    pub async fn mark_retired(&self, pod: &RunnerPod) -> kube::Result<()> {
        let metadata = json!({
            "resourceVersion": pod.version,
            "labels": {label::STATE: State::Finished.as_str()},
            "annotations": {annotation::RETIRED_AT: self.clock.now()},
        });
        self.patch(pod, metadata).await
    }

    pub async fn release(&self, pod: &RunnerPod) -> kube::Result<()> {
        let metadata = json!({"uid": pod.uid, "$deleteFromPrimitiveList/finalizers": [POD_FINALIZER]});
        self.write(pod, Patch::Strategic(json!({"metadata": metadata}))).await
    }

    /// Marks the job as recorded, unless the pod has changed since it was read.
    pub async fn mark_recorded(&self, pod: &RunnerPod) -> kube::Result<()> {
        let mut patch = json!({"metadata": {"resourceVersion": pod.version}});
        add_recorded_mark(&mut patch, pod);
        self.write(pod, Patch::Strategic(patch)).await
    }

    pub async fn patch(&self, pod: &RunnerPod, mut metadata: Value) -> kube::Result<()> {
        metadata["uid"] = pod.uid.as_str().into();
        self.write(pod, Patch::Merge(json!({"metadata": metadata}))).await
    }

    async fn write(&self, pod: &RunnerPod, patch: Patch<Value>) -> kube::Result<()> {
        self.pods.refresh(&self.api(pod).patch(&pod.name, &write::as_paddock(), &patch).await?);
        Ok(())
    }

    async fn delete(&self, pod: &RunnerPod, params: DeleteParams) -> kube::Result<()> {
        debug!(pod = pod.name, stage = ?pod.stage(), "deleting");
        if let Some(lingering) = write::delete_with(&self.api(pod), &pod.name, params).await? {
            self.pods.refresh(&lingering);
        }
        Ok(())
    }

    pub fn api(&self, pod: &RunnerPod) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &pod.namespace)
    }
}

/// Extends a strategic merge patch of a pod, so that one write marks the job as recorded and removes the finalizer.
///
/// A terminating pod keeps its finalizer until the next write. If its grace period is zero, the API server deletes it
/// instead of storing the write that removes its last finalizer, and the deletion would show a job that is not recorded.
pub fn add_recorded_mark(patch: &mut Value, pod: &RunnerPod) {
    patch["metadata"]["annotations"][annotation::RECORDED] = "true".into();
    if !pod.is_terminating() {
        patch["metadata"]["$deleteFromPrimitiveList/finalizers"] = json!([POD_FINALIZER]);
    }
}

/// Writes a hold request by compare-and-swap, so that two extensions add up. Returns `None` if the pod is gone.
pub async fn request_hold(
    client: &Client,
    pod: &RunnerPod,
    request: Request,
    hold: &Hold,
    now: Time,
) -> kube::Result<Option<Granted>> {
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace);
    let mut attempts = 1..=HOLD_ATTEMPTS;
    loop {
        let live = pods.get_opt(&pod.name).await?.map(|live| RunnerPod::of(&live));
        let Some(live) = live.filter(|live| live.uid == pod.uid && !live.is_terminating()) else { return Ok(None) };
        let granted = request.grant(&live, hold, now);
        let annotations = json!({annotation::HOLD_FOR: go_text(granted.length)});
        let patch = json!({"metadata": {"resourceVersion": live.version, "annotations": annotations}});
        match pods.patch(&pod.name, &PatchParams::default(), &Patch::Merge(patch)).await {
            Err(error) if is_conflict(&error) && attempts.next().is_some() => {}
            outcome => return outcome.map(|_| Some(granted)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_write_that_marks_a_terminating_pod_leaves_its_finalizer() {
        for (deadline, removed) in [(None, json!([POD_FINALIZER])), (Some(Time::UNIX_EPOCH), Value::Null)] {
            let mut patch = json!({});
            add_recorded_mark(&mut patch, &RunnerPod { deadline, ..RunnerPod::default() });
            assert_eq!(patch["metadata"]["annotations"][annotation::RECORDED], "true");
            assert_eq!(patch["metadata"]["$deleteFromPrimitiveList/finalizers"], removed);
        }
    }
}
