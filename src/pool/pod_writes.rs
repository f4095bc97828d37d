//! The controller's writes to a runner's pod. Each names the pod by UID, and feeds its answer back into the cache.

use chrono::Utc;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{DeleteParams, Patch},
};
use serde_json::{Value, json};
use tracing::debug;

use super::RunnerPod;
use crate::{
    api::{
        PoolKey,
        names::{POD_FINALIZER, annotation, label},
    },
    protocol::State,
    runtime::{Context, write},
};

/// For the sidecars of a pod that has no job. The agent itself exits at once.
const SHORT_GRACE: u32 = 5;

pub struct PodWriter<'a> {
    api: Api<Pod>,
    context: &'a Context,
}

impl<'a> PodWriter<'a> {
    pub fn new(pool: &PoolKey, context: &'a Context) -> Self {
        Self { api: Api::namespaced(context.client.clone(), &pool.namespace), context }
    }

    /// Deletes a pod that can never again run a job.
    pub async fn discard(&self, pod: &RunnerPod) -> kube::Result<()> {
        self.delete(pod, write::only(&pod.uid, None).grace_period(SHORT_GRACE)).await
    }

    /// Deletes a pod that has no registration. Getting one changes the pod's version, so this is refused then.
    pub async fn cancel(&self, pod: &RunnerPod) -> kube::Result<()> {
        self.delete(pod, write::only(&pod.uid, Some(&pod.version)).grace_period(SHORT_GRACE)).await
    }

    /// Deletes a pod with its whole grace period, in which its agent lets any job finish.
    pub async fn drain(&self, pod: &RunnerPod) -> kube::Result<()> {
        self.delete(pod, write::only(&pod.uid, None)).await
    }

    /// Marks a pod for [`super::retirement`].
    pub async fn retire(&self, pod: &RunnerPod) -> kube::Result<()> {
        self.patch(pod, json!({"annotations": {annotation::RETIRING_SINCE: Utc::now()}})).await
    }

    /// Notes that GitHub no longer has the pod's runner, unless the pod has reported anything meanwhile.
    pub async fn mark_retired(&self, pod: &RunnerPod) -> kube::Result<()> {
        let metadata = json!({
            "resourceVersion": pod.version,
            "labels": {label::STATE: State::Finished.as_str()},
            "annotations": {annotation::RETIRED_AT: Utc::now()},
        });
        self.patch(pod, metadata).await
    }

    pub async fn release(&self, pod: &RunnerPod) -> kube::Result<()> {
        let metadata = json!({"uid": pod.uid, "$deleteFromPrimitiveList/finalizers": [POD_FINALIZER]});
        self.write(pod, Patch::Strategic(json!({"metadata": metadata}))).await
    }

    pub async fn patch(&self, pod: &RunnerPod, mut metadata: Value) -> kube::Result<()> {
        metadata["uid"] = pod.uid.as_str().into();
        self.write(pod, Patch::Merge(json!({"metadata": metadata}))).await
    }

    async fn write(&self, pod: &RunnerPod, patch: Patch<Value>) -> kube::Result<()> {
        self.context.pods.refresh(&self.api.patch(&pod.name, &write::as_paddock(), &patch).await?);
        Ok(())
    }

    async fn delete(&self, pod: &RunnerPod, params: DeleteParams) -> kube::Result<()> {
        debug!(pod = pod.name, stage = ?pod.stage(), "deleting");
        let lingering = write::delete_with(&self.api, &pod.name, params).await?;
        lingering.inspect(|pod| self.context.pods.refresh(pod));
        Ok(())
    }
}
