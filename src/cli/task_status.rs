//! `paddock status --tasks`: each task's latest run.

use std::time::Duration;

use paddock_api::{
    ConditionType, Explanation, Reason, Time,
    task::{Phase, RunnerTask},
};
use serde::Serialize;

use super::{
    cluster::Cluster,
    outcome::Outcome,
    output::{BAD, Cell, GOOD, Listing, Row, age},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskRow {
    namespace: String,
    name: String,
    pool: Option<String>,
    schedule: Option<String>,
    phase: Phase,
    started_at: Option<Time>,
    #[serde(flatten)]
    state: Explanation,
}

impl TaskRow {
    fn of(task: &RunnerTask) -> Self {
        let (key, status) = (task.key(), task.status.clone().unwrap_or_default());
        let state = ConditionType::Succeeded.find(&status.conditions).map(Explanation::from);
        Self {
            namespace: key.namespace,
            name: key.name,
            pool: task.spec.pool.clone(),
            schedule: task.spec.schedule.clone(),
            phase: status.phase,
            started_at: status.start_time,
            state: state.unwrap_or(Explanation::new(Reason::Starting, "the controller has not seen it yet")),
        }
    }

    fn has_failed(&self) -> bool {
        matches!(self.phase, Phase::Failed | Phase::Error)
    }
}

impl Row for TaskRow {
    const COLUMNS: &[&str] = &["NAMESPACE", "TASK", "POOL", "SCHEDULE", "PHASE", "STARTED", "STATE"];
    const PLURAL: &str = "tasks";

    fn key(&self) -> (String, String) {
        (self.namespace.clone(), self.name.clone())
    }

    fn cells(&self, now: Time) -> Vec<Cell> {
        vec![
            self.namespace.as_str().into(),
            self.name.as_str().into(),
            self.pool.clone().unwrap_or_default().into(),
            self.schedule.clone().unwrap_or_default().into(),
            format!("{:?}", self.phase).into(),
            self.started_at.map(|at| format!("{} ago", age(at, now))).unwrap_or_default().into(),
            if self.has_failed() {
                Cell::from(&self.state).styled(BAD)
            } else {
                Cell::from(self.state.reason).styled(GOOD)
            },
        ]
    }
}

pub async fn rows(listing: &Listing, cluster: &Cluster) -> anyhow::Result<Vec<TaskRow>> {
    Ok(cluster.list(listing.namespace(cluster), &Default::default()).await?.iter().map(TaskRow::of).collect())
}

pub async fn run(listing: &Listing, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let changes = listing.changes::<RunnerTask>(Default::default(), cluster);
    let rows = listing.show(async || rows(listing, cluster).await, changes, Duration::from_millis(250)).await?;
    Ok(Outcome::of(!rows.iter().any(TaskRow::has_failed)))
}
