//! All that the simulated Buildkite knows, and what time does to it.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use chrono::{DateTime, TimeDelta, Utc};
use uuid::Uuid;

use super::{artifacts::Artifact, step::Step};
use crate::control::{self, AccountId, BuildkiteJob, Conclusion, Fault, Status};

pub type Time = DateTime<Utc>;

/// Job ids start here, so that they differ from GitHub's in the state that lists both.
const FIRST_ID: u64 = 1_000_000_000;
const AGENT_LOST_AFTER: TimeDelta = TimeDelta::minutes(4);

#[derive(Default)]
pub struct World {
    pub tokens: HashMap<String, Caller>,
    pub stacks: BTreeMap<String, AccountId>,
    /// The second in which a stack last used a limit, and how often.
    pub usage: HashMap<(String, &'static str), (i64, u32)>,
    pub paused: BTreeSet<String>,
    pub builds: Vec<Build>,
    pub jobs: BTreeMap<u64, Job>,
    pub requests: VecDeque<control::Request>,
    pub faults: Vec<(Fault, Option<AccountId>, Time)>,
}

#[derive(Clone)]
pub struct Caller {
    pub account: AccountId,
    pub holder: Holder,
}

/// Who a token was given to.
#[derive(Clone)]
pub enum Holder {
    Cluster,
    Acquisition { job: u64, expires_at: Time },
    Agent { name: String, job: u64 },
    Job(u64),
}

#[derive(Default)]
pub struct Build {
    repository: Option<String>,
    pub meta_data: BTreeMap<String, String>,
    pub uploads: BTreeSet<String>,
    pub artifacts: Vec<Artifact>,
}

#[derive(Clone, PartialEq)]
pub enum JobState {
    /// It is behind a wait step.
    Waiting,
    Scheduled,
    Reserved {
        stack: String,
        until: Time,
    },
    Accepted,
    Running,
    Canceling,
    Over(Conclusion),
}

pub struct Job {
    pub id: u64,
    pub uuid: String,
    /// An index of [`World::builds`], and one less than the build's number.
    pub build: usize,
    pub queue: String,
    pub rules: Vec<String>,
    pub step: Step,
    pub state: JobState,
    /// The jobs that must pass first.
    after: Vec<u64>,
    pub agent: Option<String>,
    pub last_heard: Time,
    /// By their sequence numbers.
    pub chunks: BTreeMap<u64, Vec<u8>>,
    pub record: BuildkiteJob,
    pub scheduled_at: Time,
    pub started_at: Option<Time>,
    finished_at: Option<Time>,
}

pub fn has_queue(name: &str) -> bool {
    !name.is_empty() && !name.starts_with("no-")
}

impl World {
    pub fn issue(&mut self, prefix: &str, account: AccountId, holder: Holder) -> String {
        let token = format!("{prefix}_{}", Uuid::new_v4().simple());
        self.tokens.insert(token.clone(), Caller { account, holder });
        token
    }

    pub fn fault_ends_in(&self, fault: Fault, account: Option<AccountId>) -> Option<TimeDelta> {
        let active = self.faults.iter().filter(|it| it.0 == fault && (it.1.is_none() || it.1 == account));
        active.map(|it| it.2 - crate::now()).filter(|left| *left > TimeDelta::zero()).max()
    }

    pub fn start_build(&mut self, queue: &str, step: &Step, repository: Option<String>) -> u64 {
        self.builds.push(Build { repository, ..Build::default() });
        self.add_job(self.builds.len() - 1, queue, step.clone(), Vec::new())
    }

    pub fn add_job(&mut self, build: usize, queue: &str, mut step: Step, after: Vec<u64>) -> u64 {
        let (id, now) = (FIRST_ID + self.jobs.len() as u64, crate::now());
        let queue = step.agents.entry("queue".into()).or_insert(queue.into()).clone();
        let job = Job {
            id,
            uuid: Uuid::new_v4().to_string(),
            build,
            queue,
            rules: step.agents.iter().map(|(key, value)| format!("{key}={value}")).collect(),
            step,
            state: if after.is_empty() { JobState::Scheduled } else { JobState::Waiting },
            after,
            agent: None,
            last_heard: now,
            chunks: BTreeMap::new(),
            record: BuildkiteJob::default(),
            scheduled_at: now,
            started_at: None,
            finished_at: None,
        };
        self.jobs.insert(id, job);
        id
    }

    pub fn job(&mut self, uuid: &str) -> Option<&mut Job> {
        self.jobs.values_mut().find(|job| job.uuid == uuid)
    }

