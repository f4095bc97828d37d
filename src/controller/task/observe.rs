//! Builds the snapshot that a task's plan needs.

use std::sync::Arc;

use k8s_openapi::{
    api::{
        batch::v1::{CronJob, Job},
        core::v1::{Pod, Secret},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    ResourceExt,
    api::{ListParams, PostParams},
};
use paddock_api::{
    Explanation, Reason, controller_of,
    names::{self, label},
    policy::{PolicyInForce, evaluate_task},
    review::FieldError,
    task::{self, RunnerTask},
    time::from_kubernetes,
};
use paddock_core::{
    pod::problems,
    render::Installation,
    task::{
        credential::{self, Origin},
        render::{self, RenderedRun},
        run::Run,
        snapshot::{Schedule, Snapshot},
        status,
    },
};
use paddock_runtime::{Error, Live};

use super::{
    clusters::{Clusters, TargetCluster},
    secrets::RunSecrets,
};
use crate::state::Cache;

pub struct TaskObserver {
    pub cache: Arc<Cache>,
    pub clusters: Clusters,
    pub secrets: RunSecrets,
    pub policy: Live<PolicyInForce>,
    pub installation: Live<Installation>,
}

impl TaskObserver {
    /// The cluster is `None` until a remote task's namespace is in its status, and no action may be applied until then.
    pub async fn snapshot(&self, task: &RunnerTask) -> Result<(Option<TargetCluster>, Snapshot), Error> {
        let policy = self.policy.load_full();
        let reason = if policy.policy.is_some() { Reason::PolicyDenied } else { Reason::PolicyUnavailable };
        let allowed = evaluate_task(task, &policy).map_err(|fault| Explanation::new(reason, fault.to_string()));
        let Some(cluster) = self.clusters.of(task).await? else {
            let remote_namespace = allowed?.map(|cluster| cluster.namespace.clone().unwrap_or(task.key().namespace));
            return Ok((None, Snapshot { remote_namespace, ..Snapshot::default() }));
        };
        let mut snapshot = children(task, &cluster).await.map_err(|error| cluster.explain(error))?;
        snapshot.work = match allowed {
            Ok(_) => self.work(task, &snapshot, &cluster).await.map_err(|error| error.condition()),
            Err(problem) => Err(problem),
        };
        Ok((Some(cluster), snapshot))
    }

    async fn work(
        &self,
        task: &RunnerTask,
        snapshot: &Snapshot,
        cluster: &TargetCluster,
    ) -> Result<RenderedRun, Error> {
        let no_pool = |name| {
            Error::new(Reason::PoolNotFound, format!("there is no pool {name}; create it, or correct spec.pool"))
        };
        let pool = task.pool_key().map(|key| self.cache.pool(&key).ok_or_else(|| no_pool(key))).transpose()?;
        let errors = task::review(task, pool.as_ref().map(|pool| &pool.spec)).errors;
        if !errors.is_empty() {
            return Err(Error::new(Reason::InvalidSpec, FieldError::join(&errors)));
        }
        if let Some((kind, name)) = &snapshot.name_conflict {
            let message = format!(
                "{kind} {name} already exists and does not belong to this task; delete it, or give the task another name"
            );
            return Err(Error::new(Reason::NameConflict, message));
        }
        // Whether the pool's App can read the source depends on the GitHub URL in the pool's status.
        if pool.as_ref().is_some_and(|pool| pool.status.as_ref().is_none_or(|status| status.observed_generation == 0)) {
            return Err(Error::new(Reason::Starting, "its pool is new, and has not been looked at yet"));
        }
        if let Some(origin @ Origin::Secret(_)) = credential::origin(task, pool.as_deref()) {
            self.secrets.git_credential(task, &origin).await?;
        }
        let mut work = render::work(task, pool.as_deref(), &self.installation.load());
        if task.spec.cluster.is_none() && self.cache.fleet.has_runner_quota(&task.key().namespace) {
            work.wait_for_quota();
        }
        let stored = task.status.clone().unwrap_or_default();
        let is_known_good =
            Some(stored.observed_generation) == task.metadata.generation && status::is_accepted(&stored);
        if !is_known_good && (task.spec.schedule.is_some() || stored.one_off_uid.is_none()) {
            dry_run(task, &work, cluster).await?;
        }
        Ok(work)
    }
}

pub async fn children(task: &RunnerTask, cluster: &TargetCluster) -> kube::Result<Snapshot> {
    let (name, mut name_conflict) = (task.name_any(), None);
    let mut is_ours = |kind, object: &ObjectMeta, is_needed: bool| {
        let ours = has_label(object, label::TASK_UID, task.id()) || is_restored(object, task);
        name_conflict =
            name_conflict.take().or((!ours && is_needed).then(|| (kind, object.name.clone().unwrap_or_default())));
        ours
    };
    let labelled = ListParams::default().labels(&format!("{}={}", label::TASK_UID, task.id()));
    // Jobs are listed before pods, so that a finished Job comes with its pods' final status.
    let jobs = cluster.api::<Job>().list(&labelled).await?.items;
    let pods = cluster.api::<Pod>().list(&labelled).await?.items;
    let is_scheduled = task.spec.schedule.is_some();
    let mut restored_job = None;
    if !is_scheduled && task.status.as_ref().is_none_or(|status| status.one_off_uid.is_none()) {
        let namesake = cluster.api::<Job>().get_opt(&name).await?.filter(|job| is_ours("Job", &job.metadata, true));
        restored_job = namesake.filter(|job| is_restored(&job.metadata, task)).map(|job| Run::of(&job, &[]));
    }
    let cron =
        cluster.api::<CronJob>().get_opt(&name).await?.filter(|cron| is_ours("CronJob", &cron.metadata, is_scheduled));
    let mut secrets = Vec::new();
    for name in [names::run_secret(&name), names::task_pull_secret(&name)] {
        let secret = cluster.api::<Secret>().get_metadata_opt(&name).await?;
        secrets.extend(secret.map(|secret| secret.metadata).filter(|secret| is_ours("Secret", secret, true)));
    }
    let schedule = cron.map(|cron| Schedule {
        suspended: serde_json::json!(cron.spec)["suspend"] == true,
        last_time: cron.status.and_then(|status| status.last_schedule_time).as_ref().map(from_kubernetes),
        metadata: cron.metadata,
    });
    let runs =
        jobs.iter().filter(|job| job.metadata.deletion_timestamp.is_none()).map(|job| Run::of(job, &pods)).collect();
    Ok(Snapshot { runs, schedule, secrets, name_conflict, restored_job, ..Snapshot::default() })
}

fn has_label(object: &ObjectMeta, key: &str, value: &str) -> bool {
    object.labels.as_ref().and_then(|all| all.get(key)).is_some_and(|it| it == value)
}

/// Whether `object` was restored from a backup together with the task, which then had another UID. In another
/// cluster no object has an owner, so such an object could be that of a task that is still at work.
fn is_restored(object: &ObjectMeta, task: &RunnerTask) -> bool {
    task.spec.cluster.is_none()
        && controller_of(object).is_none()
        && has_label(object, label::TASK, &task.name_any())
        && has_label(object, label::TASK_NAMESPACE, &task.key().namespace)
        && !has_label(object, label::TASK_UID, task.id())
}

/// Dry-runs the pod, because a Job retries refused pods for ever. The name is fixed to keep the error text stable.
async fn dry_run(task: &RunnerTask, work: &RenderedRun, cluster: &TargetCluster) -> Result<(), Error> {
    let template = work.job.template.clone();
    let metadata =
        ObjectMeta { name: Some(format!("{}-dry-run", task.name_any())), ..template.metadata.unwrap_or_default() };
    let params = PostParams { dry_run: true, ..PostParams::default() };
    match cluster.api().create(&params, &Pod { metadata, spec: template.spec, status: None }).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 404 | 422) => {
            // A full ResourceQuota does not fail a scheduled task, because it may have room by the next run.
            let is_transient = task.spec.schedule.is_some() && status.message.contains("exceeded quota");
            if is_transient { Ok(()) } else { Err(problems::refused(&status.message).into()) }
        }
        outcome => outcome.map(drop).map_err(|error| cluster.explain(error)),
    }
}
