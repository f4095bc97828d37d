//! The record of a finished job, which every sink receives. It is the body of webhook notifications, and
//! the outbox and the backlog store it, so fields may only be added.

use std::{collections::BTreeMap, time::Duration};

use paddock_api::{
    Explanation, PoolKey, Reason, RunnerPool, Time, amounts::PODS, names::RUNNER_CONTAINER, time::until,
};
use paddock_protocol::{Interruption, Job, JobResult, Report, cache::CacheUse, text::one_line, usage::Usage};
use serde::{Deserialize, Serialize};

use crate::{
    notice::Notice,
    pod::{JobEnd, Limit, Reservation, RunnerPod},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FinishedJob {
    /// The pod's UID.
    pub id: String,
    pub namespace: String,
    pub pool: String,
    pub pod: String,
    pub node: Option<String>,
    pub result: JobResult,
    /// What interrupted the job, in words for a person.
    pub cause: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interruption: Option<Interruption>,
    /// The limit of its own pod that the job went over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exceeded_limit: Option<Limit>,
    pub job: Job,
    pub run_url: Option<String>,
    /// This is `None` unless the provider has said when it queued the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queued_at: Option<Time>,
    pub started_at: Option<Time>,
    pub finished_at: Time,
    /// Whether a runner was ready before the job was queued.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warm: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner_version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_digest: Option<String>,
    /// What the whole pod requested, under names such as `cpu`, and its limits, under names such as `limits.cpu`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, String>,
    /// This is `None` if the agent died with the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// This is `None` unless the job has used the cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache: Option<CacheUse>,
    #[serde(default)]
    pub reported_by: ReportedBy,
    /// This field and those below are not serialized. A notifier that needs one stores it itself.
    #[serde(skip)]
    pub slack_channel: Option<String>,
    #[serde(skip)]
    pub reservation: Option<Reservation>,
    /// Whether the pod died before its agent could take the job, which then goes to another pod.
    #[serde(skip)]
    pub goes_on_elsewhere: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ReportedBy {
    /// The agent saw the job end.
    #[default]
    Agent,
    /// Kubernetes saw only the pod end, and the job may have failed before that.
    Kubernetes,
}

/// What is known of an interrupted job's end. The outbox stores this until the job has been re-run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RerunState {
    /// Paddock has cancelled the job's run, because the runner had died without telling GitHub.
    CancelledRun,
    #[serde(untagged)]
    Reported(ReportedBy),
}

impl FinishedJob {
    /// Returns `None` unless the pod has had a job, and that job is over.
    pub fn of(pool: &RunnerPool, pod: &RunnerPod, ramp_window: Duration, now: Time) -> Option<Self> {
        let JobEnd { result, cause, interruption, exceeded_limit } = pod.job_end()?;
        let PoolKey { namespace, name } = pool.key();
        let job = pod.report.job.clone().unwrap_or_default();
        let run_url =
            job.run.as_ref().and_then(|run| pool.pinned_server()?.run_url(&run.repository, run.id, run.attempt));
        let image = pod.start.images.iter().find(|image| image.container == RUNNER_CONTAINER);
        let mut resources = pod.amounts.written(&pod.amounts);
        resources.remove(PODS);
        Some(Self {
            id: pod.uid.clone(),
            namespace,
            pool: name,
            pod: pod.name.clone(),
            node: pod.node.clone(),
            result,
            cause: cause.map(|cause| one_line(&cause, 700)),
            interruption: (result == JobResult::Interrupted).then(|| interruption.unwrap_or(Interruption::Other)),
            exceeded_limit,
            job,
            run_url,
            queued_at: pod.queued_at,
            started_at: pod.job_started_at(),
            finished_at: pod.finished_at.or(pod.container_ended_at).unwrap_or(now).min(now),
            warm: pod.was_warm(ramp_window),
            runner_version: pod.report.runner_version.clone(),
            image_digest: image.map(|image| image.digest.clone()),
            resources,
            usage: pod.report.usage,
            cache: pod.report.cache,
            reported_by: if pod.report.ending.is_some() { ReportedBy::Agent } else { ReportedBy::Kubernetes },
            slack_channel: pod.report.requests.as_ref().and_then(|requests| requests.slack_channel.clone()),
            reservation: pod.reserved.as_ref().map(|reserved| reserved.reservation.clone()),
            goes_on_elsewhere: pod.passes_its_job_on(),
        })
    }

    /// The record of a job that has failed with no pod.
    pub fn refused(pool: &RunnerPool, reservation: &Reservation, job: &Job, why: &str, now: Time) -> Self {
        let PoolKey { namespace, name } = pool.key();
        Self {
            id: reservation.job_id.clone(),
            namespace,
            pool: name,
            pod: String::new(),
            node: None,
            result: JobResult::Failure,
            cause: Some(one_line(why, 700)),
            interruption: None,
            exceeded_limit: None,
            job: Report { job: Some(job.clone()), ..Report::default() }.bounded().job.unwrap_or_default(),
            run_url: None,
            queued_at: Some(reservation.queued_at),
            started_at: None,
            finished_at: now,
            warm: None,
            runner_version: None,
            image_digest: None,
            resources: BTreeMap::new(),
            usage: None,
            cache: None,
            reported_by: ReportedBy::Kubernetes,
            slack_channel: None,
            reservation: None,
            goes_on_elsewhere: false,
        }
    }

    pub fn pool_key(&self) -> PoolKey {
        PoolKey::new(&self.namespace, &self.pool)
    }

    pub fn duration(&self) -> Option<Duration> {
        self.started_at.map(|start| until(self.finished_at, start))
    }

    pub fn wait(&self) -> Option<Duration> {
        Some(until(self.started_at?, self.queued_at?))
    }

    /// Whether the job has failed with no pod.
    pub fn was_refused(&self) -> bool {
        self.pod.is_empty()
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.result, JobResult::Failure | JobResult::Interrupted)
    }

    /// An unknown result has a cause only if the pod died, and the provider may then have given up on the job.
    pub fn may_have_been_interrupted(&self) -> bool {
        self.result == JobResult::Interrupted || self.result == JobResult::Unknown && self.cause.is_some()
    }

    pub fn ran_out_of_memory(&self) -> bool {
        self.interruption == Some(Interruption::OutOfMemory)
    }

    /// Whether a CPU limit held the job back for a tenth of its time, and for at least a second.
    pub fn was_throttled(&self) -> bool {
        let measured = self.usage.zip(self.duration());
        measured.is_some_and(|(usage, time)| usage.throttled_seconds() >= (time.as_secs_f64() / 10.0).max(1.0))
    }

    pub fn notice(&self) -> Notice {
        if self.was_refused() {
            let message = format!("job {} could not start: {}", self.job, self.cause.as_deref().unwrap_or_default());
            return Notice::Warning(Explanation::new(Reason::JobRefused, message));
        }
        let reason = match self.result {
            JobResult::Success => Reason::JobSucceeded,
            JobResult::Failure => Reason::JobFailed,
            JobResult::Cancelled => Reason::JobCancelled,
            JobResult::Interrupted => Reason::JobInterrupted,
            JobResult::Unknown => Reason::JobEnded,
        };
        let node = self.node.as_deref().unwrap_or("unknown");
        let cause = self.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        let message = format!("job {} {} in pod {} on node {node}{cause}", self.job, self.result.verb(), self.pod);
        // An ordinary job failure is not a problem with the pool, so it is not a Warning.
        let kind = if self.result == JobResult::Interrupted { Notice::Warning } else { Notice::Normal };
        kind(Explanation::new(reason, message))
    }
}
