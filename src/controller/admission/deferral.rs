//! Puts off the deletion or eviction of a pod that can run container jobs, and has the controller delete it later.

use std::{sync::Arc, time::Duration};

use axum::{Json, extract::State};
use paddock_api::{RunnerPool, go_text, names::annotation};
use paddock_core::{
    deferred_deletion::{self, Wait},
    pod::RunnerPod,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    envelope::{AdmissionReview, respond},
    pod_lookup::{DeletedPod, PodLookup},
};
use crate::{
    pod_writer::PodWriter,
    state::{Cache, Change},
};

/// GitHub usually retires a runner well within this time, and the deletion of an idle pod then simply succeeds.
const LONGEST_WAIT: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Deferral {
    pub cache: Arc<Cache>,
    pub pods: PodWriter,
    pub lookup: Arc<PodLookup>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    uid: String,
    #[serde(default)]
    dry_run: bool,
    old_object: Pod,
}

#[derive(Deserialize)]
struct Pod {
    metadata: DeletedPod,
}

pub async fn review(
    State(deferral): State<Deferral>,
    Json(AdmissionReview { request }): Json<AdmissionReview<Request>>,
) -> Json<Value> {
    let refusal = match deferral.lookup.find_deleted(&request.old_object.metadata).await {
        Ok(Some(pod)) => deferral.refusal(&pod.uid, request.dry_run).await,
        Ok(None) => None,
        Err(unread) => Some(unread.to_string()),
    };
    let status = refusal.map(|why| json!({"code": 409, "reason": "Conflict", "message": why}));
    Json(respond(json!({"uid": request.uid, "allowed": status.is_none(), "status": status})))
}

impl Deferral {
    /// Returns why the pod with this UID cannot be deleted yet.
    pub async fn refusal(&self, uid: &str, is_dry_run: bool) -> Option<String> {
        let (_, pod, wait) = self.look_up(uid)?;
        if !is_dry_run {
            let own = uid.to_owned();
            let changed = self.cache.bus.subscribe_if(
                move |change| matches!(change, Change::Pod(_, pod) | Change::PodDeleted(_, pod) if pod.uid == own),
            );
            if let Err(error) = self.mark(&pod, wait).await {
                return Some(format!("pod {} cannot be marked for deletion; try again: {error}", pod.name));
            }
            let retired = async {
                while self.look_up(uid).is_some_and(|(.., wait)| wait == Wait::ForRetirement) {
                    changed.next().await;
                }
            };
            // The pod is looked up again below, so the outcome of the wait is not needed.
            let _ = timeout(LONGEST_WAIT, retired).await;
        }
        let (pool, _, wait) = self.look_up(uid)?;
        let what = match wait {
            Wait::ForRetirement if is_dry_run => return None,
            Wait::ForRetirement => {
                "could still be given a job. Paddock deletes it once GitHub has removed its runner".into()
            }
            Wait::ForJob => format!(
                "is running a job, which could not start containers in a deleted pod. Paddock deletes it when the job ends, within {}",
                go_text(pool.spec.drain_timeout())
            ),
        };
        Some(format!("pod {} of RunnerPool {} {what}; to delete it at once, pass --now", pod.name, pool.key()))
    }

    fn look_up(&self, uid: &str) -> Option<(Arc<RunnerPool>, Arc<RunnerPod>, Wait)> {
        let (key, pod) = self.cache.pods.get(uid)?;
        let pool = self.cache.pool(&key).filter(|pool| pod.belongs_to(pool))?.object;
        let wait = deferred_deletion::wait(&pool, &pod, self.pods.clock.now())?;
        Some((pool, pod, wait))
    }

    /// A pod is marked only once, so a caller cannot cause writes without end.
    async fn mark(&self, pod: &RunnerPod, wait: Wait) -> kube::Result<()> {
        if pod.job_containers.as_ref().is_some_and(|it| it.deletion_requested_at.is_some()) {
            return Ok(());
        }
        let now = self.pods.clock.now();
        let mut annotations = json!({annotation::DELETION_REQUESTED_AT: now});
        if wait == Wait::ForRetirement && pod.retiring_since.is_none() {
            annotations[annotation::RETIRING_SINCE] = json!(now);
        }
        self.pods.patch(pod, json!({"annotations": annotations})).await
    }
}
