//! The RunnerTask resource. The comments on its fields are what `kubectl explain` prints.

use std::time::Duration;

use k8s_openapi::{
    DeepMerge,
    api::core::v1::{Container, EnvVar, PodTemplateSpec},
};
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::status::RunnerTaskStatus;
use crate::{GoDuration, Lenient, PoolKey, RunnerPoolSpec, duration::duration_or};

#[derive(CustomResource, KubeSchema, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(
    group = "paddock.dev",
    version = "v1alpha1",
    kind = "RunnerTask",
    namespaced,
    shortname = "rt",
    status = "RunnerTaskStatus",
    doc = "A RunnerTask runs a script or containers in a pool's environment, once or on a schedule. It becomes a Job or a CronJob of the same name.",
    printcolumn(name = "Pool", type_ = "string", json_path = ".spec.pool"),
    printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Succeeded\")].reason"),
    printcolumn(name = "Started", type_ = "date", json_path = ".status.startTime"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster", priority = "1"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[?(@.type==\"Succeeded\")].message", priority = "1"),
    validation = Rule::new("size(self.metadata.name) <= 52").message("a task's name may have at most 52 characters, as a CronJob's may")
)]
#[x_kube(
    validation = Rule::new("[has(self.script), has(self.command), has(self.steps)].exists_one(set, set)")
        .message("set exactly one of script, command and steps"),
    validation = Rule::new("has(self.cluster) ? has(oldSelf.cluster) && self.cluster == oldSelf.cluster : !has(oldSelf.cluster)")
        .message("cluster is immutable, because the task's Jobs are there; create another task")
)]
#[serde(rename_all = "camelCase")]
/// What runs, where and when. An edit reaches the next run, and never one that has begun.
pub struct RunnerTaskSpec {
    /// A pool in this namespace, whose `template`, `workVolume`, `runnerDirectory` and `docker` the task starts from.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 46))]
    pub pool: Option<String>,

    /// A git repository to clone into `/workspace`, which is the working directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,

    /// The path of a script in the source. Set exactly one of this, `command` and `steps`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub script: Option<String>,

    /// A command, as argv. No shell reads it, and `$(VAR)` is not expanded.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub command: Option<Vec<String>>,

    /// Containers that run in parallel. Each starts as a copy of the runner's container, and its own fields override that. The task succeeds if they all do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<Lenient<Vec<Container>>>,

    /// Whether the first step to fail stops the others.
    #[serde(default)]
    pub fail_fast: bool,

    /// Containers that start before the steps, and are stopped after them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sidecars: Option<Lenient<Vec<Container>>>,

    /// Variables for every step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env: Option<Lenient<Vec<EnvVar>>>,

    /// A pod template that is merged into the pool's. Containers, volumes and variables are merged by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Lenient<PodTemplateSpec>>,

    /// How long a run may take, with all its retries. Defaults to `6h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Lenient<GoDuration>>,

    /// How often a run that fails is tried again, in a fresh pod. Defaults to 0.
    #[serde(default)]
    #[schemars(range(min = 0, max = 100))]
    pub retries: u8,

    /// How long a finished run's Job and logs are kept. The task and its status stay. Defaults to as long as the task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_after_finished: Option<Lenient<GoDuration>>,

    /// Five cron fields, such as `0 4 * * *`, or a macro such as `@daily`. Without it, the task runs once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 100))]
    pub schedule: Option<String>,

    /// The schedule's zone, such as `Europe/Berlin`. Defaults to UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,

    /// Keeps new runs from starting. A run that has begun continues.
    #[serde(default)]
    pub suspend: bool,

    /// What happens when a run is due while the previous run is still active. With `Forbid`, the default, the new run waits. With `Allow`, both run. With `Replace`, the previous run is ended.
    #[serde(default)]
    pub concurrency_policy: Concurrency,

    /// How many scheduled runs that succeeded are kept. Defaults to 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub successful_jobs_history_limit: Option<u8>,

    /// How many scheduled runs that failed are kept. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub failed_jobs_history_limit: Option<u8>,

    /// The name of one of the policy's `clusters`, in which the task runs instead of in this cluster. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub cluster: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// An `https`, `http`, `ssh` or `git` address, or `git@host:path`. It may hold no password.
    #[schemars(length(min = 1, max = 1024))]
    pub url: String,

    /// A branch, a tag or a commit. Defaults to the repository's default branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub r#ref: Option<String>,

    /// How many commits to fetch, or 0 for all. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<u16>,

    /// Whether to clone the submodules too, recursively.
    #[serde(default)]
    pub submodules: bool,

    /// A Secret in this namespace with `token`, or `username` and `password`, or `ssh-privatekey` and `known_hosts`. Not needed for a repository that the pool's own App can read.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub credential_secret_name: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Concurrency {
    Allow,
    #[default]
    Forbid,
    Replace,
}

fn listed<T>(field: &Option<Lenient<Vec<T>>>) -> &[T] {
    field.as_ref().and_then(Lenient::get).map_or(&[], Vec::as_slice)
}

impl RunnerTaskSpec {
    pub fn steps(&self) -> &[Container] {
        listed(&self.steps)
    }

    pub fn sidecars(&self) -> &[Container] {
        listed(&self.sidecars)
    }

    pub fn env(&self) -> &[EnvVar] {
        listed(&self.env)
    }

    pub fn timeout(&self) -> Duration {
        duration_or(&self.timeout, Duration::from_hours(6))
    }

    pub fn ttl_after_finished(&self) -> Option<Duration> {
        self.ttl_after_finished.as_ref()?.get().map(GoDuration::length)
    }

    /// `pool`'s spec with this task's template merged into it. With no pool, the defaults are used.
    pub fn environment(&self, pool: Option<&RunnerPoolSpec>) -> RunnerPoolSpec {
        let defaults = || serde_json::from_str("{}").expect("every field has a default");
        let mut spec: RunnerPoolSpec = pool.cloned().unwrap_or_else(defaults);
        let mut template = spec.template.as_ref().and_then(Lenient::get).cloned().unwrap_or_default();
        // A pool ignores the grace period in its template, so a task does not inherit it.
        template.spec.iter_mut().for_each(|pod| pod.termination_grace_period_seconds = None);
        template.merge_from(self.template.as_ref().and_then(Lenient::get).cloned().unwrap_or_default());
        spec.template = Some(Lenient::Read(template.into()));
        spec
    }
}

impl RunnerTask {
    pub fn key(&self) -> PoolKey {
        PoolKey::new(self.metadata.namespace.as_deref().unwrap_or_default(), &self.name_any())
    }

    pub fn id(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn pool_key(&self) -> Option<PoolKey> {
        Some(PoolKey::new(&self.key().namespace, self.spec.pool.as_ref()?))
    }
}
