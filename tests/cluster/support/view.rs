//! One look at a pool: in the cluster and at GitHub.

use std::{collections::BTreeSet, fmt};

use chrono::{DateTime, Utc};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use testbed::control::{Job, Runner};

use super::{Presence, Status, Value};

pub struct View {
    /// `Null` once the pool is gone.
    pub pool: Value,
    pub pods: Vec<Pod>,
    pub runners: Vec<Runner>,
    pub jobs: Vec<Job>,
}

pub trait JobExt {
    /// The log, without the lines that say what the job has used.
    fn output(&self) -> String;
}

impl JobExt for Job {
    fn output(&self) -> String {
        let is_summary = |line: &str| line.starts_with("Paddock measured ") || line.starts_with("  container ");
        self.log.split_inclusive('\n').filter(|line| !is_summary(line)).collect()
    }
}

pub trait PodExt {
    fn state(&self) -> &str;
    fn is_terminating(&self) -> bool;
    fn revision(&self) -> &str;
}

impl PodExt for Pod {
    fn state(&self) -> &str {
        &self.labels()["paddock.dev/state"]
    }

    fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    fn revision(&self) -> &str {
        &self.annotations()["paddock.dev/revision"]
    }
}

impl View {
    pub fn status(&self, field: &str) -> &Value {
        &self.pool["status"][field]
    }

    /// The condition, if it speaks of the present spec.
    pub fn condition(&self, kind: &str) -> &Value {
        let current = |condition: &&Value| {
            condition["type"] == kind && condition["observedGeneration"] == self.pool["metadata"]["generation"]
        };
        self.status("conditions").as_array().and_then(|all| all.iter().find(current)).unwrap_or(&Value::Null)
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready")["status"] == "True"
    }

    /// The names of the pods in `state` that are not terminating.
    pub fn names(&self, state: &str) -> BTreeSet<String> {
        self.pods
            .iter()
            .filter(|pod| pod.state() == state && !pod.is_terminating())
            .map(ResourceExt::name_any)
            .collect()
    }

    pub fn one(&self, state: &str) -> String {
        self.names(state).pop_first().unwrap_or_else(|| panic!("no pod is {state}"))
    }

    pub fn pod(&self, name: &str) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.name_any() == name)
    }

    pub fn job(&self, id: u64) -> &Job {
        self.jobs.iter().find(|job| job.id == id).unwrap()
    }

    /// How long after its job's end the pod's hold ends, in seconds.
    pub fn hold(&self, pod: &str) -> Option<i64> {
        let notes = self.pod(pod).filter(|pod| !pod.is_terminating())?.annotations();
        let time = |key: &str| Some(notes.get(key)?.parse::<DateTime<Utc>>().unwrap().timestamp());
        Some(time("paddock.dev/held-until")? - time("paddock.dev/finished-at")?)
    }

    pub fn all_jobs_passed(&self) -> bool {
        self.jobs.iter().all(|job| job.conclusion == Some(super::Conclusion::Success))
    }

    pub fn count_jobs(&self, status: Status) -> usize {
        self.jobs.iter().filter(|job| job.status == status).count()
    }

    /// Ready, with `replicas` idle pods and no other, each with its runner online and no other runner.
    pub fn is_settled(&self) -> bool {
        let (idle, wanted) = (self.names("idle"), self.pool["spec"]["replicas"].as_u64().unwrap_or_default() as usize);
        let online: BTreeSet<String> = self
            .runners
            .iter()
            .filter(|runner| runner.status == Presence::Online)
            .map(|runner| runner.name.clone())
            .collect();
        // Buildkite hears of a pod only when that has a job.
        let has_runners = self.pool["spec"]["buildkite"].is_null();
        self.is_ready()
            && self.condition("Reconciling").is_null()
            && [idle.len(), self.pods.len()] == [wanted; 2]
            && (!has_runners || self.runners.len() == wanted && online == idle)
            && *self.status("idle") == wanted
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "status: {}", self.pool["status"])?;
        for pod in &self.pods {
            writeln!(
                f,
                "pod {} {} terminating={} {:?}",
                pod.name_any(),
                pod.state(),
                pod.is_terminating(),
                pod.annotations().get("paddock.dev/report")
            )?;
        }
        self.runners
            .iter()
            .try_for_each(|runner| writeln!(f, "runner {} {:?} busy={}", runner.name, runner.status, runner.busy))?;
        self.jobs.iter().rev().take(10).try_for_each(|job| {
            writeln!(f, "job {} {:?} {:?} {:?} {:?}", job.id, job.status, job.conclusion, job.buildkite, job.log)
        })
    }
}
