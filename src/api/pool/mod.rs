//! The RunnerPool resource. The comments on its fields are what `kubectl explain` prints.

#![allow(dead_code, reason = "KubeSchema copies the spec's type, and nothing calls what serde derives for the copy")]

mod children;
mod class;
mod rules;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use k8s_openapi::api::core::v1::{PodTemplateSpec, Volume};
use kube::{CustomResource, KubeSchema, ResourceExt};
use paddock_protocol::layout;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use self::rules::{immutable, immutable_in_buildkite, needs_registration};
use crate::{
    Buildkite, Cache, Capabilities, ContainerJobs, Docker, ExistingScaleSet, GoDuration, Hold, Lenient, Notifications,
    PoolKey, RegistrationKind, RunnerPoolStatus, ScaleSetId, Schedule, Scope, duration::duration_or, names,
};

#[derive(CustomResource, KubeSchema, Clone, Debug, Serialize, Deserialize)]
#[kube(
    group = "paddock.dev",
    version = "v1alpha1",
    kind = "RunnerPool",
    namespaced,
    shortname = "rp",
    status = "RunnerPoolStatus",
    doc = "A RunnerPool keeps pods ready for the jobs of GitHub Actions or Buildkite. Each runs one job. Workflows reach the pool with `runs-on: <namespace>/<name>`, and Buildkite's steps by its queue.",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Scope", type_ = "string", json_path = ".status.scope"),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".status.desired"),
    printcolumn(name = "Starting", type_ = "integer", json_path = ".status.starting"),
    printcolumn(name = "Idle", type_ = "integer", json_path = ".status.idle"),
    printcolumn(name = "Busy", type_ = "integer", json_path = ".status.busy"),
    printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waitingJobs", priority = "1"),
    printcolumn(name = "Cause", type_ = "string", json_path = ".status.demand.cause", priority = "1"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Held", type_ = "integer", json_path = ".status.held", priority = "1"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.runnerVersion", priority = "1"),
    printcolumn(name = "Digest", type_ = "string", json_path = ".status.images[0].digest", priority = "1"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = "1"
    ),
    validation = Rule::new("size(self.metadata.name) <= 46")
        .message("a pool's name may have at most 46 characters, because its runners are named after it")
)]
#[x_kube(
    validation = Rule::new("[has(self.organization), has(self.repository), has(self.enterprise), has(self.buildkite)].exists_one(set, set)")
        .message("set exactly one of organization, repository, enterprise and buildkite"),
    validation = needs_registration("sharedCredential", |it| !it.stores_token, ", because a registration token administers every team's runners"),
    validation = Rule::new("!(has(self.sharedCredential) && has(self.credentialSecretName))")
        .message("set either sharedCredential or credentialSecretName"),
    validation = Rule::new("!(has(self.runnerGroup) && has(self.repository))")
        .message("a repository has no runner groups; remove runnerGroup"),
    validation = needs_registration("scaleSetName", |it| it.has_scale_set, ""),
    validation = immutable("organization"),
    validation = immutable("repository"),
    validation = immutable("enterprise"),
    validation = immutable("githubUrl"),
    validation = immutable_in_buildkite("queue"),
    validation = immutable_in_buildkite("endpoint")
)]
#[serde(remote = "Self", rename_all = "camelCase")]
#[schemars(rename = "RunnerPoolSpec")]
/// Where the runners register, how many there are, and what their pods look like.
pub struct RunnerPoolSpec {
    /// The organization whose repositories may use the runners. Set exactly one of this, `repository`, `enterprise` and `buildkite`. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 100))]
    pub organization: Option<String>,

    /// The one repository that may use the runners, as `owner/name`. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 201))]
    pub repository: Option<String>,

    /// The slug of the enterprise whose organizations may use the runners. It needs a personal token, as GitHub lets no App manage these. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 100))]
    pub enterprise: Option<String>,

    /// Makes the pool run the jobs of a Buildkite queue. Such a pool cannot have `githubUrl`, `registration`, `runnerGroup`, `runnerDirectory`, `containerJobs` or `rerunInterrupted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buildkite: Option<Buildkite>,

