//! Makes a plan's writes. Each names its object by UID, and feeds its answer back into the cache.

use chrono::Utc;
use k8s_openapi::{
    api::core::v1::{Pod, Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, PropagationPolicy},
};
use serde_json::json;
use tracing::debug;

use super::{
    Owner, RunnerPod, budget,
    deployment::{self, Shape},
    deregister, notices,
    observe::Snapshot,
    plan::{Action, Held},
    render::Template,
    replica_set, trouble,
};
use crate::{
    api::{
        JobRecords, Problem, Reason, RegistrationKind, Revision, RunnerPool, RunnerPoolStatus,
        names::{self, annotation, label},
        time::rfc3339,
    },
    demand::records,
    notify,
    protocol::State,
    runtime::{
        Context, Indexed,
        events::{self, Notice, Published},
        write::{self, Namespaced},
    },
};

/// For the sidecars of a pod whose runner has ended. The agent itself exits at once.
const SHORT_GRACE: u32 = 5;

/// Why a plan's writes stopped.
#[derive(Debug)]
pub enum Halt {
    /// The snapshot was out of date, which is no fault.
    Overtaken,
    TrialRefused(Revision, Problem),
    Failed(Problem),
}

impl From<kube::Error> for Halt {
    fn from(error: kube::Error) -> Self {
        if write::was_overtaken(&error) { Self::Overtaken } else { Self::Failed(error.into()) }
    }
}

pub async fn actions(actions: &[Action], snapshot: &Snapshot, context: &Context) -> Result<(), Halt> {
    let writer = Writer { pool: &snapshot.pool, snapshot, context };
    for action in actions {
        writer.perform(action).await?;
    }
    Ok(())
}

/// Stores `status` if it differs, and then publishes what has changed.
pub async fn status(pool: &RunnerPool, status: &RunnerPoolStatus, context: &Context) -> Result<(), Halt> {
    if pool.status.as_ref() == Some(status) {
        return Ok(());
    }
    // The records of jobs are the webhook's to write.
    write::status(&api(pool, context), pool, &RunnerPoolStatus { jobs: JobRecords::new(), ..status.clone() }).await?;
    for notice in notices::of_status(&pool.status.clone().unwrap_or_default(), status) {
        events::publish(context, pool, &notice).await;
    }
    Ok(())
}

/// Tells an idle pod to go, unless it has changed since we looked.
pub async fn retire(pool: &RunnerPool, pod: &RunnerPod, context: &Context) -> kube::Result<()> {
    delete_pod(pool, pod, write::only(&pod.uid, Some(&pod.version)), context).await
}

async fn delete_pod(pool: &RunnerPool, pod: &RunnerPod, params: DeleteParams, context: &Context) -> kube::Result<()> {
    debug!(pod = pod.name, stage = ?pod.stage(), "deleting");
    let lingering = write::delete_with(&api::<Pod>(pool, context), &pod.name, params).await?;
    lingering.inspect(|pod| context.pods.refresh(pod));
    Ok(())
}

fn api<K: Namespaced>(pool: &RunnerPool, context: &Context) -> Api<K> {
    Api::namespaced(context.client.clone(), &pool.key().namespace)
}

struct Writer<'a> {
    pool: &'a RunnerPool,
    snapshot: &'a Snapshot,
    context: &'a Context,
}

