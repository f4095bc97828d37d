//! Carries out the steps for one of ARC's scale sets.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams},
};
use paddock_api::{ExistingScaleSet, RunnerPool};
use paddock_protocol::text::one_line;
use paddock_providers::Purpose;
use paddock_runtime::write;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    step::{self, Goal, Observed, Step},
    text,
};
use crate::cli::{
    cluster::Cluster,
    findings::Finding,
    import::{arc::set_aside, live},
    outcome::say,
    providers, syncing,
};

const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

pub fn resource(kind: &str) -> ApiResource {
    live::resource("actions.github.com", kind)
}

/// The name for the copy of a credential that ARC's chart would delete.
pub fn saved_credential(pool: &str) -> String {
    format!("{pool}-github-credentials")
}

pub struct Migration<'a> {
    pub cluster: &'a Cluster,
    pub goal: Goal,
    /// The AutoscalingRunnerSet's name.
    pub name: String,
    /// The pool to create, if there is none.
    pub new_pool: Option<RunnerPool>,
}

impl Migration<'_> {
    fn sets(&self) -> Api<DynamicObject> {
        live::api(self.cluster, Some(&self.cluster.namespace), &resource("AutoscalingRunnerSet"))
    }

    fn pools(&self) -> Api<RunnerPool> {
        self.cluster.api(&self.cluster.namespace)
    }

    pub async fn observe(&self) -> anyhow::Result<Observed> {
        let arc = json!(self.sets().get(&self.name).await?);
        let is_for_it = |pool: &RunnerPool| {
            pool.spec.capabilities().has_scale_set
                && pool.scale_set_name().eq_ignore_ascii_case(&set_aside::scale_set_name(&arc))
        };
        let pool = self.pools().list(&Default::default()).await?.into_iter().find(is_for_it);
        let arc_listens = self.goal == Goal::Arc && self.arc_listens(&arc).await?;
        Ok(Observed { arc, arc_listens, pool })
    }

    /// The listeners are in the namespace of ARC's controller. A user who cannot see them has only the id to go by.
    async fn arc_listens(&self, arc: &Value) -> anyhow::Result<bool> {
        let Some(id) = set_aside::scale_set_id(arc) else { return Ok(false) };
        let listeners = match live::list(self.cluster, None, &resource("AutoscalingListener")).await {
            Err(kube::Error::Api(status)) if status.is_forbidden() => return Ok(true),
            listeners => listeners?,
        };
        let is_for_it = |it: &&Value| {
            it["spec"]["runnerScaleSetId"] == id
                && it["spec"]["autoscalingRunnerSetNamespace"] == *self.cluster.namespace
        };
        for listener in listeners.iter().filter(is_for_it) {
            let [name, namespace] =
                ["name", "namespace"].map(|key| listener["metadata"][key].as_str().unwrap_or_default());
            let pod = self
                .cluster
                .api::<Pod>(namespace)
                .get_opt(name)
                .await?
                .filter(|pod| pod.metadata.deletion_timestamp.is_none());
            if pod.and_then(|pod| pod.status?.phase).is_some_and(|phase| phase == "Running") {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes steps until the goal is reached, a person must act, or `timeout` has passed.
    pub async fn run(&self, timeout: Duration) -> anyhow::Result<Finding> {
        let (mut last, deadline) = (Step::Done, Instant::now() + timeout);
        loop {
            let observed = self.observe().await?;
            let step = step::next(self.goal, &observed);
            if Instant::now() > deadline && (matches!(step, Step::Wait(_)) || step == last) && step != Step::Done {
                return self.give_up(&observed, &step).await;
            }
            match self.take(&step, &observed).await {
                Ok(Some(end)) => return Ok(end),
                // The object has changed since it was read, so the next look decides again.
                Err(error) if error.downcast_ref().is_some_and(write::is_conflict) && step != Step::CreatePool => {}
                outcome => drop(outcome?),
            }
            if let Some(Step::Wait(why)) = Some(&step).filter(|step| **step != last) {
                say!("       {}: waiting, because {}", self.name, one_line(why, 600));
            }
            if matches!(step, Step::Wait(_)) || step == last {
                sleep(BETWEEN_LOOKS).await;
            }
            last = step;
        }
    }

    /// Returns how the migration ends, if it ends here.
    async fn take(&self, step: &Step, Observed { arc, pool, .. }: &Observed) -> anyhow::Result<Option<Finding>> {
        match (step, pool) {
            (Step::Wait(_), _) => {}
            (Step::Refuse(why), _) => return Ok(Some(Finding::Fault(format!("{}: {why}", self.name)))),
            (_, None) => return self.create_pool(arc).await,
            (Step::SetArcAside, _) => {
                self.edit_arc(arc, set_aside::patch(arc), "is moving to its spare scale set").await?
            }
            (Step::RestoreArc, _) => self.edit_arc(arc, set_aside::undoing_patch(arc), "is moving back").await?,
            (Step::EditPool(fields), Some(pool)) => return self.edit_pool(pool, fields).await,
            (Step::SaveCredential, Some(pool)) => {
                let copy = saved_credential(&pool.name_any());
                self.copy_secret(pool.spec.credential_secret_name(), &copy).await?;
                return self.edit_pool(pool, &json!({"credentialSecretName": copy})).await;
            }
            (Step::Done | Step::CreatePool, Some(pool)) => {
                if self.goal == Goal::Arc {
                    self.delete_spare_set(pool, arc).await;
                }
                return Ok(Some(Finding::Fine(text::done(self.goal, arc, &pool.key().to_string()))));
            }
        }
        Ok(None)
    }

    async fn create_pool(&self, arc: &Value) -> anyhow::Result<Option<Finding>> {
        let pool = self
            .new_pool
            .as_ref()
            .with_context(|| format!("the pool for {} has been deleted; run this again", self.name))?;
        if pool.spec.credential_secret_name() == saved_credential(&pool.name_any()) {
            let theirs = arc["spec"]["githubConfigSecret"].as_str().unwrap_or_default();
            self.copy_secret(theirs, pool.spec.credential_secret_name()).await?;
        }
        if text::gitops_tool(arc).is_some() {
            return Ok(Some(Finding::Fault(format!("{}: the migration waits for commit 1", self.name))));
        }
        self.pools().create(&PostParams::default(), pool).await?;
        say!("       {}: pool {} is created", self.name, pool.key());
        Ok(None)
    }

    async fn edit_pool(&self, pool: &RunnerPool, fields: &Value) -> anyhow::Result<Option<Finding>> {
        let written = serde_saphyr::to_string(fields)?;
        let (written, key) = (written.trim_end(), pool.key());
        if let Some(tool) = syncing::tool(pool) {
            let cure = format!("{tool} manages pool {key}; commit `{written}` to its spec, and run this again");
            return Ok(Some(Finding::Fault(format!("{}: {cure}", self.name))));
        }
        self.pools().patch(&key.name, &PatchParams::default(), &Patch::Merge(json!({"spec": fields}))).await?;
        say!("       {}: pool {key} now has {written}", self.name);
        Ok(None)
    }

    async fn edit_arc(&self, arc: &Value, mut patch: Value, what: &str) -> anyhow::Result<()> {
        // The patch records what it replaces, so it applies only to the version that it was made from.
        patch["metadata"]["resourceVersion"] = arc["metadata"]["resourceVersion"].clone();
        self.sets().patch(&self.name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        say!("       {}: ARC {what}", self.name);
        Ok(())
    }

    async fn copy_secret(&self, from: &str, to: &str) -> anyhow::Result<()> {
        let secrets = self.cluster.api::<Secret>(&self.cluster.namespace);
        if secrets.get_opt(to).await?.is_none() {
            let metadata = ObjectMeta { name: Some(to.into()), ..ObjectMeta::default() };
            secrets
                .create(
                    &PostParams::default(),
                    &Secret { metadata, data: secrets.get(from).await?.data, ..Secret::default() },
                )
                .await?;
            say!("       {}: Secret {to} is a copy of {from}, which goes with ARC's chart", self.name);
        }
        Ok(())
    }

    async fn delete_spare_set(&self, pool: &RunnerPool, arc: &Value) {
        let mut namesake = pool.clone();
        namesake.spec.scale_set_name = Some(set_aside::spare_name(arc));
        let delete = async {
            let admitted = providers::connect(self.cluster).await?.admit(&Arc::new(namesake), Purpose::CleanUp)?;
            anyhow::Ok(admitted.provider(pool.spec.provider()).delete_namesake().await?)
        };
        if let Err(error) = delete.await {
            let spare = set_aside::spare_name(arc);
            say!(
                "{}",
                Finding::Note(format!(
                    "the empty scale set {spare} remains, until you run this again or GitHub drops it: {error}"
                ))
            );
        }
    }

    /// If ARC does not come back, the pool takes the set again, so that somebody listens for its jobs.
    async fn give_up(&self, observed: &Observed, step: &Step) -> anyhow::Result<Finding> {
        let why = if let Step::Wait(why) = step { why } else { "something keeps undoing its changes" };
        let mut state = "Jobs are served as they were; mend that, and run this again";
        if let Some(pool) = observed.pool.as_ref().filter(|pool| self.goal == Goal::Arc && !pool.spec.suspend) {
            let waits_for_a_commit =
                self.edit_pool(pool, &json!({"existingScaleSet": ExistingScaleSet::Adopt})).await?;
            waits_for_a_commit.inspect(|finding| say!("{finding}"));
            state = "The pool takes the set again unless ARC does; mend ARC, and run this again";
        }
        Ok(Finding::Fault(format!("{}: the time is up, and {why}. {state}", self.name)))
    }
}
