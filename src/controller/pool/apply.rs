//! Makes a plan's writes. Each names its object by UID, and puts its response into the cache.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, future::join_all, stream};
use k8s_openapi::{
    api::{
        apps::v1::{Deployment, ReplicaSet},
        core::v1::Pod,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, PropagationPolicy},
};
use paddock_api::{
    Explanation, Reason, RunnerPool, RunnerPoolStatus,
    names::{self, annotation, label},
    time::rfc3339,
};
use paddock_core::{
    deferred_deletion,
    job::FinishedJob,
    notice::Notice,
    pod::{Owner, RunnerPod, problems},
    pool::{
        Snapshot,
        deployment::{self, PoolDeployment, ReplicaSetRef},
        notices,
        plan::{Action, Held, Subject},
    },
    render::Template,
};
use paddock_protocol::State;
use paddock_providers::{Providers, Purpose};
use paddock_runtime::{
    Clock, Error, Events, Retry,
    trimmed::Trimmed,
    write::{self, Namespaced},
};
use serde_json::json;

use super::deregister;
use crate::{
    demand::DemandSources,
    history,
    jobs::Recorder,
    pod_writer::PodWriter,
    state::{Cache, Pool},
};

/// With these two, one pool gets three quarters of the client's concurrent calls at most, and leaves room for other pools.
const SUBJECTS_AT_ONCE: usize = 8;
const CREATED_TOGETHER: usize = 4;

pub struct PoolWriter {
    pub client: Client,
    pub cache: Arc<Cache>,
    pub pods: PodWriter,
    pub demand: Arc<DemandSources>,
    pub providers: Providers,
    pub recorder: Recorder,
    pub events: Events,
    pub clock: Clock,
}

impl PoolWriter {
    /// Performs the actions, and returns the outcome for each subject.
    pub async fn apply(
        &self,
        actions: Vec<Action>,
        pool: &Pool,
        snapshot: &Snapshot,
    ) -> Vec<(Subject, Result<(), Error>)> {
        let pass = &Pass { with: self, pool, snapshot };
        let (mut order, mut grouped) = (Vec::new(), BTreeMap::<Subject, Vec<Action>>::new());
        for action in actions {
            let subject = action.subject();
            order.extend((!grouped.contains_key(&subject)).then(|| subject.clone()));
            grouped.entry(subject).or_default().push(action);
        }
        let last = grouped.remove_entry(&Subject::Pool);
        let first: Vec<_> =
            order.iter().filter_map(|it| grouped.remove_entry(it)).map(|it| pass.perform_all(it)).collect();
        let mut outcomes: Vec<_> = stream::iter(first).buffer_unordered(SUBJECTS_AT_ONCE).collect().await;
        if let Some(last) = last {
            outcomes.push(pass.perform_all(last).await);
        }
        outcomes
    }

    /// Stores `status` if it differs, and then publishes Events for what has changed.
    pub async fn store_status(&self, pool: &RunnerPool, status: &RunnerPoolStatus) -> kube::Result<()> {
        if pool.status.as_ref() != Some(status) {
            let pools = Api::namespaced(self.client.clone(), &pool.key().namespace);
            self.cache.refresh_pool(write::status(&pools, pool, status).await?);
            for notice in notices::of_status(pool.stored_status(), status) {
                self.events.publish(pool, &notice).await;
            }
        }
        Ok(())
    }
}

/// The writes of one reconcile of one pool.
struct Pass<'a> {
    with: &'a PoolWriter,
    pool: &'a Pool,
    snapshot: &'a Snapshot,
}

