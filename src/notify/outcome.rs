//! All that is told of a finished job. Webhooks get this document, so fields may only be added.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::{
    api::{PoolKey, Problem, Reason, RunnerPool, Scope, Time},
    pool::RunnerPod,
    protocol::{Job, JobResult},
    runtime::{
        Context,
        events::{self, Notice},
    },
};

/// The reconciler holds or deletes a pod right after it files the errand.
const TIME_TO_DECIDE: Duration = Duration::from_secs(1);
const GIVE_UP_AFTER: TimeDelta = TimeDelta::hours(24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// The pod's UID.
    pub id: String,
    pub namespace: String,
    pub pool: String,
    pub pod: String,
    pub node: Option<String>,
    pub result: JobResult,
    pub cause: Option<String>,
    pub job: Job,
    pub run_url: Option<String>,
    pub started_at: Option<Time>,
    pub finished_at: Time,
}

/// What has become of the job's pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Undecided,
    Held { until: Time },
    Gone,
}

impl Outcome {
    pub fn of(pool: &RunnerPool, pod: &RunnerPod, now: Time) -> Option<Self> {
        let ((result, cause), PoolKey { namespace, name }) = (pod.job_end()?, pool.key());
        let job = pod.report.clone().bounded().job.unwrap_or_default();
        let run_url = job.run.as_ref().and_then(|run| {
            let repository = Scope::repository(&run.repository)?.web_url(&pool.pinned_github()?);
            let attempt = if run.attempt > 1 { format!("/attempts/{}", run.attempt) } else { String::new() };
            Some(format!("{repository}/actions/runs/{}{attempt}", run.id))
        });
        Some(Self {
            id: pod.uid.clone(),
            namespace,
            pool: name,
            pod: pod.name.clone(),
            node: pod.node.clone(),
            result,
            cause: cause.map(|cause| crate::text::one_line(&cause, 500)),
            job,
            run_url,
            started_at: pod.busy_since,
            finished_at: pod.finished_at.unwrap_or(now).min(now),
        })
    }

    pub fn key(&self) -> PoolKey {
        PoolKey::new(&self.namespace, &self.pool)
    }

    pub fn is_stale(&self) -> bool {
        Utc::now() - self.finished_at > GIVE_UP_AFTER
    }

    pub fn fate(&self, context: &Context) -> Fate {
        match context.pods.get(&self.id) {
            Some((_, pod)) if !pod.is_terminating() => {
                pod.held_until.map_or(Fate::Undecided, |until| Fate::Held { until })
            }
            _ => Fate::Gone,
        }
    }

    pub async fn fate_other_than(&self, known: Fate, context: &Context) -> Fate {
        loop {
            let changed = context.finished_pod_changed.notified();
            match self.fate(context) {
                fate if fate != known => return fate,
                _ => changed.await,
            }
        }
    }

    pub async fn decided_fate(&self, context: &Context) -> Fate {
        timeout(TIME_TO_DECIDE, self.fate_other_than(Fate::Undecided, context)).await.unwrap_or(Fate::Undecided)
    }

    /// Publishes a Warning about this job on its pool.
    pub async fn warn(&self, reason: Reason, what: &str, context: &Context) {
        let problem = Problem::new(reason, format!("job {} {what}", self.job));
        match context.pool(&self.key()) {
            Some(pool) => events::publish(context, &*pool, &Notice::Warning(problem)).await,
            None => tracing::warn!(pool = %self.key(), "{problem}"),
        }
    }
}

#[cfg(test)]
pub fn example() -> Outcome {
    let json = r#"{
        "id": "uid", "namespace": "ci", "pool": "build", "pod": "build-abc", "node": "node1", "result": "failure",
        "job": {"name": "test", "run": {
            "repository": "acme/app", "workflow": "CI", "id": 7, "attempt": 1, "actor": "octocat", "gitRef": "refs/heads/main"
        }},
        "runUrl": "https://github.com/acme/app/actions/runs/7",
        "startedAt": "2026-01-01T10:00:00Z", "finishedAt": "2026-01-01T10:01:30Z"
    }"#;
    serde_json::from_str(json).unwrap()
}
