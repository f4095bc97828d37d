//! Makes a task's writes. Each names its object by UID, so none can land on someone else's.

use k8s_openapi::{
    api::{
        batch::v1::{CronJob, Job},
        core::v1::{Pod, Secret},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    ResourceExt,
    api::{DeleteParams, Patch, PostParams, PropagationPolicy},
};
use paddock_api::{names::annotation, task::RunnerTask};
use paddock_core::{
    pod::problems,
    task::{plan::Action, render, run::Run},
};
use paddock_runtime::{
    Error,
    write::{self, Namespaced},
};
use serde_json::{Value, json};

use super::{clusters::TargetCluster, secrets::RunSecrets};

pub async fn actions(
    actions: &[Action<'_>],
    task: &RunnerTask,
    cluster: &TargetCluster,
    secrets: &RunSecrets,
) -> Result<(), Error> {
    for action in actions {
        let outcome = match action {
            Action::CreateSuspendedJob(work) => {
                cluster.api().create(&PostParams::default(), &render::suspended_job(task, work)).await.map(drop)
            }
            Action::Start(run) => patch_job(cluster, run, json!({"spec": {"suspend": false}})).await,
            Action::StopSteps(Run { last: Some(pod), .. }) => {
                patch::<Pod>(cluster, &pod.name, &pod.uid, json!({"spec": {"activeDeadlineSeconds": 1}})).await
            }
            Action::StopSteps(_) => Ok(()),
            Action::Abandon(run, problem) => {
                let why = json!({"annotations": {annotation::ABANDONED: json!(problem).to_string()}});
                patch_job(cluster, run, json!({"metadata": why, "spec": {"activeDeadlineSeconds": 1}})).await
            }
            Action::Expire(run) => {
                let seconds =
                    task.spec.ttl_after_finished().map(|ttl| i32::try_from(ttl.as_secs()).unwrap_or(i32::MAX));
                patch_job(cluster, run, json!({"spec": {"ttlSecondsAfterFinished": seconds}})).await
            }
            Action::Delete(run) => {
                // By default a Job's pods would be orphaned, and would keep running.
                let params = DeleteParams {
                    propagation_policy: Some(PropagationPolicy::Background),
                    ..write::only(&run.uid, None)
                };
                write::delete_with(&cluster.api::<Job>(), &run.name, params).await.map(drop)
            }
            Action::ApplySchedule(work, live) => {
                write::apply(&cluster.api(), render::cron_job(task, work), live.and_then(|it| it.uid.as_deref()))
                    .await
                    .map(drop)
            }
            Action::SuspendSchedule(live) => {
                patch::<CronJob>(
                    cluster,
                    &task.name_any(),
                    live.uid.as_deref().unwrap_or_default(),
                    json!({"spec": {"suspend": true}}),
                )
                .await
            }
            Action::DeleteSchedule(live) => write::delete(&cluster.api::<CronJob>(), live).await,
            Action::FillSecrets(run, live) => store(secrets.for_run(task, run).await?, live, cluster).await,
            Action::DeleteSecret(live) => write::delete(&cluster.api::<Secret>(), live).await,
        };
        outcome.map_err(|error| match error {
            kube::Error::Api(status) if matches!(status.code, 400 | 422) => problems::refused(&status.message).into(),
            other => cluster.explain(other),
        })?;
    }
    Ok(())
}

async fn patch_job(cluster: &TargetCluster, run: &Run, change: Value) -> kube::Result<()> {
    patch::<Job>(cluster, &run.name, &run.uid, change).await
}

async fn patch<K>(cluster: &TargetCluster, name: &str, uid: &str, mut change: Value) -> kube::Result<()>
where
    K: Namespaced,
{
    change["metadata"]["uid"] = uid.into();
    match cluster.api::<K>().patch(name, &write::as_paddock(), &Patch::Merge(change)).await {
        // The object was deleted or replaced, and that event triggers the next reconcile.
        Err(error) if write::is_conflict(&error) => Ok(()),
        outcome => outcome.map(drop),
    }
}

async fn store(secrets: Vec<Secret>, live: &[ObjectMeta], cluster: &TargetCluster) -> kube::Result<()> {
    for secret in secrets {
        let uid = live.iter().find(|live| live.name == secret.metadata.name).and_then(|live| live.uid.as_deref());
        write::apply(&cluster.api(), secret, uid).await?;
    }
    Ok(())
}
