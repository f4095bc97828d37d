//! Files errands, and runs each to its end.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use backon::Retryable;
use chrono::{TimeDelta, Utc};
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PostParams},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::task::JoinSet;
use tracing::warn;

use super::{
    errand::{Errand, Part},
    outcome::Outcome,
    patience::backoff,
    rerun, slack, webhook,
};
use crate::{
    api::{PoolKey, Reason, RunnerPool, names::label},
    pool::RunnerPod,
    runtime::{Context, events, write},
};

const MAX_PER_POOL: usize = 500;
const MAX_IN_ALL: usize = 5000;
/// Less than the hour for which the API server keeps Events by default.
const EVENTS_LAST: TimeDelta = TimeDelta::minutes(50);

/// The pool of each errand that this leader has seen, by the ConfigMap's UID.
#[derive(Default)]
pub struct Backlog(Mutex<HashMap<String, PoolKey>>);

impl Backlog {
    fn is_over(&self, times: usize, pool: &PoolKey) -> bool {
        let all = self.0.lock();
        all.len() >= times * MAX_IN_ALL || all.values().filter(|key| *key == pool).count() >= times * MAX_PER_POOL
    }
}

fn config_maps(client: &kube::Client, context: &Context) -> Api<ConfigMap> {
    Api::namespaced(client.clone(), &context.options.namespace)
}

/// Stores the errand for the job of `pod`, unless a leader has done so before. Returns whether it has one.
pub async fn file(pool: &RunnerPool, pod: &RunnerPod, context: &Context) -> kube::Result<bool> {
    let now = Utc::now();
    let errand = Outcome::of(pool, pod, now).and_then(|it| Errand::of(&pool.spec, it, &pod.report));
    // Such a pod was recorded before it was deleted, and its Event may have expired.
    let lingers =
        |errand: &Errand| pod.is_terminating() && now - pod.lost_at.unwrap_or(errand.outcome.finished_at) > EVENTS_LAST;
    let Some(mut errand) = errand.filter(|errand| !lingers(errand)) else { return Ok(false) };
    let (outcome, backlog) = (errand.outcome.clone(), &context.couriers.backlog);
    let warn = async |what: String| outcome.warn(Reason::NotificationFailed, &what, context).await;
    if backlog.is_over(1, &pool.key()) {
        // Messages that pile up leave as much room again for re-runs.
        (errand.slack, errand.webhook, errand.rerun) =
            (None, None, errand.rerun.filter(|_| !backlog.is_over(2, &pool.key())));
        warn("gets no notification: too many earlier jobs are waiting for theirs; see the Warnings about those".into())
            .await;
    }
    let store = async {
        if errand.parts() > 0 && !events::is_published_for(context, pool, pod).await? {
            config_maps(&context.client, context).create(&PostParams::default(), &errand.to_config_map()).await?;
        }
        Ok(())
    };
    match store.await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {}
        // Waiting would not cure it, and would stop the pool.
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
            warn(format!("gets no notification or re-run: {}", status.message)).await
        }
        outcome => outcome?,
    }
    Ok(true)
}

/// Runs for as long as this replica leads.
pub async fn run(context: Arc<Context>, watch_client: &kube::Client) -> Infallible {
    let config = watcher::Config::default().labels(label::ERRAND);
    let mut events = watcher(config_maps(watch_client, &context), config).default_backoff().boxed();
    let (backlog, mut running, mut relisted) = (&context.couriers.backlog.0, JoinSet::new(), HashSet::new());
    backlog.lock().clear();
    loop {
        let Some(event) = events.next().await else { return std::future::pending().await };
        match event {
            Ok(Event::Init) => relisted.clear(),
            Ok(Event::InitDone) => backlog.lock().retain(|uid, _| relisted.contains(uid)),
            Ok(Event::Delete(map)) => drop(map.uid().map(|uid| (backlog.lock().remove(&uid), relisted.remove(&uid)))),
            Ok(Event::Apply(map) | Event::InitApply(map)) => {
                let (Some(uid), Some(errand)) = (map.uid(), Errand::from_config_map(&map)) else { continue };
                relisted.insert(uid.clone());
                if backlog.lock().insert(uid, errand.outcome.key()).is_none() {
                    running.spawn(carry_out(errand, context.clone()));
                }
            }
            Err(error) => warn!("the watch of errands failed and will resume: {error}"),
        }
        while running.try_join_next().is_some() {}
    }
}

#[tracing::instrument(skip_all, fields(pool = %errand.outcome.key(), pod = errand.outcome.pod))]
async fn carry_out(errand: Errand, context: Arc<Context>) {
    let (outcome, context) = (&errand.outcome, &*context);
    let progress = &Progress { name: errand.name(), left: errand.parts().into(), context };
    tokio::join!(
        progress
            .see_through(Part::Slack, errand.slack.clone().map(|part| slack::tell(outcome, part, progress, context))),
        progress.see_through(Part::Webhook, errand.webhook.as_ref().map(|name| webhook::send(outcome, name, context))),
        progress.see_through(Part::Rerun, errand.rerun.map(|witness| rerun::once(outcome, witness, context))),
    );
    let maps = config_maps(&context.client, context);
    persist(|| async { write::delete_with(&maps, &progress.name, DeleteParams::default()).await.map(drop) }).await;
}

/// An errand's stored state.
pub struct Progress<'a> {
    name: String,
    left: AtomicUsize,
    context: &'a Context,
}

impl Progress<'_> {
    async fn see_through(&self, part: Part, work: Option<impl Future<Output = ()>>) {
        let Some(work) = work else { return };
        work.await;
        // The last part goes with the ConfigMap.
        if self.left.fetch_sub(1, Relaxed) > 1 {
            self.save(part, None).await;
        }
    }

    pub async fn save(&self, part: Part, state: Option<String>) {
        let (maps, patch) =
            (config_maps(&self.context.client, self.context), Patch::Merge(json!({"data": {part.key(): state}})));
        persist(|| async { maps.patch(&self.name, &write::as_paddock(), &patch).await.map(drop) }).await;
    }
}

/// Repeats a write until it works, or its ConfigMap is gone.
async fn persist<F: Future<Output = kube::Result<()>>>(write: impl FnMut() -> F) {
    let retry = write.retry(backoff()).when(|error| !write::was_overtaken(error));
    retry.notify(|error, _| warn!("an errand's progress cannot be stored: {error}")).await.unwrap_or_default();
}
