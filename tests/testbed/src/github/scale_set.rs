//! A scale set: its one session, the jobs that it has been given, and the messages that tell of them.

use std::collections::{BTreeSet, VecDeque};

use serde_json::{Value, json};
use uuid::Uuid;

use super::world::{Job, Scope, Time};
use crate::control::AccountId;

const MESSAGE_HOLDS: usize = 50;

pub struct ScaleSet {
    pub id: u64,
    pub name: String,
    pub scope: Scope,
    pub group: usize,
    pub labels: Vec<String>,
    /// Those that an old Enterprise Server was asked for and did not keep.
    pub dropped_labels: Vec<String>,
    pub account: Option<AccountId>,
    pub session: Option<Session>,
    pub capacity: usize,
    /// Whether jobs must be acquired, as on an old Enterprise Server. github.com assigns them outright.
    pub offers_first: bool,
    /// Until these are acquired, no runner gets them.
    pub offered: BTreeSet<u64>,
    pub assigned: BTreeSet<u64>,
    pub running: BTreeSet<u64>,
    news: VecDeque<Value>,
    /// It is sent again until it is acknowledged, to a later session too.
    pub unacknowledged: Option<(u64, String)>,
    last_message: u64,
}

pub struct Session {
    pub id: Uuid,
    pub token: String,
    pub token_expires_at: Time,
    pub times_out_at: Time,
}

impl Session {
    pub fn until(times_out_at: Time) -> Self {
        Self { id: Uuid::new_v4(), token: String::new(), token_expires_at: crate::now(), times_out_at }
    }
}

impl ScaleSet {
    pub fn new(id: u64, scope: Scope, account: Option<AccountId>) -> Self {
        Self {
            id,
            name: String::new(),
            scope,
            group: 1,
            labels: Vec::new(),
            dropped_labels: Vec::new(),
            account,
            session: None,
            capacity: 0,
            offers_first: false,
            offered: BTreeSet::new(),
            assigned: BTreeSet::new(),
            running: BTreeSet::new(),
            news: VecDeque::new(),
            unacknowledged: None,
            last_message: 0,
        }
    }

    pub fn set_labels(&mut self, mut labels: Vec<String>, keeps_only_one: bool) {
        self.dropped_labels = if keeps_only_one { labels.split_off(labels.len().min(1)) } else { Vec::new() };
        self.labels = labels;
    }

    pub fn next_message(&mut self) -> Option<(u64, String)> {
        if self.unacknowledged.is_none() && !self.news.is_empty() {
            self.last_message += 1;
            let items: Value = self.news.drain(..self.news.len().min(MESSAGE_HOLDS)).collect();
            self.unacknowledged = Some((self.last_message, items.to_string()));
        }
        self.unacknowledged.clone()
    }

    /// Gives it `job` if that fits.
    pub fn consider(&mut self, job: &Job) {
        let (id, has) =
            (job.view.id, |wanted: &String| self.labels.iter().any(|label| label.eq_ignore_ascii_case(wanted)));
        let is_new = !self.offered.contains(&id) && !self.assigned.contains(&id);
        let fits = self.scope.serves(&job.repository) && job.view.labels.iter().all(has);
        if !(is_new && fits && self.offered.len() + self.assigned.len() < self.capacity) {
            return;
        }
        if self.offers_first {
            self.offered.insert(id);
            self.tell("JobAvailable", job);
        } else {
            self.assign(job);
        }
    }

    pub fn assign(&mut self, job: &Job) {
        self.assigned.insert(job.view.id);
        self.tell("JobAssigned", job);
    }

    /// Takes note that `job` has started or ended.
    pub fn follow(&mut self, job: &Job) {
        let id = job.view.id;
        if job.view.completed_at.is_none() && self.assigned.contains(&id) {
            self.running.insert(id);
            self.tell("JobStarted", job);
        } else if self.assigned.remove(&id) | self.offered.remove(&id) {
            self.running.remove(&id);
            self.tell("JobCompleted", job);
        }
    }

    fn tell(&mut self, kind: &str, Job { view, guid, repository, .. }: &Job) {
        let (owner, name) = repository.0.split_once('/').unwrap_or_default();
        let request = if self.offers_first { view.id } else { 0 };
        let item = json!({
            "messageType": kind, "runnerRequestId": request, "jobId": guid, "ownerName": owner, "repositoryName": name,
            "workflowRunId": view.run_id, "requestLabels": view.labels, "queueTime": view.created_at,
            "runnerName": view.runner.as_deref().unwrap_or_default(),
        });
        self.news.push_back(item);
    }

    /// `phantoms` are jobs that it counts and does not have.
    pub fn statistics(&self, phantoms: usize) -> Value {
        json!({
            "totalAvailableJobs": self.offered.len(), "totalAcquiredJobs": 0,
            "totalAssignedJobs": self.assigned.len() + phantoms, "totalRunningJobs": self.running.len(),
        })
    }

    pub fn body(&self) -> Value {
        let labels: Vec<Value> = self.labels.iter().map(|name| json!({"type": "System", "name": name})).collect();
        json!({"id": self.id, "name": self.name, "runnerGroupId": self.group, "labels": labels, "runnerSetting": {"disableUpdate": true}})
    }
}