impl Writer<'_> {
    async fn perform(&self, action: &Action) -> Result<(), Halt> {
        let &Self { pool, context, .. } = self;
        match action {
            Action::AddFinalizer => write::finalizer(&self.api(), pool, names::FINALIZER, true).await?,
            Action::RemoveFinalizer => write::finalizer(&self.api(), pool, names::FINALIZER, false).await?,
            Action::RecordJob(pod) => self.record_job(pod).await?,
            Action::Discard(pod) => {
                delete_pod(pool, pod, write::only(&pod.uid, None).grace_period(SHORT_GRACE), context).await?
            }
            Action::Retire(pod) => retire(pool, pod, context).await?,
            Action::Drain(pod) => delete_pod(pool, pod, write::only(&pod.uid, None), context).await?,
            Action::Detach(pod) => self.detach(pod).await?,
            Action::Hold(held) => self.hold(held).await?,
            Action::HandBack(pod) => self.hand_back(pod).await?,
            Action::ForgetJobs(ids) if pool.spec.registration == RegistrationKind::ScaleSet => {
                context.scale_sets.forget_jobs(&pool.key(), ids);
                context.wake_pools.wake(pool.key());
            }
            Action::ForgetJobs(ids) => records::forget(&pool.key(), ids, context).await?,
            Action::ApplyBudget => self.apply_budget().await?,
            Action::DeleteBudget => self.delete_budget().await?,
            Action::ApplyDeployment { template, shape } => {
                self.apply_deployment(template, *shape).await.map_err(|error| if_refused(error, Halt::Failed))?
            }
            Action::ReplaceStuckReplicaSets => replica_set::replace_stuck(self.snapshot, context).await?,
            // In the foreground, so that the Deployment is gone only when its pods are.
            Action::DeleteDeployment => self.delete_deployment(PropagationPolicy::Foreground).await?,
            Action::ReleaseDeployment => self.delete_deployment(PropagationPolicy::Background).await?,
            Action::CreateTrial { name, template } => {
                let refused = |problem| Halt::TrialRefused(template.revision.clone(), problem);
                self.create_trial(name, template).await.map_err(|error| if_refused(error, refused))?
            }
            Action::ConfirmPodsGone => self.confirm_pods_gone().await?,
            Action::Deregister { last_try } => {
                deregister::run(self.snapshot, *last_try, context).await.map_err(Halt::Failed)?
            }
            Action::DeleteTokenSecret => self.delete_token_secret().await?,
        }
        Ok(())
    }

    fn api<K: Namespaced>(&self) -> Api<K> {
        api(self.pool, self.context)
    }

    async fn record_job(&self, pod: &RunnerPod) -> kube::Result<()> {
        let Some((result, cause)) = pod.job_end() else { return Ok(()) };
        // First, because the Event is the proof that this has been done.
        let has_errand = notify::file(self.pool, pod, self.context).await?;
        let published =
            events::publish_once_for(self.context, self.pool, &notices::of_job(pod, result, cause.as_deref()), pod)
                .await;
        if published == Published::Now {
            self.context.metrics.count_job(&self.pool.key(), pod, result);
        }
        // Trying again for the Event would file the errand again.
        if published != Published::Failed || has_errand {
            self.context.departures.mark_recorded(self.pool.key(), pod);
        }
        Ok(())
    }

    async fn hold(&self, Held { pod, since, until }: &Held) -> kube::Result<()> {
        let mut annotations = json!({annotation::HELD_UNTIL: rfc3339(*until), annotation::FINISHED_AT: since});
        if self.pool.spec.deny_disruption {
            annotations[annotation::SAFE_TO_EVICT] = "false".into();
            annotations[annotation::DO_NOT_DISRUPT] = "true".into();
        }
        let labels = json!({label::WARM: null, label::STATE: State::Held.as_str()});
        let owners = [self.pool.owner_reference()];
        self.patch_pod(pod, json!({"labels": labels, "annotations": annotations, "ownerReferences": owners})).await?;
        if pod.held_until.is_none() {
            events::publish(self.context, self.pool, &notices::of_hold(self.pool, pod, *until)).await;
        }
        Ok(())
    }

    async fn detach(&self, pod: &RunnerPod) -> kube::Result<()> {
        let mut metadata = json!({"labels": {label::WARM: null}, "ownerReferences": [self.pool.owner_reference()]});
        if let Owner::ReplicaSet { name, uid } = &pod.owner {
            metadata["annotations"] = json!({annotation::TAKEN_FROM: format!("{name}/{uid}")});
        }
        self.patch_pod(pod, metadata).await
    }

    async fn hand_back(&self, pod: &RunnerPod) -> kube::Result<()> {
        let Some(Owner::ReplicaSet { name, uid }) = &pod.taken_from else { return Ok(()) };
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": uid, "controller": true});
        self.patch_pod(pod, json!({"ownerReferences": [owner]})).await
    }

    async fn patch_pod(&self, pod: &RunnerPod, mut metadata: serde_json::Value) -> kube::Result<()> {
        metadata["uid"] = pod.uid.as_str().into();
        let patch = Patch::Merge(json!({"metadata": metadata}));
        self.context.pods.refresh(&self.api().patch(&pod.name, &write::as_paddock(), &patch).await?);
        Ok(())
    }

    async fn create_trial(&self, name: &str, template: &Template) -> kube::Result<()> {
        let template = template.pod();
        let metadata = ObjectMeta {
            name: Some(name.into()),
            owner_references: Some(vec![self.pool.owner_reference()]),
            ..template.metadata.unwrap_or_default()
        };
        let mut pod = Pod { metadata, spec: template.spec, status: None };
        pod.labels_mut().remove(label::WARM);
        self.api().create(&PostParams::default(), &pod).await.map(drop)
    }

    async fn apply_budget(&self) -> kube::Result<()> {
        let (wanted, live) = (budget::render(self.pool), self.snapshot.budget.ours());
        if let Some(live) = live.filter(|live| live.edited) {
            self.undo_edits(&wanted, &live.metadata).await?;
        }
        let uid = live.and_then(|live| live.metadata.uid.as_deref());
        self.context.budgets.refresh(&write::apply(&self.api(), wanted, uid).await?);
        Ok(())
    }

    async fn delete_budget(&self) -> kube::Result<()> {
        let Some(live) = self.snapshot.budget.ours() else { return Ok(()) };
        write::delete(&self.api::<k8s_openapi::api::policy::v1::PodDisruptionBudget>(), &live.metadata).await
    }

    async fn apply_deployment(&self, template: &Template, shape: Shape) -> kube::Result<()> {
        let (live, render) =
            (self.snapshot.deployment.ours(), |after| deployment::render(self.pool, template, shape, after));
        let generation = match live {
            Some(live) if live.edited => self.undo_edits(&render(0), &live.metadata).await?.generation,
            _ => live.and_then(|live| live.metadata.generation),
        };
        let uid = live.and_then(|live| live.metadata.uid.as_deref());
        self.context.deployments.refresh(&write::apply(&self.api(), render(generation.unwrap_or(0)), uid).await?);
        if live.and_then(|live| live.template.as_ref()).is_some_and(|earlier| earlier != template) {
            let message = format!(
                "template {} has produced a listening runner, and now replaces the idle pods",
                template.revision
            );
            events::publish(self.context, self.pool, &Notice::Normal(Problem::new(Reason::TemplateProven, message)))
                .await;
        }
        Ok(())
    }

    async fn delete_deployment(&self, policy: PropagationPolicy) -> kube::Result<()> {
        let Some(uid) = self.snapshot.deployment.ours().and_then(|live| live.metadata.uid.as_deref()) else {
            return Ok(());
        };
        let params = DeleteParams { propagation_policy: Some(policy), ..write::only(uid, None) };
        let lingering = write::delete_with(&self.api(), &self.pool.name_any(), params).await?;
        lingering.inspect(|deployment| self.context.deployments.refresh(deployment));
        Ok(())
    }

    async fn confirm_pods_gone(&self) -> Result<(), Halt> {
        let labelled = ListParams::default().labels(&format!("{}={}", label::POOL, self.pool.name_any()));
        let live = self.api::<Pod>().list(&labelled).await?;
        let awaited = |pod: RunnerPod| pod.belongs_to(self.pool) && !pod.lingers(Utc::now());
        if live.iter().map(RunnerPod::digest).any(awaited) { Err(Halt::Overtaken) } else { Ok(()) }
    }

    async fn delete_token_secret(&self) -> kube::Result<()> {
        let secrets = self.api::<Secret>();
        match secrets.get_metadata_opt(&names::token_secret(&self.pool.name_any())).await? {
            Some(secret) if self.pool.controls(&secret.metadata) => write::delete(&secrets, &secret.metadata).await,
            _ => Ok(()),
        }
    }

    /// Apply restores our fields, but leaves those that others have added. This replaces the whole
    /// spec, then disowns what it wrote, so that a later apply can still remove any of it.
    async fn undo_edits<K>(&self, wanted: &K, live: &ObjectMeta) -> kube::Result<ObjectMeta>
    where
        K: Namespaced,
    {
        const UNDO: &str = "paddock-undo";
        let (api, name) = (self.api::<K>(), wanted.name_any());
        let replace = json!([
            {"op": "test", "path": "/metadata/uid", "value": live.uid},
            {"op": "replace", "path": "/spec", "value": json!(wanted)["spec"]},
        ]);
        let replace = Patch::Json::<()>(serde_json::from_value(replace).map_err(kube::Error::SerdeError)?);
        let mut replaced = api.patch(&name, &PatchParams::apply(UNDO), &replace).await?;

        replaced.managed_fields_mut().retain(|entry| entry.manager.as_deref() != Some(UNDO));
        let disown = json!({"metadata": {"uid": live.uid, "managedFields": replaced.managed_fields()}});
        api.patch(&name, &PatchParams::apply(UNDO), &Patch::Merge(disown)).await?;

        let message = format!("undid an edit of {} {name}; make such changes in the RunnerPool", K::kind(&()));
        events::publish(self.context, self.pool, &Notice::Warning(Problem::new(Reason::DriftCorrected, message))).await;
        Ok(replaced.meta().clone())
    }
}

/// For writes that carry the user's template, which the API server may be the first to fault.
fn if_refused(error: kube::Error, halt: impl FnOnce(Problem) -> Halt) -> Halt {
    match &error {
        kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422) => halt(trouble::refused(&status.message)),
        _ => error.into(),
    }
}
