//! Makes a plan's writes. Each names its object by UID, and feeds its answer back into the cache.

use std::collections::BTreeMap;

use chrono::Utc;
use futures::{StreamExt, stream};
use k8s_openapi::{
    api::{
        apps::v1::{Deployment, ReplicaSet},
        core::v1::Pod,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, PropagationPolicy},
};
use serde_json::json;

use super::{
    Owner, RunnerPod, budget,
    deployment::{self, ReplicaSetRef},
    deregister, notices,
    observe::Snapshot,
    plan::{Action, Held, Subject},
    pod_writes::PodWriter,
    render::Template,
    trouble,
};
use crate::{
    api::{
        JobRecords, Problem, Reason, Revision, RunnerPool, RunnerPoolStatus,
        names::{self, annotation, label},
        time::rfc3339,
    },
    demand, notify,
    protocol::State,
    runtime::{
        Context, Indexed,
        events::{self, Notice, Published},
        lean::Lean,
        write::{self, Namespaced},
    },
    token,
};

/// Half of the calls that the reconcilers may have under way, so that one pool leaves room for others.
const SUBJECTS_AT_ONCE: usize = 8;

/// Why the writes about one subject stopped.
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

/// Returns how it went for each subject.
pub async fn actions(actions: Vec<Action>, snapshot: &Snapshot, context: &Context) -> Vec<(Subject, Result<(), Halt>)> {
    let pool = &*snapshot.pool;
    let writer = &Writer { pool, pods: PodWriter::new(&pool.key(), context), snapshot, context };
    let (mut order, mut grouped) = (Vec::new(), BTreeMap::<Subject, Vec<Action>>::new());
    for action in actions {
        let subject = action.subject();
        order.extend((!grouped.contains_key(&subject)).then(|| subject.clone()));
        grouped.entry(subject).or_default().push(action);
    }
    let last = grouped.remove_entry(&Subject::Pool);
    let first: Vec<_> =
        order.iter().filter_map(|it| grouped.remove_entry(it)).map(|it| writer.perform_all(it)).collect();
    let mut outcomes: Vec<_> = stream::iter(first).buffer_unordered(SUBJECTS_AT_ONCE).collect().await;
    if let Some(last) = last {
        outcomes.push(writer.perform_all(last).await);
    }
    outcomes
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

fn api<K: Namespaced>(pool: &RunnerPool, context: &Context) -> Api<K> {
    Api::namespaced(context.client.clone(), &pool.key().namespace)
}

struct Writer<'a> {
    pool: &'a RunnerPool,
    pods: PodWriter<'a>,
    snapshot: &'a Snapshot,
    context: &'a Context,
}