    /// The address of the GitHub to register with (github.com, GHE.com or Enterprise Server), which the policy's `githubUrls` must list. Defaults to the first of those. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 300))]
    pub github_url: Option<String>,

    /// The Secret, in the pool's namespace, that holds `app-id` and `app-private-key`, or `token`. Defaults to `github-credentials`. For Buildkite it holds `buildkite-agent-token`, and defaults to `buildkite-credentials`. A change takes effect at once and replaces no pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub credential_secret_name: Option<String>,

    /// Instead of `credentialSecretName`: a credential that the policy lends to this namespace. Needs `registration: JIT` or `ScaleSet`, or `buildkite`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub shared_credential: Option<String>,

    /// The RunnerClass whose fields this pool's own merge over. Defaults to the policy's `defaultClass`, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub class: Option<String>,

    /// How runners register. With `Token`, the default, the pool keeps a registration token in a Secret and a job costs no API call. With `JIT`, no token enters the namespace and each runner costs one call. With `ScaleSet`, GitHub also tells the pool of waiting jobs. A change is tried in one pod first, and then replaces the idle pods.
    #[serde(default)]
    pub registration: RegistrationKind,

    /// What `runs-on` says for a `ScaleSet` pool. Defaults to `<namespace>-<name>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub scale_set_name: Option<String>,

    /// What to do about a scale set of that name that the pool did not make. `Refuse`, the default, leaves it alone. With `Join`, the pool's warm runners take its jobs, and the set stays another controller's; a pool that owns its set gives it up. `Adopt` joins the set, and takes it over as soon as nobody else has a session on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub existing_scale_set: Option<ExistingScaleSet>,

    /// The name of the runner group to join, in an organization or an enterprise. Defaults to GitHub's default group. A change replaces the idle pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub runner_group: Option<String>,

    /// More labels for `runs-on`. Each has no comma and at most 256 characters. Runners always have `<namespace>/<name>`; that form and `paddock-owner-*` are reserved. For Buildkite these are the agents' tags, such as `os=linux`. A change replaces the idle pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 90))]
    pub labels: Vec<String>,

    /// Whether runners also have the labels `self-hosted`, `Linux` and their architecture. Defaults to true; a scale set never has them. A change replaces the idle pods.
    #[serde(default = "yes")]
    pub default_labels: bool,

    /// How many idle runners to keep warm, in addition to the busy ones. Defaults to 1. On a pool, this is what `kubectl scale` sets.
    #[serde(default = "default_replicas")]
    #[schemars(range(min = 0, max = 10000))]
    pub replicas: u32,

    /// The most pods that the pool may have, idle, busy and held together. Wins over `replicas`, and the policy may lower it. Defaults to 100. Lowering it ends no job.
    #[serde(default = "default_max_runner_pods")]
    #[schemars(range(min = 1, max = 10000))]
    pub max_runner_pods: u32,

    /// Periods in which the pool keeps another number of idle runners than `replicas`. If several are active, the highest number applies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub schedules: Vec<Schedule>,

    /// `{}` has Paddock learn how many idle runners the pool's jobs need at each time. `replicas`, or the active schedule's number, is then the least that it keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_warm: Option<crate::AutoWarm>,

    /// How many placeholder pods to keep, each with the runner's image and the size of its pod. Any other pod displaces one at once, and the cluster's autoscaler then adds a node ahead of need.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 10000))]
    pub headroom: Option<u32>,

    /// How long a runner that was added for waiting jobs may stay idle before it is removed. Defaults to `2m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_down_delay: Option<Lenient<GoDuration>>,

    /// Retires the idle runners and starts none. Running jobs finish.
    #[serde(default)]
    pub suspend: bool,

    /// A pod template. The container named `runner` is the runner; leave out its `command`. Other containers become sidecars. A change is tried in one pod first, and replaces the idle pods once that pod listens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Lenient<PodTemplateSpec>>,

