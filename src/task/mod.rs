//! The reconciler of tasks: [`observe`] reads, [`plan`] and [`status`] decide, and [`apply`] writes.
//!
//! Tasks are few and change seldom, so watches only wake them and every read of their Jobs is live.
//! A one-off Job is created suspended, and started only once the task's status has its UID. So no
//! crash and no stale read can run a task twice.

mod apply;
mod credential;
mod observe;
mod plan;
mod render;
mod run;
mod site;
mod status;

use std::{convert::Infallible, sync::Arc, time::Duration};

use chrono::Utc;
use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use kube::{
    Client, ResourceExt,
    runtime::{
        Controller, WatchStreamExt,
        controller::Action,
        reflector::{self, ObjectRef},
        watcher,
    },
};
use tracing::warn;

use self::site::Sites;
use crate::{
    api::{
        Problem, Reason,
        names::TASK_FINALIZER,
        task::RunnerTask,
        time::{from_kubernetes, until},
    },
    runtime::{
        Context, Reach,
        events::{self, Notice},
        lean::{self, Lean, PAGE},
    },
};

/// Secrets, quotas and other people's Jobs are not watched.
const RECHECK: Duration = Duration::from_secs(5);
const RESYNC: Duration = Duration::from_mins(10);

struct Desk {
    context: Arc<Context>,
    sites: Sites,
}

/// Runs for as long as this replica leads.
pub async fn run(context: Arc<Context>, watches: &Client) {
    join_all(Reach::of(&context.options.namespaces).iter().map(|reach| serve(reach, &context, watches))).await;
}

async fn serve(reach: &Reach, context: &Arc<Context>, watches: &Client) {
    let sites = Sites::new(reach, watches);
    let (tasks, writer) = reflector::store();
    let events = watcher(reach.api::<Lean<RunnerTask>>(watches), watcher::Config::default().page_size(PAGE));
    let readable = events.default_backoff().try_filter_map(async |event| Ok(lean::readable(event)));
    let trimmed = readable.modify(|task| lean::drop_unused_metadata(&mut task.metadata));
    let controller = Controller::for_stream(trimmed.reflect(writer).applied_objects(), tasks.clone());
    // If changes were missed, any task may be concerned.
    let changes = stream::unfold(context.task_inputs_changed.subscribe(), |mut changes| async {
        Some((changes.recv().await.unwrap_or_default(), changes))
    });
    let concerned = changes.flat_map(move |pool| {
        let concerned = tasks.state_filter(|task: &RunnerTask| pool.is_none() || task.pool_key() == pool);
        stream::iter(concerned).map(|task| ObjectRef::from_obj(&*task))
    });
    controller
        .reconcile_on(sites.wakeups.stream())
        .reconcile_on(concerned)
        .run(reconcile, |_, never, _| match *never {}, Arc::new(Desk { context: context.clone(), sites }))
        .for_each(async |outcome| {
            if let Err(kube::runtime::controller::Error::QueueError(error)) = outcome {
                warn!("the watch of tasks failed and will resume: {error}");
            }
        })
        .await;
}

#[tracing::instrument(skip_all, fields(task = %task.key()))]
async fn reconcile(task: Arc<RunnerTask>, desk: Arc<Desk>) -> Result<Action, Infallible> {
    let has_finalizer = task.finalizers().iter().any(|finalizer| finalizer == TASK_FINALIZER);
    let outcome = match (task.metadata.deletion_timestamp.is_some(), has_finalizer) {
        (true, true) => finalize(&task, &desk).await,
        (true, false) => Ok(RESYNC),
        (false, false) if task.spec.cluster.is_some() => {
            apply::finalizer(&task, true, &desk.context).await.map(|()| RESYNC)
        }
        (false, _) => pass(&task, &desk).await,
    };
    Ok(Action::requeue(match outcome {
        Ok(pause) => pause,
        Err(error) if crate::runtime::write::was_overtaken(&error) => Duration::from_millis(500),
        Err(error) => {
            warn!("{}", Problem::from(error));
            RECHECK
        }
    }))
}

async fn pass(task: &RunnerTask, desk: &Desk) -> kube::Result<Duration> {
    let (context, now) = (&desk.context, Utc::now());
    let (status, wake_at) = match observe::snapshot(task, desk).await {
        Err(problem) => (status::of(task, None, Some(problem), now), None),
        Ok((site, snapshot)) => {
            let plan = plan::plan(task, &snapshot, now);
            let failure = match &site {
                Some(site) => apply::actions(&plan.actions, task, site, context).await.err(),
                None => None,
            };
            (status::of(task, Some(&snapshot), snapshot.work.clone().err().or(failure), now), plan.wake_at)
        }
    };
    apply::status(task, &status, context).await?;
    let longest = if status::is_accepted(&status) { RESYNC } else { RECHECK };
    Ok(wake_at.map_or(longest, |at| until(at, Utc::now()).min(longest)))
}

/// Here the garbage collector does this.
async fn finalize(task: &RunnerTask, desk: &Desk) -> kube::Result<Duration> {
    let context = &desk.context;
    let clean_up = async {
        let Some(site) = desk.sites.of(task, context).await? else { return Ok(()) };
        let snapshot = observe::children(task, &site).await.map_err(|error| site.explain(error))?;
        apply::actions(&plan::removal(&snapshot), task, &site, context).await
    };
    if let Err(problem) = clean_up.await {
        let deleted_at = task.metadata.deletion_timestamp.as_ref().map(from_kubernetes).unwrap_or_default();
        if Utc::now() < deleted_at + context.options.deregister_timeout {
            apply::status(task, &status::of(task, None, Some(problem), Utc::now()), context).await?;
            return Ok(RECHECK);
        }
        let message = format!(
            "delete what has the label paddock.dev/task-uid={} in its cluster by hand: {}",
            task.id(),
            problem.message
        );
        events::publish(context, task, &Notice::Warning(Problem::new(Reason::JobsRemain, message))).await;
    }
    apply::finalizer(task, false, context).await?;
    desk.sites.leave(task);
    Ok(RESYNC)
}