impl Writer<'_> {
    async fn perform_all(&self, (subject, actions): (Subject, Vec<Action>)) -> (Subject, Result<(), Halt>) {
        for action in &actions {
            if let Err(halt) = self.perform(action).await {
                return (subject, Err(halt));
            }
        }
        (subject, Ok(()))
    }

    async fn perform(&self, action: &Action) -> Result<(), Halt> {
        let &Self { pool, context, .. } = self;
        match action {
            Action::AddFinalizer => write::finalizer(&self.api(), pool, names::FINALIZER, true).await?,
            Action::RemoveFinalizer => write::finalizer(&self.api(), pool, names::FINALIZER, false).await?,
            Action::RecordJob(pod) => self.record_job(pod).await?,
            Action::Release(pod) => self.pods.release(pod).await?,
            Action::Discard(pod) => self.pods.discard(pod).await?,
            Action::Cancel(pod) => self.pods.cancel(pod).await?,
            Action::Retire(pod) => self.pods.retire(pod).await?,
            Action::Drain(pod) => self.pods.drain(pod).await?,
            Action::Detach(pod) => self.detach(pod).await?,
            Action::Hold(held) => self.hold(held).await?,
            Action::ForgetJobs(ids) => demand::forget(pool, ids, context).await?,
            Action::ApplyBudget => self.apply_budget().await?,
            Action::DeleteBudget => self.delete_budget().await?,
            Action::ApplyDeployment { template, replicas, nudge } => self
                .apply_deployment(template, *replicas, *nudge)
                .await
                .map_err(|error| if_refused(error, Halt::Failed))?,
            Action::PauseDeployment => self.pause_deployment().await?,
            Action::DeleteReplicaSet(set) => self.delete_replica_set(set).await?,
            Action::DeleteDeployment => self.delete_deployment().await?,
            Action::CreatePod(template) => {
                self.create_pod(template, None).await.map_err(|error| if_refused(error, Halt::Failed))?
            }
            Action::CreateTrial { name, template } => {
                let refused = |problem| Halt::TrialRefused(template.revision.clone(), problem);
                self.create_pod(template, Some(name)).await.map_err(|error| if_refused(error, refused))?
            }
            Action::ConfirmPodsGone => self.confirm_pods_gone().await?,
            Action::Deregister { last_try } => {
                deregister::run(self.snapshot, *last_try, context).await.map_err(Halt::Failed)?
            }
            Action::DeleteTokenSecret => token::delete_secret(pool, context).await?,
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
        let labels = json!({label::STATE: State::Held.as_str()});
        self.pods.patch(pod, json!({"labels": labels, "annotations": annotations})).await?;
        if pod.held_until.is_none() {
            events::publish(self.context, self.pool, &notices::of_hold(self.pool, pod, *until)).await;
        }
        Ok(())
    }

    async fn detach(&self, pod: &RunnerPod) -> kube::Result<()> {
        let mut labels = json!({label::TEMPLATE_HASH: null});
        if !pod.is_warm() {
            labels[label::WARM] = json!(null);
        }
        let mut metadata = json!({"labels": labels});
        if pod.owner != Owner::Pool {
            metadata["ownerReferences"] = json!([self.pool.owner_reference()]);
        }
        self.pods.patch(pod, metadata).await
    }

    async fn create_pod(&self, template: &Template, trial_name: Option<&String>) -> kube::Result<()> {
        let (prefix, template) = (format!("{}-{}-", self.pool.name_any(), template.revision), template.pod());
        let metadata = ObjectMeta {
            name: trial_name.cloned(),
            generate_name: trial_name.is_none().then_some(prefix),
            owner_references: Some(vec![self.pool.owner_reference()]),
            ..template.metadata.unwrap_or_default()
        };
        let mut pod = Pod { metadata, spec: template.spec, status: None };
        if trial_name.is_some() {
            pod.labels_mut().remove(label::WARM);
        }
        self.context.pods.add_created(&self.api().create(&PostParams::default(), &pod).await?);
        Ok(())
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

    async fn apply_deployment(&self, template: &Template, replicas: u32, nudge: i64) -> kube::Result<()> {
        let live = self.snapshot.deployment.ours();
        let render = |after| deployment::render(self.pool, template, replicas, nudge, after);
        let wanted = match live {
            Some(live) if live.edited => {
                render(self.undo_edits(&render(0), &live.metadata).await?.generation.unwrap_or_default())
            }
            // Made over a later version, the same write could shrink the ReplicaSet.
            Some(live) => {
                let mut wanted = render(live.metadata.generation.unwrap_or_default());
                wanted.metadata.resource_version.clone_from(&live.metadata.resource_version);
                wanted
            }
            None => render(0),
        };
        let uid = live.and_then(|live| live.metadata.uid.as_deref());
        self.context.deployments.refresh(&write::apply(&self.api(), wanted, uid).await?);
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

    async fn pause_deployment(&self) -> kube::Result<()> {
        let Some(live) = self.snapshot.deployment.ours() else { return Ok(()) };
        let mut metadata = json!({"uid": live.metadata.uid, "resourceVersion": live.metadata.resource_version});
        // An edit by somebody else must still show as one when the Deployment resumes.
        if let Some(generation) = live.metadata.generation.filter(|_| !live.edited) {
            metadata["annotations"] = json!({annotation::GENERATION: (generation + 1).to_string()});
        }
        let patch = Patch::Merge(json!({"metadata": metadata, "spec": {"paused": true}}));
        self.context.deployments.refresh(&self.api().patch(&self.pool.name_any(), &write::as_paddock(), &patch).await?);
        Ok(())
    }

    async fn delete_replica_set(&self, set: &ReplicaSetRef) -> kube::Result<()> {
        let params =
            DeleteParams { propagation_policy: Some(PropagationPolicy::Orphan), ..write::only(&set.uid, None) };
        write::delete_with(&self.api::<ReplicaSet>(), &set.name, params).await.map(drop)
    }

    async fn delete_deployment(&self) -> kube::Result<()> {
        let Some(live) = self.snapshot.deployment.ours() else { return Ok(()) };
        write::delete(&self.api::<Deployment>(), &live.metadata).await
    }

    async fn confirm_pods_gone(&self) -> Result<(), Halt> {
        let labelled = ListParams::default().labels(&format!("{}={}", label::POOL, self.pool.name_any()));
        let pods = Api::<Lean<Pod>>::namespaced(self.context.client.clone(), &self.pool.key().namespace);
        let awaited = |pod: RunnerPod| pod.belongs_to(self.pool) && pod.is_awaited(Utc::now());
        let live = pods.list(&labelled).await?.into_iter().filter_map(Lean::read);
        if live.map(|pod| RunnerPod::digest(&pod)).any(awaited) { Err(Halt::Overtaken) } else { Ok(()) }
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
            {"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version},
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