impl Pass<'_> {
    async fn perform_all(&self, (subject, actions): (Subject, Vec<Action>)) -> (Subject, Result<(), Error>) {
        // New pods do not depend on each other. The first still goes alone, so that a refusal costs one call.
        let together = if subject == Subject::NewPods { CREATED_TOGETHER } else { 1 };
        let (first, rest) = actions.split_at(actions.len().min(1));
        for batch in [first].into_iter().chain(rest.chunks(together)) {
            let outcomes = join_all(batch.iter().map(|action| self.perform(action))).await;
            if let Some(error) = outcomes.into_iter().find_map(Result::err) {
                return (subject, Err(error));
            }
        }
        (subject, Ok(()))
    }

    async fn perform(&self, action: &Action) -> Result<(), Error> {
        let (pool, pods) = (self.pool, &self.with.pods);
        match action {
            Action::AddFinalizer => write::finalizer(&self.api(), &**pool, names::FINALIZER, true).await?,
            Action::RemoveFinalizer => write::finalizer(&self.api(), &**pool, names::FINALIZER, false).await?,
            Action::RecordJob(pod) => self.record_job(pod).await?,
            Action::Release(pod) => pods.release(pod).await?,
            Action::Discard(pod) => pods.discard(pod).await?,
            Action::Cancel(pod) => pods.cancel(pod).await?,
            Action::Retire(pod) => pods.retire(pod).await?,
            Action::Fail(pod, fault) => pods.fail(pod, fault).await?,
            Action::Drain(pod) => pods.drain(pod).await?,
            Action::Interrupt(pod) => pods.interrupt(pod, deferred_deletion::last_grace(pool)).await?,
            Action::Detach(pod) => self.detach(pod).await?,
            Action::Hold(held) => self.hold(held).await?,
            Action::ForgetJobs(ids) => self.with.demand.forget(pool, ids, self.with.clock.now()).await?,
            Action::ApplyDeployment { template, replicas, retry_stamp } => {
                self.apply_deployment(template, *replicas, *retry_stamp).await.map_err(as_template_error)?
            }
            Action::PauseDeployment => self.pause_deployment().await?,
            Action::DeleteReplicaSet(set) => self.delete_replica_set(set).await?,
            Action::DeleteDeployment => self.delete_deployment().await?,
            Action::CreatePod(template) => self.create_pod(template, None).await.map_err(as_template_error)?,
            Action::CreateTrial { name, template } => {
                self.create_pod(template, Some(name)).await.map_err(as_template_error)?
            }
            Action::ConfirmPodsGone => self.confirm_pods_gone().await?,
            Action::Deregister { last_try } => self.deregister(*last_try).await?,
        }
        Ok(())
    }

    fn api<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.with.client.clone(), &self.pool.key().namespace)
    }

    async fn publish(&self, notice: Notice) {
        self.with.events.publish(&**self.pool, &notice).await;
    }

    async fn record_job(&self, pod: &RunnerPod) -> Result<(), Error> {
        let Some(job) = FinishedJob::of(self.pool, pod, self.snapshot.signals.ramp_window, self.with.clock.now())
        else {
            return Ok(());
        };
        let mark = async {
            if self.snapshot.pods.iter().any(|live| live.uid == pod.uid) {
                self.with.pods.mark_recorded(pod).await?;
            }
            self.pool.state.deleted_pods.lock().mark_recorded(&pod.uid);
            Ok(true)
        };
        self.with.recorder.record(self.pool, &job, mark).await
    }

    async fn deregister(&self, last_try: bool) -> Result<(), Error> {
        let admitted = self.with.providers.admit(&self.pool.object, Purpose::CleanUp)?;
        if let Some(notice) = deregister::run(&admitted, &self.pool.provider_state(), self.snapshot, last_try).await? {
            self.publish(notice).await;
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
        self.with.pods.patch(pod, json!({"labels": labels, "annotations": annotations})).await?;
        if pod.held_until.is_none() {
            self.publish(notices::of_hold(self.pool, pod, *until)).await;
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
        self.with.pods.patch(pod, metadata).await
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
        self.with.cache.pods.add_created(&self.api().create(&PostParams::default(), &pod).await?);
        Ok(())
    }

    async fn apply_deployment(&self, template: &Template, replicas: u32, retry_stamp: i64) -> kube::Result<()> {
        let live = self.snapshot.deployment.ours();
        let render = |after| deployment::render(self.pool, template, replicas, retry_stamp, after);
        let wanted = match live {
            Some(live) if live.edited => {
                render(self.undo_edits(&render(0), live).await?.generation.unwrap_or_default())
            }
            // The write has a precondition, because on a newer Deployment it could scale the ReplicaSet down.
            Some(live) => {
                let mut wanted = render(live.metadata.generation.unwrap_or_default());
                wanted.metadata.resource_version.clone_from(&live.metadata.resource_version);
                wanted
            }
            None => render(0),
        };
        let uid = live.and_then(|live| live.metadata.uid.as_deref());
        let written = write::apply(&self.api(), wanted, uid).await?;
        self.with.cache.deployments.refresh(&written);
        self.note_drift(&PoolDeployment::of(&written), template, replicas);
        if live.and_then(|live| live.template.as_ref()).is_some_and(|earlier| earlier != template) {
            let earlier = history::settings_before(&template.revision, &self.with.client, self.pool).await;
            let change = earlier.map(|earlier| format!("; {}", earlier.changes_in(self.pool))).unwrap_or_default();
            let message = format!(
                "template {} has produced a listening runner, and now replaces the idle pods{change}",
                template.revision
            );
            self.publish(Notice::Normal(Explanation::new(Reason::TemplateProven, message))).await;
        }
        Ok(())
    }

    fn note_drift(&self, written: &PoolDeployment, template: &Template, replicas: u32) {
        let is_intact = |live: &PoolDeployment| !live.edited && self.pool.has_child_metadata(&live.metadata);
        let (drift, now) = (&mut self.pool.leader_state().drift, self.with.clock.now());
        if !is_intact(written)
            || written.paused
            || written.replicas != replicas
            || written.template.as_ref() != Some(template)
        {
            drift.note_altered_write(self.pool, now);
        } else if self.snapshot.deployment.ours().is_some_and(|before| !is_intact(before)) {
            drift.note_correction(self.pool, now);
        }
    }

    async fn pause_deployment(&self) -> kube::Result<()> {
        let Some(live) = self.snapshot.deployment.ours() else { return Ok(()) };
        let mut metadata = json!({"uid": live.metadata.uid, "resourceVersion": live.metadata.resource_version});
        // The generation is noted only if nobody else has edited the Deployment, so that an edit is still detected.
        if let Some(generation) = live.metadata.generation.filter(|_| !live.edited) {
            metadata["annotations"] = json!({annotation::GENERATION: (generation + 1).to_string()});
        }
        let patch = Patch::Merge(json!({"metadata": metadata, "spec": {"paused": true}}));
        self.with
            .cache
            .deployments
            .refresh(&self.api().patch(&self.pool.name_any(), &write::as_paddock(), &patch).await?);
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

    async fn confirm_pods_gone(&self) -> Result<(), Error> {
        let labelled = ListParams::default().labels(&format!("{}={}", label::POOL, self.pool.name_any()));
        let pods = Api::<Trimmed<Pod>>::namespaced(self.with.client.clone(), &self.pool.key().namespace);
        let awaited = |pod: RunnerPod| pod.belongs_to(self.pool) && pod.is_awaited(self.with.clock.now());
        let live = pods.list(&labelled).await?.into_iter().filter_map(Trimmed::read);
        if live.map(|pod| RunnerPod::of(&pod)).any(awaited) {
            Err(Error::not_ready("the cache has not heard of every pod").with_retry(Retry::Conflict))
        } else {
            Ok(())
        }
    }

    /// Server-side apply restores Paddock's fields, but leaves those that others have added. So this replaces
    /// the whole spec, then drops its own `managedFields` entry, so that a later apply can still remove any field.
    async fn undo_edits(&self, wanted: &Deployment, edited: &PoolDeployment) -> kube::Result<ObjectMeta> {
        const UNDO: &str = "paddock-undo";
        let live = &edited.metadata;
        let (api, name) = (self.api::<Deployment>(), wanted.name_any());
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

        let message = format!(
            "undid an edit of Deployment {name}; make such changes in the RunnerPool, or with paddock restart and paddock rollback"
        );
        // A restart is not undone, because the pool takes it over.
        if edited.restarted_at.is_none() {
            self.publish(Notice::Warning(Explanation::new(Reason::DriftCorrected, message))).await;
        }
        Ok(replaced.metadata)
    }
}

/// Reports a rejected write as a problem with the user's template, which the API server may be the first to find.
fn as_template_error(error: kube::Error) -> Error {
    match &error {
        kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422) => problems::refused(&status.message).into(),
        _ => error.into(),
    }
}
