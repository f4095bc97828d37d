//! What a replay prints.

use serde::{Deserialize, Serialize};

use super::meters::PodStarts;
use crate::{
    control::{Conclusion, Job},
    runner::takes,
};

#[derive(Debug, Serialize, Deserialize)]
pub struct Figures {
    #[serde(flatten)]
    pub waits: Waits,
    /// The time that the namespace's pods existed without running a job, until they had been scaled down again.
    pub idle_pod_seconds: f64,
    /// If this is false, more pods remained than there were at first, and their further idle time is not counted.
    pub has_scaled_down: bool,
    pub rollouts: u32,
    pub drains: u32,
    pub writes_per_job: f64,
    pub github_calls_per_job: f64,
    /// These two are of all processes in the controller's namespace together.
    pub controller_cpu_seconds: f64,
    pub controller_peak_mib: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub floor: Option<Waits>,
}

/// A job has started when its first step has. Each time is `None` if no job has.
#[derive(Debug, Serialize, Deserialize)]
pub struct Waits {
    pub jobs: usize,
    /// The jobs that failed, were cancelled, or never ended.
    pub jobs_lost: usize,
    pub queue_to_start_p50_s: Option<f64>,
    pub queue_to_start_p99_s: Option<f64>,
    /// From the queueing of the first job.
    pub last_start_s: Option<f64>,
    /// Queue-to-start without the simulator's delay and the stand-in runner's fixed times. It is what the operator and Kubernetes add.
    pub overhead_p50_ms: Option<f64>,
    pub overhead_p99_ms: Option<f64>,
    /// This is `None` unless some job's runner has the name of a pod.
    pub mean_ms_until: Option<Stages>,
}

/// The parts of the mean wait, in order. A stage that was over when the job was queued has taken no time.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Stages {
    pub pod_created: f64,
    pub pod_scheduled: f64,
    pub runner_registered: f64,
    pub runner_listening: f64,
    pub job_assigned: f64,
    pub first_step: f64,
}

impl Stages {
    fn of(jobs: &[Job], pods: &PodStarts) -> Option<Self> {
        let of_job = |job: &Job| {
            let ((created, scheduled), [registered, listening]) = (*pods.get(job.runner.as_ref()?)?, job.runner_times?);
            let mut reached = job.created_at;
            Some([created, scheduled?, registered, listening, job.started_at?, job.first_step_at?].map(|end| {
                let before = reached;
                reached = reached.max(end);
                1000.0 * (reached - before).as_seconds_f64()
            }))
        };
        let all: Vec<[f64; 6]> = jobs.iter().filter_map(of_job).collect();
        let [pod_created, pod_scheduled, runner_registered, runner_listening, job_assigned, first_step] =
            std::array::from_fn(|stage| (all.iter().map(|job| job[stage]).sum::<f64>() / all.len() as f64).round());
        all.first().map(|_| Self {
            pod_created,
            pod_scheduled,
            runner_registered,
            runner_listening,
            job_assigned,
            first_step,
        })
    }
}

/// By nearest rank.
pub fn percentile(values: &[f64], percent: usize) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get((sorted.len() * percent).div_ceil(100).checked_sub(1)?).copied()
}

impl Waits {
    pub fn of(jobs: &[Job], pods: &PodStarts) -> Self {
        let started =
            || jobs.iter().filter_map(|job| Some((job, (job.first_step_at? - job.created_at).as_seconds_f64())));
        let fixed = (takes::TO_ANNOUNCE + takes::TO_START_WORKER).as_secs_f64();
        let waits: Vec<f64> = started().map(|(_, wait)| wait).collect();
        let overheads: Vec<f64> = started().map(|(job, wait)| 1000.0 * (wait - job.dispatch_seconds - fixed)).collect();
        let (first, last) =
            (jobs.iter().map(|job| job.created_at).min(), jobs.iter().filter_map(|job| job.first_step_at).max());
        Self {
            jobs: jobs.len(),
            jobs_lost: jobs.iter().filter(|job| job.conclusion != Some(Conclusion::Success)).count(),
            queue_to_start_p50_s: percentile(&waits, 50),
            queue_to_start_p99_s: percentile(&waits, 99),
            last_start_s: first.zip(last).map(|(first, last)| (last - first).as_seconds_f64()),
            overhead_p50_ms: percentile(&overheads, 50),
            overhead_p99_ms: percentile(&overheads, 99),
            mean_ms_until: Stages::of(jobs, pods),
        }
    }
}

pub fn busy_seconds(jobs: &[Job]) -> f64 {
    jobs.iter().filter_map(|job| Some((job.completed_at? - job.started_at?).as_seconds_f64())).sum()
}