    pub fn variables(&self, job: &Job) -> BTreeMap<String, String> {
        let (repository, number) = (&self.builds[job.build].repository, (job.build + 1).to_string());
        let of_build = [
            ("JOB_ID", job.uuid.as_str()),
            ("REPO", repository.as_deref().unwrap_or("none")),
            ("SKIP_CHECKOUT", if repository.is_some() { "false" } else { "true" }),
            ("COMMIT", "HEAD"),
            ("BRANCH", "main"),
            ("PULL_REQUEST", "false"),
            ("ORGANIZATION_SLUG", "acme"),
            ("PIPELINE_SLUG", "app"),
            ("PIPELINE_NAME", "App"),
            ("PIPELINE_PROVIDER", "github"),
            ("BUILD_ID", &job.build.to_string()),
            ("BUILD_NUMBER", &number),
            ("BUILD_URL", &format!("http://{}/acme/app/builds/{number}", crate::NODE_IP)),
            ("RETRY_COUNT", "0"),
        ];
        let agent = job.agent.as_deref().map(|name| ("AGENT_NAME", name));
        let of_build =
            of_build.into_iter().chain(agent).map(|(name, value)| (format!("BUILDKITE_{name}"), value.into()));
        job.step.variables().into_iter().chain(of_build).collect()
    }

    pub fn let_time_pass(&mut self) {
        let now = crate::now();
        let conclusion = |id: &u64| if let JobState::Over(it) = self.jobs[id].state { Some(it) } else { None };
        let waiting = self.jobs.values().filter(|job| job.state == JobState::Waiting);
        let released: HashMap<u64, Vec<Conclusion>> = waiting
            .filter_map(|job| Some((job.id, job.after.iter().map(conclusion).collect::<Option<_>>()?)))
            .collect();
        for job in self.jobs.values_mut() {
            match (&job.state, released.get(&job.id)) {
                (_, Some(before)) if before.iter().any(|it| *it != Conclusion::Success) => job.cancel(),
                (_, Some(_)) => (job.state, job.scheduled_at) = (JobState::Scheduled, now),
                (JobState::Reserved { until, .. }, _) if *until <= now => job.state = JobState::Scheduled,
                _ if job.is_with_an_agent() && now - job.last_heard > AGENT_LOST_AFTER => {
                    job.finish(-1, Some("agent_lost".into()))
                }
                _ => {}
            }
        }
    }
}

impl Job {
    pub fn is_with_an_agent(&self) -> bool {
        matches!(self.state, JobState::Accepted | JobState::Running | JobState::Canceling)
    }

    pub fn is_reserved_by(&self, key: &str) -> bool {
        matches!(&self.state, JobState::Reserved { stack, .. } if stack == key)
    }

    pub fn cancel(&mut self) {
        match self.state {
            JobState::Over(_) => {}
            _ if self.is_with_an_agent() => self.state = JobState::Canceling,
            _ => (self.state, self.finished_at) = (JobState::Over(Conclusion::Cancelled), Some(crate::now())),
        }
    }

    pub fn finish(&mut self, exit_status: i32, signal_reason: Option<String>) {
        self.state = JobState::Over(match exit_status {
            _ if self.state == JobState::Canceling => Conclusion::Cancelled,
            0 => Conclusion::Success,
            _ => Conclusion::Failure,
        });
        (self.record.exit_status, self.record.signal_reason) = (Some(exit_status), signal_reason);
        self.finished_at = Some(crate::now());
    }

    pub fn state_name(&self) -> &'static str {
        match self.state {
            JobState::Waiting => "waiting",
            JobState::Scheduled => "scheduled",
            JobState::Reserved { .. } => "reserved",
            JobState::Accepted => "accepted",
            JobState::Running => "running",
            JobState::Canceling => "canceling",
            JobState::Over(Conclusion::Cancelled) => "canceled",
            JobState::Over(_) => "finished",
        }
    }

    pub fn view(&self) -> control::Job {
        let (status, conclusion) = match self.state {
            JobState::Over(conclusion) => (Status::Completed, Some(conclusion)),
            _ if self.started_at.is_some() => (Status::InProgress, None),
            _ => (Status::Queued, None),
        };
        control::Job {
            id: self.id,
            run_id: self.build as u64 + 1,
            run_attempt: 1,
            name: self.step.label.clone().unwrap_or_else(|| self.uuid.clone()),
            status,
            conclusion,
            runner: self.agent.clone(),
            log: String::from_utf8_lossy(&self.chunks.values().flatten().copied().collect::<Vec<_>>()).into_owned(),
            labels: self.rules.clone(),
            created_at: self.scheduled_at,
            started_at: self.started_at,
            completed_at: self.finished_at,
            first_step_at: None,
            runner_times: None,
            dispatch_seconds: 0.0,
            results_calls: Vec::new(),
            buildkite: Some(BuildkiteJob { state: self.state_name().into(), ..self.record.clone() }),
        }
    }
}
