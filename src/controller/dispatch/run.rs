//! What the dispatching of one pool works with, and what it remembers between rounds.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use paddock_api::Time;
use paddock_core::{dispatch::WaitingJob, pod::Reservation, render::Template};
use paddock_providers::{JobQueue, Needs, Work};
use paddock_runtime::Clock;
use tracing::warn;

use crate::{
    fleet::Shares,
    gateway::ReportWriter,
    state::{Cache, Pool},
};

/// A job that cannot be read, or whose pod cannot be created yet, is left alone for this long.
pub const DELAY: Duration = Duration::from_secs(3);
pub const AT_ONCE: usize = 8;
/// After this time a job's reservation has lapsed, and the provider lists the job again.
const KEEP_RETURNED_FOR: Duration = Duration::from_mins(1);

pub struct Run<'a> {
    pub pool: &'a Pool,
    pub cap: u32,
    pub queue: &'a dyn JobQueue,
    pub cache: &'a Cache,
    pub shares: &'a Shares,
    pub reports: &'a ReportWriter,
    pub clock: &'a Clock,
    pub memory: Memory,
}

/// If this is lost, a job waits a little longer at worst. Each entry goes when its job or its pod does.
#[derive(Default)]
pub struct Memory {
    pub template: Option<Template>,
    pub work: HashMap<String, Work>,
    pub delayed_until: HashMap<String, Time>,
    /// The jobs that are reserved and have no pod, so that the provider does not list them, each with when to forget it.
    pub returned: Vec<(WaitingJob, Time)>,
    /// The UIDs of the pods that need no more tending.
    pub settled: HashSet<String>,
    /// How many pods have failed to start each job, and what the job's owner was last told.
    pub attempts: HashMap<String, Attempts>,
    pub tended_at: Time,
    pub renewed_at: Time,
}

impl Memory {
    pub fn refuses(&self, job_id: &str) -> bool {
        self.work.get(job_id).is_some_and(|work| matches!(work.needs, Needs::Refusal(_)))
    }
}

#[derive(Default)]
pub struct Attempts {
    pub failures: u32,
    pub told: String,
}

impl Run<'_> {
    /// Puts a reserved job that has no pod at the head of the queue.
    pub fn return_job(&mut self, reservation: &Reservation) {
        let Reservation { job_id, queued_at, has_own_pod, .. } = reservation.clone();
        self.memory.returned.retain(|(job, _)| job.id != job_id);
        let job = WaitingJob { id: job_id, queued_at, needs_own_pod: has_own_pod };
        self.memory.returned.push((job, self.clock.now() + KEEP_RETURNED_FOR));
    }

    /// Tells the job's owner what it waits for, once. A job can do without that, so a failure is only logged.
    pub async fn tell(&mut self, reservation: &Reservation, text: &str) {
        let told = &mut self.memory.attempts.entry(reservation.job_id.clone()).or_default().told;
        // A message ends with the kubelet's own words, which change with every retry.
        let gist = text.split(';').next().unwrap_or_default();
        if std::mem::replace(told, gist.into()) != gist
            && let Err(error) = self.queue.notify(reservation, text).await
        {
            warn!(job = reservation.job_id, "the job cannot be told what it waits for: {error}");
        }
    }
}
