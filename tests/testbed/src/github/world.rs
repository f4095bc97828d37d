//! All that the simulated GitHub knows, and what time does to it.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use chrono::{DateTime, TimeDelta, Utc};
use jsonwebtoken::DecodingKey;
use tokio::sync::watch;
use uuid::Uuid;

use super::{
    deliveries::Subscriber,
    dispatch::Dispatch,
    quota::{Resource, Usage},
    scale_set::ScaleSet,
};
use crate::{
    control::{self, AccountId, Conclusion, Fault, Presence, RequestShape, Status},
    rsa_parameters::RsaParameters,
    workflow::Workflow,
};

pub type Time = DateTime<Utc>;

/// The one account that exists. Every App is installed on it, and it has a repository of any name.
pub const ORGANIZATION: &str = "acme";
/// The enterprise that owns it.
pub const ENTERPRISE: &str = "enterprises/acme-corp";
const REQUEUE_AFTER: TimeDelta = TimeDelta::seconds(60);
/// How long the job of a runner that has fallen silent goes on.
const LOCK: TimeDelta = TimeDelta::seconds(570);

pub struct World {
    last_id: u64,
    pub accounts: HashMap<AccountId, Account>,
    pub usage: HashMap<(AccountId, Resource), Usage>,
    /// Every just-in-time runner gets this one, because making a key is slow.
    pub runner_key: RsaParameters,
    pub access_tokens: HashMap<String, Grant>,
    /// Those that were narrowed to reading these repositories.
    pub read_only_tokens: HashMap<String, Vec<String>>,
    pub registration_tokens: HashMap<String, (Grant, Scope)>,
    pub tenant_tokens: HashMap<String, (Grant, Scope)>,
    pub scale_sets: BTreeMap<u64, ScaleSet>,
    pub subscribers: Vec<Subscriber>,
    pub runners: BTreeMap<u64, Runner>,
    /// The client ids of runners that were erased without their listeners being told.
    pub ghosts: BTreeSet<Uuid>,
    pub jobs: BTreeMap<u64, Job>,
    pub queue: BTreeSet<u64>,
    pub requests: VecDeque<control::Request>,
    pub faults: Vec<ActiveFault>,
    pub cache: super::results::Cache,
    pub operator_calls: u64,
    pub archive_downloads: BTreeMap<String, u32>,
}

pub struct Account {
    /// `None` for a personal token.
    pub public_key: Option<DecodingKey>,
    pub dispatches_at_once: bool,
    pub shapes: BTreeSet<RequestShape>,
}

#[derive(Clone, Copy)]
pub struct Grant {
    pub account: AccountId,
    pub issued_at: Time,
    pub expires_at: Time,
}

/// `acme`, `acme/app` or `enterprises/acme-corp`, in lower case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope(pub String);

impl Scope {
    pub fn find(full_name: &str) -> Option<Self> {
        let lower = full_name.to_lowercase();
        let ours = matches!(lower.split('/').collect::<Vec<_>>()[..], [ORGANIZATION] | [ORGANIZATION, _]);
        (ours || lower == ENTERPRISE).then_some(Self(lower))
    }

    pub fn is_repository(&self) -> bool {
        self.0 != ORGANIZATION && self.0 != ENTERPRISE
    }

    /// The names of its runner groups, whose ids count from 1. The last is past the first page.
    pub fn groups(&self) -> Vec<String> {
        let fillers = (4..=110).map(|id| format!("group-{id}"));
        let all =
            ["Default", "team-a", "team-b"].map(String::from).into_iter().chain(fillers).chain(["Last Group".into()]);
        all.take(if self.is_repository() { 1 } else { usize::MAX }).collect()
    }

    pub fn serves(&self, repository: &Self) -> bool {
        self == repository || !self.is_repository()
    }
}

pub struct ActiveFault {
    pub fault: Fault,
    pub account: Option<AccountId>,
    pub until: Time,
}

pub struct Runner {
    pub id: u64,
    pub name: String,
    pub scope: Scope,
    pub labels: Vec<String>,
    pub group: String,
    pub scale_set: Option<u64>,
    pub version: String,
    pub ephemeral: bool,
    pub account: Option<AccountId>,
    pub client_id: Uuid,
    pub session: Option<Uuid>,
    pub registered_at: Time,
    pub online_since: Option<Time>,
    pub last_heard: Time,
    /// Its open polls wait on this, so that news for one runner does not wake thousands.
    pub wake_up: watch::Sender<()>,
    pub dispatch: Option<Dispatch>,
    pub work: Work,
    pub inbox: VecDeque<serde_json::Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    None,
    /// The runner is busy from here on, though it may not know yet.
    Assigned {
        job: u64,
        at: Time,
    },
    Running {
        job: u64,
    },
    /// An ephemeral runner stays listed for a moment after its job.
    Spent {
        until: Time,
    },
}