    /// Where the image keeps the runner: the directory that holds `bin/Runner.Listener`. Defaults to `/home/runner`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runner_directory: Option<String>,

    /// The source of the volume `work`, which is mounted at `_work` in the runner's directory. Written like a pod's volume without `name`. Defaults to an emptyDir. On a volume that outlives its pod, each pod gets a new directory, which is removed with the pod. With `containerJobs`, it must be an emptyDir or an ephemeral volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work_volume: Option<Lenient<Volume>>,

    /// Where the runner's image keeps `paddock-agent`, if it has it. The pod then needs no access to Paddock's image, and has no init container unless the pool sets `docker` or `containerJobs`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_path: Option<String>,

    /// `{}` adds dockerd, as a privileged sidecar that runs as root, and `{rootless: true}` runs it as an ordinary user. A container named `dind` in the template tunes it. The runner registers once Docker answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub docker: Option<Docker>,

    /// `{}` runs the `container:`, `services:` and `docker://` actions of workflows as containers of the runner's pod, with no privilege and no Docker. A container named `job` in the template tunes them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_jobs: Option<ContainerJobs>,

    /// `{}` serves `actions/cache`, and the actions that use it, from Paddock's store. It can also list images and actions for idle pods to fetch. A change replaces the idle pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache: Option<Cache>,

    /// A command, as argv, that runs in the runner's container before the runner registers. `$(VAR)` is not expanded. If it fails, the pod is replaced, and its last three lines of standard error go into a condition, so keep secrets out of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setup_command: Vec<String>,

    /// How long `setupCommand` may take. Defaults to `30m`; at least `1s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup_timeout: Option<Lenient<GoDuration>>,

    /// The age at which an idle pod is replaced, and how often the images' tags are looked up again. Each pod is replaced up to a tenth earlier, so that they do not all go at once. Defaults to `24h`; at least `10s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recreate_deadline: Option<Lenient<GoDuration>>,

    /// How long a job may go on once its pod is deleted or evicted. It is the pod's termination grace period. Defaults to `6h`, a workflow's default time limit; at least `10s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_timeout: Option<Lenient<GoDuration>>,

    /// Whether a busy or held pod refuses eviction and is marked so that Cluster Autoscaler and Karpenter leave its node alone, and whether a drain waits for an idle pod's replacement. Defaults to true. A pool with `containerJobs` refuses the eviction of a busy pod even if this is false.
    #[serde(default = "yes")]
    pub deny_disruption: bool,

    /// `{}` keeps a failed job's pod, with its workspace and sidecars, for `paddock shell`. A change applies to the pods already held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,

    /// Re-runs, once, a job whose pod was evicted or lost, unless the job went over its own memory or disk limit. The credential needs the permission Actions (write).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rerun_interrupted: bool,

    /// Where to send notifications of jobs' results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notifications: Option<Notifications>,

    #[serde(skip)]
    pub written: Written,
}

/// Which fields the pool's author has written, as opposed to those that are defaults or a class's.
#[derive(Clone, Debug)]
pub enum Written {
    Keys(Vec<String>),
    /// The spec has been merged with a class, and had these fields before.
    Fields(Arc<Map<String, Value>>),
}

impl Default for Written {
    fn default() -> Self {
        Self::Keys(Vec::new())
    }
}

impl Serialize for RunnerPoolSpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for RunnerPoolSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Map::deserialize(deserializer)?;
        let written = Written::Keys(fields.keys().cloned().collect());
        Ok(Self { written, ..Self::deserialize(Value::Object(fields)).map_err(serde::de::Error::custom)? })
    }
}

