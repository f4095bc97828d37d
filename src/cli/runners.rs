//! `paddock runners`: each runner, as the cluster and as GitHub see it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use k8s_openapi::api::core::v1::Pod;
use kube::{api::ListParams, runtime::watcher};
use paddock_api::{
    Revision, RunnerPool, Time,
    names::{RUNNER_CONTAINER, label},
};
use paddock_core::{
    pod::{RunnerPod, Stage},
    provider::{Deletion, RemoteRunner},
};
use paddock_protocol::{Job, State, text::one_line};
use paddock_providers::{Admitted, Ownership, Purpose};
use paddock_runtime::Error;
use serde::Serialize;

use super::{
    cluster::Cluster,
    outcome::{Outcome, say},
    output::{BAD, Cell, Listing, Row, age},
    providers::{self, from_this_machine},
    status,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RunnerRow {
    namespace: String,
    pool: String,
    name: String,
    /// The pod's state, or `leaked` for a runner that has no pod.
    state: &'static str,
    github: RunnerStatus,
    job: Option<Job>,
    node: Option<String>,
    image: Option<String>,
    revision: Option<Revision>,
    runner_version: Option<String>,
    created_at: Option<Time>,
    held_until: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum RunnerStatus {
    Online,
    Busy,
    Offline,
    Absent,
    /// GitHub could not be asked.
    Unknown,
    /// The pool's service knows nothing of a pod until it has a job.
    Unused,
}

const LEAKED: &str = "leaked";

impl Row for RunnerRow {
    const COLUMNS: &[&str] =
        &["NAMESPACE", "NAME", "POOL", "STATE", "GITHUB", "NODE", "AGE", "VERSION", "REVISION", "JOB"];
    const PLURAL: &str = "runners";

    fn key(&self) -> (String, String) {
        (self.namespace.clone(), self.name.clone())
    }

    fn cells(&self, now: Time) -> Vec<Cell> {
        let at_odds = self.state == LEAKED
            || self.state == State::Idle.as_str()
                && matches!(self.github, RunnerStatus::Offline | RunnerStatus::Absent);
        let github = Cell::from(format!("{:?}", self.github).to_lowercase());
        vec![
            self.namespace.as_str().into(),
            self.name.as_str().into(),
            self.pool.as_str().into(),
            self.state.into(),
            if at_odds { github.styled(BAD) } else { github },
            self.node.clone().unwrap_or_default().into(),
            self.created_at.map(|at| age(at, now)).unwrap_or_default().into(),
            self.runner_version.clone().unwrap_or_default().into(),
            self.revision.clone().unwrap_or_default().into(),
            self.job.as_ref().map(Job::to_string).unwrap_or_default().into(),
        ]
    }
}

fn state(pod: &RunnerPod) -> &'static str {
    match pod.stage() {
        Stage::Busy => State::Busy.as_str(),
        _ if pod.is_terminating() => "terminating",
        _ if pod.is_held() => State::Held.as_str(),
        Stage::Failed => "failed",
        Stage::Done => State::Finished.as_str(),
        Stage::Starting | Stage::Idle => pod.report.state().as_str(),
    }
}

fn compare(pool: &RunnerPool, RunnersAndPods { runners, pods, images }: &RunnersAndPods) -> Vec<RunnerRow> {
    let runners = runners.as_deref().ok();
    let seen = |name: &str| match runners.map(|all| all.iter().find(|runner| runner.name == name)) {
        _ if pool.spec.capabilities().dispatches_jobs => RunnerStatus::Unused,
        None => RunnerStatus::Unknown,
        Some(None) => RunnerStatus::Absent,
        Some(Some(runner)) if runner.busy => RunnerStatus::Busy,
        Some(Some(runner)) if runner.online => RunnerStatus::Online,
        Some(Some(_)) => RunnerStatus::Offline,
    };
    let mut names: BTreeMap<&str, Option<&RunnerPod>> =
        runners.into_iter().flatten().map(|runner| (&*runner.name, None)).collect();
    names.extend(pods.iter().map(|pod| (&*pod.name, Some(pod))));
    let row = |(name, pod): (&str, Option<&RunnerPod>)| RunnerRow {
        namespace: pool.key().namespace,
        pool: pool.key().name,
        name: name.into(),
        state: pod.map_or(LEAKED, state),
        github: seen(name),
        job: pod.and_then(|pod| pod.report.job.clone()),
        node: pod.and_then(|pod| pod.node.clone()),
        image: images.get(name).cloned(),
        revision: pod.map(|pod| pod.revision.clone()),
        runner_version: pod.and_then(|pod| pod.report.runner_version.clone()),
        created_at: pod.map(|pod| pod.created_at),
        held_until: pod.and_then(|pod| pod.held_until),
    };
    names.into_iter().map(row).collect()
}

/// One list of each account's runners serves all of its pools.
type Lists = HashMap<String, Vec<RemoteRunner>>;

/// The pool's runners at GitHub, and its pods, which are listed after the runners.
struct RunnersAndPods {
    runners: Result<Vec<RemoteRunner>, Error>,
    pods: Vec<RunnerPod>,
    /// The image of each pod's runner, by the pod's name.
    images: HashMap<String, String>,
}

impl RunnersAndPods {
    async fn of(pool: &RunnerPool, admitted: &Admitted, lists: &mut Lists, cluster: &Cluster) -> anyhow::Result<Self> {
        let listed = async {
            let id = admitted.account.id().await?;
            if !lists.contains_key(&id) {
                lists.insert(id.clone(), admitted.account.runners().await?);
            }
            Ok::<_, Error>(&lists[&id])
        };
        let listed = listed.await;
        let labelled = ListParams::default().labels(&format!("{}={}", label::POOL, pool.key().name));
        let pods = cluster.api::<Pod>(&pool.key().namespace).list(&labelled).await?;
        let image = |pod: &Pod| {
            let runner = pod.spec.as_ref()?.containers.iter().find(|container| container.name == RUNNER_CONTAINER)?;
            Some((pod.metadata.name.clone()?, runner.image.clone()?))
        };
        let images = pods.iter().filter_map(image).collect();
        let pods: Vec<_> = pods.iter().map(RunnerPod::of).collect();
        let confirm = async {
            let mut ours = Vec::new();
            for runner in listed?.iter().filter(|runner| admitted.ownership(runner) != Ownership::Foreign) {
                match pods.iter().any(|pod| pod.name == runner.name) {
                    true => ours.push(runner.clone()),
                    false => ours.extend(admitted.confirm(runner).await?),
                }
            }
            Ok(ours)
        };
        Ok(Self { runners: confirm.await.map_err(from_this_machine), pods, images })
    }
}

pub async fn list(name: Option<&str>, listing: &Listing, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let (providers, mut warned) = (providers::connect(cluster).await?, Vec::new());
    let fetch = async || {
        let (mut rows, mut lists) = (Vec::new(), Lists::new());
        for pool in status::pools(name, listing, cluster).await? {
            let admitted = providers.admit(&Arc::new(pool.clone()), Purpose::Inspect)?;
            let seen = RunnersAndPods::of(&pool, &admitted, &mut lists, cluster).await?;
            if let (Err(error), false) = (&seen.runners, warned.contains(&pool.key())) {
                anstream::eprintln!("paddock: GitHub's view of pool {} is unknown: {error}", pool.key());
                warned.push(pool.key());
            }
            rows.extend(compare(&pool, &seen));
        }
        Ok(rows)
    };
    // Refreshes are 5 s apart, because each one counts against the pools' rate limits at GitHub.
    let changes = listing.changes::<Pod>(watcher::Config::default().labels(label::POOL), cluster);
    listing.show(fetch, changes, Duration::from_secs(5)).await.map(|_| Outcome::Good)
}

pub async fn prune(name: &str, dry_run: bool, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let pool = cluster.pool(name).await.context("to remove a deleted pool's runners, make it again")?;
    let admitted = providers::connect(cluster).await?.admit(&Arc::new(pool.clone()), Purpose::CleanUp)?;
    let RunnersAndPods { runners, pods, .. } = RunnersAndPods::of(&pool, &admitted, &mut Lists::new(), cluster).await?;
    let mut leaked = runners?;
    leaked.retain(|runner| pods.iter().all(|pod| pod.name != runner.name));
    let mut all_gone = true;
    for runner in &leaked {
        let result = match dry_run {
            true => "would be removed",
            false if admitted.account.delete_runner(runner).await? == Deletion::Gone => "is removed",
            false => {
                all_gone = false;
                "still has a job at GitHub; try again in ten minutes"
            }
        };
        say!("runner {} {result}", one_line(&runner.name, 100));
    }
    if leaked.is_empty() {
        say!("pool {} has no leaked runners", pool.key());
    }
    Ok(Outcome::of(all_gone))
}

pub async fn delete_scale_set(name: &str, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let pool = Arc::new(cluster.pool(name).await?);
    let admitted = providers::connect(cluster).await?.admit(&pool, Purpose::CleanUp)?;
    match admitted.provider(pool.spec.provider()).delete_namesake().await.map_err(from_this_machine)? {
        Some(what) => say!("{what} is deleted, and pool {} now makes its own", pool.key()),
        None => say!("no scale set is in the way of pool {}", pool.key()),
    }
    Ok(Outcome::Good)
}