#[derive(Clone)]
pub struct Job {
    pub view: control::Job,
    pub origin: control::Origin,
    pub guid: Uuid,
    pub repository: Scope,
    pub workflow: Workflow,
    /// The last runner that it was dispatched to.
    pub sent_to: Option<u64>,
    /// `None` draws the time that the job takes to reach a runner.
    pub delay: Option<TimeDelta>,
    /// The job has this while it runs.
    pub token: Option<String>,
}

impl Runner {
    pub fn is_busy(&self) -> bool {
        matches!(self.work, Work::Assigned { .. } | Work::Running { .. })
    }

    pub fn is_polling(&self) -> bool {
        !self.wake_up.is_closed()
    }

    pub fn presence(&self) -> Presence {
        let polling = self.session.is_some() && crate::now() - self.last_heard < TimeDelta::seconds(5);
        if polling { Presence::Online } else { Presence::Offline }
    }

    pub fn can_run(&self, job: &Job, sets: &BTreeMap<u64, ScaleSet>) -> bool {
        if let Some(set) = self.scale_set {
            return sets.get(&set).is_some_and(|set| set.assigned.contains(&job.view.id));
        }
        let has = |wanted: &String| self.labels.iter().any(|label| label.eq_ignore_ascii_case(wanted));
        self.scope.serves(&job.repository) && job.view.labels.iter().all(has)
    }
}

impl World {
    pub fn new() -> Self {
        Self {
            last_id: 1000,
            accounts: HashMap::new(),
            usage: HashMap::new(),
            runner_key: RsaParameters::generate().expect("the parameters are fixed"),
            access_tokens: HashMap::new(),
            read_only_tokens: HashMap::new(),
            registration_tokens: HashMap::new(),
            tenant_tokens: HashMap::new(),
            scale_sets: BTreeMap::new(),
            subscribers: Vec::new(),
            runners: BTreeMap::new(),
            ghosts: BTreeSet::new(),
            jobs: BTreeMap::new(),
            queue: BTreeSet::new(),
            requests: VecDeque::new(),
            faults: Vec::new(),
            cache: Default::default(),
            operator_calls: 0,
            archive_downloads: BTreeMap::new(),
        }
    }

    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// When `fault` ends for `account`, if it is in force.
    pub fn suffers_until(&self, fault: Fault, account: Option<AccountId>) -> Option<Time> {
        let applies =
            |active: &&ActiveFault| active.fault == fault && (active.account.is_none() || active.account == account);
        self.faults.iter().filter(applies).map(|active| active.until).filter(|until| *until > crate::now()).max()
    }

    pub fn suffers(&self, fault: Fault, account: Option<AccountId>) -> bool {
        self.suffers_until(fault, account).is_some()
    }

    /// How far the times that GitHub states are from the true ones.
    pub fn skew(&self, account: Option<AccountId>) -> TimeDelta {
        if self.suffers(Fault::ClockSkew, account) { TimeDelta::minutes(20) } else { TimeDelta::zero() }
    }

    pub fn clock(&self, account: Option<AccountId>) -> Time {
        crate::now() + self.skew(account)
    }

    pub fn grant(&self, account: AccountId) -> Grant {
        let life =
            if self.suffers(Fault::ShortTokens, Some(account)) { TimeDelta::seconds(8) } else { TimeDelta::hours(1) };
        Grant { account, issued_at: crate::now(), expires_at: crate::now() + life }
    }

    pub fn add_runner(&mut self, name: &str, scope: Scope, labels: Vec<String>) -> &mut Runner {
        let id = self.new_id();
        self.runners.entry(id).or_insert(Runner {
            id,
            name: name.into(),
            scope,
            labels,
            group: "Default".into(),
            scale_set: None,
            version: "2.336.0".into(),
            ephemeral: false,
            account: None,
            // So that a runner is found without a search.
            client_id: Uuid::from_u64_pair(id, fastrand::u64(..)),
            session: None,
            registered_at: crate::now(),
            online_since: None,
            wake_up: watch::Sender::new(()),
            last_heard: crate::now(),
            dispatch: None,
            work: Work::None,
            inbox: VecDeque::new(),
        })
    }

