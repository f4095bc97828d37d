//! Events on pools, tasks and on the policy. They are best effort: nothing waits or fails for want of one.

use std::sync::Arc;

use chrono::Utc;
use k8s_openapi::{
    api::{
        core::v1::{ConfigMap, ObjectReference},
        events::v1::Event,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Api, Resource, ResourceExt, api::PostParams};
use tracing::{info, warn};

use super::Context;
use crate::{
    api::{Problem, RunnerPool, time::to_kubernetes_micro},
    pool::RunnerPod,
    text::fingerprint,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Normal(Problem),
    Warning(Problem),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Published {
    Now,
    Earlier,
    Failed,
}

pub async fn publish(context: &Context, on: &impl Resource<DynamicType = ()>, notice: &Notice) {
    create(context, on.object_ref(&()), notice, &format!("{:016x}", fastrand::u64(..)), None).await;
}

/// Publishes the one Event that a pod's job gets. Its name comes from the pod, so no leader can
/// repeat it; kube's own recorder would instead fold the Events of different jobs together.
pub async fn publish_once_for(context: &Context, pool: &RunnerPool, notice: &Notice, pod: &RunnerPod) -> Published {
    let related = ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Pod".into()),
        namespace: pool.namespace(),
        name: Some(pod.name.clone()),
        uid: Some(pod.uid.clone()),
        ..ObjectReference::default()
    };
    create(context, pool.object_ref(&()), notice, &suffix_for(pod), Some(related)).await
}

pub async fn is_published_for(context: &Context, pool: &RunnerPool, pod: &RunnerPod) -> kube::Result<bool> {
    let events = Api::<Event>::namespaced(context.client.clone(), &pool.key().namespace);
    Ok(events.get_metadata_opt(&format!("{}.{}", pool.name_any(), suffix_for(pod))).await?.is_some())
}

fn suffix_for(pod: &RunnerPod) -> String {
    fingerprint(&[&pod.uid], 16)
}

/// One Event for each version of the ConfigMap, however many replicas read it.
pub async fn publish_on_policy(context: Arc<Context>, policy: ConfigMap, problem: Problem) {
    let version = policy.resource_version().unwrap_or_default();
    create(&context, policy.object_ref(&()), &Notice::Warning(problem), &version, None).await;
}

async fn create(
    context: &Context,
    regarding: ObjectReference,
    notice: &Notice,
    suffix: &str,
    related: Option<ObjectReference>,
) -> Published {
    let (kind, Problem { reason, message }) = match notice {
        Notice::Normal(what) => ("Normal", what),
        Notice::Warning(what) => ("Warning", what),
    };
    let (namespace, name) =
        (regarding.namespace.clone().unwrap_or_default(), regarding.name.clone().unwrap_or_default());
    let event = Event {
        metadata: ObjectMeta { name: Some(format!("{name}.{suffix}")), ..ObjectMeta::default() },
        type_: Some(kind.into()),
        reason: Some(reason.to_string()),
        note: Some(message.clone()),
        action: Some("Reconcile".into()),
        regarding: Some(regarding),
        related,
        event_time: Some(to_kubernetes_micro(Utc::now())),
        reporting_controller: Some("paddock.dev/controller".into()),
        reporting_instance: Some(context.options.pod_name.clone()),
        ..Event::default()
    };
    let published =
        match Api::namespaced(context.client.clone(), &namespace).create(&PostParams::default(), &event).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => return Published::Earlier,
            // A namespace that is being deleted takes no Events, so the log line below must do.
            Err(kube::Error::Api(status)) if status.is_forbidden() => Published::Now,
            Err(_) => Published::Failed,
            Ok(_) => Published::Now,
        };
    match notice {
        Notice::Normal(_) => info!(%reason, "{message}"),
        Notice::Warning(_) => warn!(%reason, "{message}"),
    }
    published
}
