//! `paddock status`: pools at a glance.

use std::time::Duration;

use anyhow::ensure;
use paddock_api::{ConditionType, Explanation, Reason, ResolvedImage, Revision, RunnerPool, Time, quota::PoolShare};
use serde::Serialize;

use super::{
    cluster::{Cluster, resolved},
    outcome::Outcome,
    output::{BAD, Cell, DOUBTFUL, GOOD, Listing, Row},
    task_status,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PoolRow {
    namespace: String,
    name: String,
    scope: String,
    runs_on: String,
    desired: u32,
    starting: u32,
    idle: u32,
    busy: u32,
    held: u32,
    /// This is `None` if the number is unknown.
    waiting_jobs: Option<u32>,
    more_jobs_may_wait: bool,
    max_runner_pods: u32,
    class: Option<String>,
    share: Option<PoolShare>,
    ready: bool,
    saturated: bool,
    runner_version: Option<String>,
    images: Vec<ResolvedImage>,
    /// The template that last produced a listening runner.
    revision: Option<Revision>,
    warnings: Vec<Explanation>,
    #[serde(flatten)]
    state: Explanation,
}

impl PoolRow {
    fn of(pool: &RunnerPool) -> Self {
        let (key, status) = (pool.key(), pool.status.clone().unwrap_or_default());
        let (ready, unready) =
            (status.finding(ConditionType::Ready, true), status.finding(ConditionType::Ready, false));
        Self {
            namespace: key.namespace,
            name: key.name,
            scope: pool.spec.scope_name().unwrap_or_default(),
            runs_on: pool.runs_on(),
            desired: status.desired,
            starting: status.starting,
            idle: status.idle,
            busy: status.busy,
            held: status.held,
            waiting_jobs: status.waiting_jobs,
            more_jobs_may_wait: status.more_jobs_may_wait,
            runner_version: status.runner_version.clone(),
            images: status.images.clone(),
            revision: status.proven_revision.clone(),
            warnings: status.warnings().into_iter().flatten().collect(),
            max_runner_pods: pool
                .spec
                .max_runner_pods
                .min(status.grant.as_ref().and_then(|it| it.max_runner_pods).unwrap_or(u32::MAX)),
            class: pool.class_in_use().map(|class| class.name.clone()),
            share: status.share.clone(),
            ready: ready.is_some(),
            saturated: status.finding(ConditionType::Saturated, true).is_some(),
            state: ready
                .or(unready)
                .unwrap_or(Explanation::new(Reason::Starting, "the controller has not seen it yet")),
        }
    }
}

impl Row for PoolRow {
    const COLUMNS: &[&str] = &[
        "NAMESPACE",
        "NAME",
        "SCOPE",
        "RUNS-ON",
        "IDLE",
        "STARTING",
        "BUSY",
        "HELD",
        "WAITING",
        "MAX",
        "SHARE",
        "VERSION",
        "DIGEST",
        "STATE",
    ];
    const PLURAL: &str = "pools";

    fn key(&self) -> (String, String) {
        (self.namespace.clone(), self.name.clone())
    }

    fn cells(&self, _: Time) -> Vec<Cell> {
        let state = match (self.ready, self.saturated) {
            (false, _) => Cell::from(&self.state).styled(BAD),
            _ if let Some(warning) = self.warnings.first() => {
                Cell::from(format!("{}, but {warning}", self.state.reason)).styled(DOUBTFUL)
            }
            _ if self.share.as_ref().is_some_and(|it| it.held_by.is_some()) => Cell::from(Reason::AtShare).styled(GOOD),
            (true, true) => Cell::from(ConditionType::Saturated).styled(DOUBTFUL),
            (true, false) => Cell::from(self.state.reason).styled(GOOD),
        };
        let texts =
            [&self.namespace, &self.name, &self.scope, &self.runs_on, &format!("{}/{}", self.idle, self.desired)]
                .map(Cell::from);
        let waiting = match self.waiting_jobs {
            Some(known) => format!("{known}{}", if self.more_jobs_may_wait { "+" } else { "" }),
            None => "unknown".into(),
        };
        let digest =
            self.images.first().map(|image| image.digest.trim_start_matches("sha256:").chars().take(12).collect());
        let runner = [self.runner_version.clone(), digest].map(|text| Cell::from(text.unwrap_or("-".into())));
        let pods = self.starting + self.idle + self.busy + self.held;
        let share = self.share.as_ref().map_or("-".into(), |share| format!("{pods}/{}", share.pods));
        let counts = [self.starting, self.busy, self.held].map(Cell::from);
        texts
            .into_iter()
            .chain(counts)
            .chain([Cell::from(waiting), Cell::from(self.max_runner_pods), Cell::from(share)])
            .chain(runner)
            .chain([state])
            .collect()
    }
}

pub async fn run(name: Option<&str>, listing: &Listing, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let fetch = async || Ok(pools(name, listing, cluster).await?.iter().map(PoolRow::of).collect());
    let changes = listing.changes::<RunnerPool>(Default::default(), cluster);
    let rows: Vec<PoolRow> = listing.show(fetch, changes, Duration::from_millis(250)).await?;
    if name.is_none() {
        // A user who may list only pools still gets them.
        listing.append(async { task_status::rows(listing, cluster).await.unwrap_or_default() }).await;
    }
    Ok(Outcome::of(rows.iter().all(|row| row.ready)))
}

/// Returns the pools in the listing's namespaces, or only those called `name`, which may be `NAMESPACE/NAME`.
pub async fn pools(name: Option<&str>, listing: &Listing, cluster: &Cluster) -> anyhow::Result<Vec<RunnerPool>> {
    if let Some(name) = name.filter(|name| name.contains('/')) {
        return Ok(vec![cluster.pool(name).await?]);
    }
    let mut pools = resolved(cluster.list(listing.namespace(cluster), &Default::default()).await?);
    if let Some(name) = name {
        pools.retain(|pool| pool.key().name == name);
        ensure!(!pools.is_empty(), "there is no pool {name} here; see paddock status -A");
    }
    Ok(pools)
}
