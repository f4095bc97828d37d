//! Events on a pool. They are best effort: nothing waits or fails for want of one.

use chrono::Utc;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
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

pub async fn publish(context: &Context, pool: &RunnerPool, notice: &Notice) {
    create(context, pool, notice, &format!("{:016x}", fastrand::u64(..)), None).await;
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
    create(context, pool, notice, &fingerprint(&[&pod.uid], 16), Some(related)).await
}

async fn create(
    context: &Context,
    pool: &RunnerPool,
    notice: &Notice,
    suffix: &str,
    related: Option<ObjectReference>,
) -> Published {
    let (kind, Problem { reason, message }) = match notice {
        Notice::Normal(what) => ("Normal", what),
        Notice::Warning(what) => ("Warning", what),
    };
    let event = Event {
        metadata: ObjectMeta { name: Some(format!("{}.{suffix}", pool.name_any())), ..ObjectMeta::default() },
        type_: Some(kind.into()),
        reason: Some(reason.to_string()),
        note: Some(message.clone()),
        action: Some("Reconcile".into()),
        regarding: Some(pool.object_ref(&())),
        related,
        event_time: Some(to_kubernetes_micro(Utc::now())),
        reporting_controller: Some("paddock.dev/controller".into()),
        reporting_instance: Some(context.options.pod_name.clone()),
        ..Event::default()
    };
    let published = match Api::namespaced(context.client.clone(), &pool.key().namespace)
        .create(&PostParams::default(), &event)
        .await
    {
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
