//! Makes a task's writes. Each names its object by UID, so none can land on someone else's.

use std::{collections::BTreeMap, time::Duration};

use chrono::Utc;
use k8s_openapi::{
    ByteString,
    api::{
        batch::v1::{CronJob, Job},
        core::v1::{Pod, Secret},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PostParams, PropagationPolicy},
};
use serde_json::{Value, json};

use super::{credential, plan::Action, render, run::Run, site::Site, status};
use crate::{
    api::{
        Problem,
        names::{self, TASK_FINALIZER, annotation},
        task::{RunnerTask, RunnerTaskStatus},
        time::rfc3339,
    },
    layout,
    pool::trouble,
    pull_secret,
    runtime::{
        Context, events,
        write::{self, Namespaced},
    },
};

/// Half of a token's life, for the sake of a retry's clone.
const REFILL_AFTER: Duration = Duration::from_mins(30);

pub async fn actions(actions: &[Action<'_>], task: &RunnerTask, site: &Site, context: &Context) -> Result<(), Problem> {
    for action in actions {
        let outcome = match action {
            Action::CreateSuspendedJob(work) => {
                site.api().create(&PostParams::default(), &render::suspended_job(task, work)).await.map(drop)
            }
            Action::Start(run) => patch_job(site, run, json!({"spec": {"suspend": false}})).await,
            Action::StopSteps(Run { last: Some(pod), .. }) => {
                patch::<Pod>(site, &pod.name, &pod.uid, json!({"spec": {"activeDeadlineSeconds": 1}})).await
            }
            Action::StopSteps(_) => Ok(()),
            Action::Abandon(run, problem) => {
                let why = json!({"annotations": {annotation::ABANDONED: json!(problem).to_string()}});
                patch_job(site, run, json!({"metadata": why, "spec": {"activeDeadlineSeconds": 1}})).await
            }
            Action::Expire(run) => {
                let seconds =
                    task.spec.ttl_after_finished().map(|ttl| i32::try_from(ttl.as_secs()).unwrap_or(i32::MAX));
                patch_job(site, run, json!({"spec": {"ttlSecondsAfterFinished": seconds}})).await
            }
            Action::Delete(run) => {
                // By default a Job's pods would be orphaned, and go on.
                let params = DeleteParams {
                    propagation_policy: Some(PropagationPolicy::Background),
                    ..write::only(&run.uid, None)
                };
                write::delete_with(&site.api::<Job>(), &run.name, params).await.map(drop)
            }
            Action::ApplySchedule(work, live) => {
                write::apply(&site.api(), render::cron_job(task, work), live.and_then(|it| it.uid.as_deref()))
                    .await
                    .map(drop)
            }
            Action::SuspendSchedule(live) => {
                patch::<CronJob>(
                    site,
                    &task.name_any(),
                    live.uid.as_deref().unwrap_or_default(),
                    json!({"spec": {"suspend": true}}),
                )
                .await
            }
            Action::DeleteSchedule(live) => write::delete(&site.api::<CronJob>(), live).await,
            Action::FillSecrets(run, live) => store(secrets(task, run, context).await?, live, site).await,
            Action::DeleteSecret(live) => write::delete(&site.api::<Secret>(), live).await,
        };
        outcome.map_err(|error| match error {
            kube::Error::Api(status) if matches!(status.code, 400 | 422) => trouble::refused(&status.message),
            other => site.explain(other),
        })?;
    }
    Ok(())
}

async fn patch_job(site: &Site, run: &Run, change: Value) -> kube::Result<()> {
    patch::<Job>(site, &run.name, &run.uid, change).await
}

async fn patch<K>(site: &Site, name: &str, uid: &str, mut change: Value) -> kube::Result<()>
where
    K: Namespaced,
{
    change["metadata"]["uid"] = uid.into();
    match site.api::<K>().patch(name, &write::as_paddock(), &Patch::Merge(change)).await {
        // Its going brings the next pass.
        Err(error) if write::was_overtaken(&error) => Ok(()),
        outcome => outcome.map(drop),
    }
}

/// The one that says which run they are for comes last.
async fn secrets(task: &RunnerTask, run: &Run, context: &Context) -> Result<Vec<Secret>, Problem> {
    let (name, mut all) = (task.name_any(), Vec::new());
    if let Some(source) = &context.options.agent_pull_secret {
        let Secret { type_, data, .. } = pull_secret::original(source, context).await?;
        all.push(Secret {
            metadata: render::child(task, &names::task_pull_secret(&name)),
            type_,
            data,
            ..Secret::default()
        });
    }
    let mut data = BTreeMap::from([(layout::TASK_NETWORK.1, json!(context.network()))]);
    let pool = task.pool_key().and_then(|key| context.pool(&key));
    if let Some(origin) = credential::origin(task, pool.as_deref()) {
        data.insert(layout::GIT_CREDENTIAL.1, json!(origin.fetch(task, context).await?));
    }
    let notes = [
        (annotation::FILLED_FOR.into(), run.uid.clone()),
        (annotation::REFRESH_AT.into(), rfc3339(Utc::now() + REFILL_AFTER)),
    ];
    all.push(Secret {
        metadata: ObjectMeta { annotations: Some(notes.into()), ..render::child(task, &names::run_secret(&name)) },
        data: Some(data.into_iter().map(|(key, json)| (key.into(), ByteString(json.to_string().into()))).collect()),
        ..Secret::default()
    });
    Ok(all)
}

async fn store(secrets: Vec<Secret>, live: &[ObjectMeta], site: &Site) -> kube::Result<()> {
    for secret in secrets {
        let uid = live.iter().find(|live| live.name == secret.metadata.name).and_then(|live| live.uid.as_deref());
        write::apply(&site.api(), secret, uid).await?;
    }
    Ok(())
}

/// Stores `status` if it differs, but never over one that we have not seen.
pub async fn status(task: &RunnerTask, status: &RunnerTaskStatus, context: &Context) -> kube::Result<()> {
    if task.status.as_ref() != Some(status) {
        write::status(&api(task, context), task, status).await?;
        for notice in status::notices(&task.status.clone().unwrap_or_default(), status) {
            events::publish(context, task, &notice).await;
        }
    }
    Ok(())
}

pub async fn finalizer(task: &RunnerTask, present: bool, context: &Context) -> kube::Result<()> {
    write::finalizer(&api(task, context), task, TASK_FINALIZER, present).await
}

fn api(task: &RunnerTask, context: &Context) -> Api<RunnerTask> {
    Api::namespaced(context.client.clone(), &task.key().namespace)
}