/// The name of the Secret that holds a pool's credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CredentialSource<'a> {
    /// The Secret is in the pool's namespace.
    Own(&'a str),
    /// The Secret is in the controller's namespace.
    Shared(&'a str),
}

fn yes() -> bool {
    true
}

fn default_replicas() -> u32 {
    1
}

fn default_max_runner_pods() -> u32 {
    100
}

impl RunnerPoolSpec {
    pub fn provider(&self) -> RegistrationKind {
        if self.buildkite.is_some() { RegistrationKind::of_a_queue() } else { self.registration }
    }

    pub fn capabilities(&self) -> Capabilities {
        self.provider().capabilities()
    }

    /// The organization, repository, enterprise or queue.
    pub fn scope_name(&self) -> Option<String> {
        self.buildkite.as_ref().map(|it| it.queue.clone()).or_else(|| Some(self.scope()?.full_name()))
    }

    pub fn scope(&self) -> Option<Scope> {
        match (&self.organization, &self.repository, &self.enterprise) {
            (Some(name), None, None) => Scope::organization(name),
            (None, Some(full_name), None) => Scope::repository(full_name),
            (None, None, Some(slug)) => Scope::enterprise(slug),
            _ => None,
        }
    }

    pub fn credential(&self) -> CredentialSource<'_> {
        let own = CredentialSource::Own(self.credential_secret_name());
        self.shared_credential.as_deref().map_or(own, CredentialSource::Shared)
    }

    pub fn credential_secret_name(&self) -> &str {
        let default = if self.buildkite.is_some() { Buildkite::DEFAULT_SECRET } else { "github-credentials" };
        self.credential_secret_name.as_deref().filter(|name| !name.is_empty()).unwrap_or(default)
    }

    pub fn runner_directory(&self) -> &str {
        self.runner_directory.as_deref().map_or("/home/runner", |directory| directory.trim_end_matches('/'))
    }

    pub fn work_directory(&self) -> String {
        self.capabilities()
            .driver
            .map_or_else(|| format!("{}/_work", self.runner_directory()), |_| layout::WORKSPACE.into())
    }

    /// Whether the pool's jobs use the store as their `actions/cache`.
    pub fn has_actions_cache(&self) -> bool {
        self.cache.is_some() && self.capabilities().driver.is_none()
    }

    pub fn has_rootless_docker(&self) -> bool {
        self.docker.as_ref().is_some_and(|docker| docker.rootless)
    }

    pub fn setup_timeout(&self) -> Duration {
        duration_or(&self.setup_timeout, Duration::from_mins(30))
    }

    pub fn recreate_deadline(&self) -> Duration {
        duration_or(&self.recreate_deadline, Duration::from_hours(24))
    }

    pub fn scale_down_delay(&self) -> Duration {
        duration_or(&self.scale_down_delay, Duration::from_mins(2))
    }

    pub fn drain_timeout(&self) -> Duration {
        duration_or(&self.drain_timeout, Duration::from_hours(6))
    }
}

impl RunnerPool {
    pub fn key(&self) -> PoolKey {
        PoolKey::new(self.metadata.namespace.as_deref().unwrap_or_default(), &self.name_any())
    }

    pub fn id(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    /// The status as it was last stored.
    pub fn stored_status(&self) -> &RunnerPoolStatus {
        static NONE: LazyLock<RunnerPoolStatus> = LazyLock::new(RunnerPoolStatus::default);
        self.status.as_ref().unwrap_or(&NONE)
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers().iter().any(|finalizer| finalizer == names::FINALIZER)
    }

    /// Whether any of the pool's runners use `kind`. A previous kind stays in use until its last pod is gone.
    pub fn uses(&self, kind: RegistrationKind) -> bool {
        self.spec.provider() == kind || self.status.as_ref().is_some_and(|it| it.registrations.contains(&kind))
    }

    /// Whether any provider that the pool uses has a capability.
    pub fn any_capability(&self, has: impl Fn(Capabilities) -> bool) -> bool {
        RegistrationKind::ALL.into_iter().any(|kind| self.uses(kind) && has(kind.capabilities()))
    }

    /// The provider of the runners that are to take new jobs.
    pub fn serving_capabilities(&self) -> Capabilities {
        let serving = self.status.as_ref().and_then(|status| status.registrations.first());
        serving.copied().unwrap_or(self.spec.provider()).capabilities()
    }

    pub fn scale_set_id(&self) -> Option<ScaleSetId> {
        Some(self.status.as_ref()?.scale_set.as_ref()?.id)
    }
}