    pub fn runner_with(&mut self, client_id: Uuid) -> Option<&mut Runner> {
        self.runners.get_mut(&client_id.as_u64_pair().0).filter(|runner| runner.client_id == client_id)
    }

    /// A job that is a run by itself.
    pub fn new_job(&mut self, repository: &Scope, labels: &[String], workflow: &Workflow) -> Job {
        let id = self.new_id();
        let view = control::Job {
            id,
            run_id: id,
            run_attempt: 1,
            name: format!("job-{id}"),
            status: Status::Queued,
            conclusion: None,
            runner: None,
            log: String::new(),
            labels: labels.into(),
            created_at: crate::now(),
            started_at: None,
            completed_at: None,
            first_step_at: None,
            runner_times: None,
            dispatch_seconds: 0.0,
            results_calls: Vec::new(),
            buildkite: None,
        };
        Job {
            view,
            origin: Default::default(),
            guid: Uuid::new_v4(),
            repository: repository.clone(),
            workflow: workflow.clone(),
            sent_to: None,
            delay: None,
            token: None,
        }
    }

    pub fn enqueue(&mut self, job: Job) -> u64 {
        let id = job.view.id;
        self.jobs.insert(id, job);
        self.queue.insert(id);
        self.announce(id);
        id
    }

    /// Tells whoever listens that a job has been queued, has started or has ended.
    pub fn announce(&mut self, id: u64) {
        let Some(job) = self.jobs.get(&id) else { return };
        self.subscribers.iter_mut().for_each(|subscriber| subscriber.tell(job));
        self.scale_sets.values_mut().for_each(|set| set.follow(job));
    }

    pub fn remove_scale_set(&mut self, id: u64) {
        self.scale_sets.remove(&id);
        self.runners.retain(|_, runner| runner.scale_set != Some(id));
    }

    /// Ends a job, and frees or spends the runner that had it.
    pub fn conclude(&mut self, id: u64, conclusion: Conclusion) {
        self.queue.remove(&id);
        let Some(job) = self.jobs.get_mut(&id).filter(|job| job.view.status != Status::Completed) else { return };
        (job.view.status, job.view.conclusion, job.view.completed_at) =
            (Status::Completed, Some(conclusion), Some(crate::now()));
        self.announce(id);
        let has_it =
            |runner: &&Runner| matches!(runner.work, Work::Running { job } | Work::Assigned { job, .. } if job == id);
        let Some((runner, account)) = self.runners.values().find(has_it).map(|runner| (runner.id, runner.account))
        else {
            return;
        };
        if self.suffers(Fault::HastyDeregistration, account) {
            self.runners.remove(&runner);
        } else if let Some(runner) = self.runners.get_mut(&runner) {
            let spent = runner.ephemeral && matches!(runner.work, Work::Running { .. });
            runner.work = if spent { Work::Spent { until: crate::now() + TimeDelta::seconds(1) } } else { Work::None };
        }
    }

    pub fn let_time_pass(&mut self) {
        let now = crate::now();
        self.faults.retain(|active| active.until > now);
        self.runners.retain(|_, runner| !matches!(runner.work, Work::Spent { until } if until <= now));
        self.runners.values_mut().filter(|runner| runner.is_polling()).for_each(|runner| runner.last_heard = now);

        let lock = |runner: &Runner| {
            if self.suffers(Fault::ShortLocks, runner.account) { TimeDelta::seconds(3) } else { LOCK }
        };
        let silent = self.runners.values().filter(|runner| now - runner.last_heard > lock(runner));
        let abandoned: Vec<u64> = silent
            .filter_map(|runner| if let Work::Running { job } = runner.work { Some(job) } else { None })
            .collect();
        for id in abandoned {
            self.jobs.entry(id).and_modify(|job| {
                job.view.log.push_str("The self-hosted runner lost communication with the server.\n")
            });
            self.conclude(id, Conclusion::Failure);
        }

        for runner in self.runners.values_mut() {
            if let Work::Assigned { job, at } = runner.work
                && now - at > REQUEUE_AFTER
            {
                (runner.work, runner.inbox) = (Work::None, VecDeque::new());
                self.queue.insert(job);
            }
        }
    }
}
