//! Every name that Paddock writes into a cluster or to GitHub. Users' scripts depend on them.

/// The prefix of Paddock's labels and annotations.
pub const DOMAIN: &str = "paddock.dev/";
pub const FIELD_MANAGER: &str = "paddock";
pub const FINALIZER: &str = "paddock.dev/deregister";
/// A pod has this finalizer from when it is given a registration until its runner is known to have ended.
pub const POD_FINALIZER: &str = "paddock.dev/runner";
/// The scheduling gate that holds a task's pod until its RunnerQuota has room.
pub const QUOTA_GATE: &str = "paddock.dev/quota";
/// A task has this finalizer if its Jobs are in another cluster, where owner references cannot clean them up.
pub const TASK_FINALIZER: &str = "paddock.dev/remote-jobs";
/// The pod condition that makes a pod Ready once its runner listens.
pub const READINESS_GATE: &str = "paddock.dev/listening";

/// Leaves room in a pod's name, which is also its runner's, for what a Deployment appends.
pub const MAX_POOL_NAME: usize = 46;

/// Kubernetes limits a CronJob's name to this length.
pub const MAX_TASK_NAME: usize = 52;

/// The container of a task's script or command.
pub const MAIN_STEP: &str = "main";
pub const CLONE_CONTAINER: &str = "paddock-clone";
pub const RUNNER_CONTAINER: &str = "runner";
pub const DOCKER_CONTAINER: &str = "dind";
/// The container of a template that tunes the containers of `containerJobs`.
pub const JOB_CONTAINER: &str = "job";
pub const VOLUMES_CONTAINER: &str = "paddock-volumes";
pub const WORK_VOLUME: &str = "work";
/// The prefix of the containers and volumes that Paddock adds to a pod.
pub const POD_PART_PREFIX: &str = "paddock-";

pub const TOKEN_SECRET_PREFIX: &str = "runner-token-";
pub const PULL_SECRET_PREFIX: &str = "paddock-pull-";
pub const SERVICE_SECRET_PREFIX: &str = "paddock-service-";
pub const RUN_SECRET_PREFIX: &str = "paddock-run-";
pub const HEADROOM_PREFIX: &str = "paddock-headroom-";
pub const HEADROOM_PRIORITY_CLASS: &str = "paddock-headroom";
pub const TOKEN_KEY: &str = "token";
pub const OWNER_LABEL_PREFIX: &str = "paddock-owner-";
/// The first of a runner's default labels.
pub const SELF_HOSTED: &str = "self-hosted";
/// GitHub's name for the group that a runner joins if it names none.
pub const DEFAULT_GROUP: &str = "Default";

pub mod label {
    /// Everything that belongs to a pool has this label.
    pub const POOL: &str = "paddock.dev/pool";
    pub const STATE: &str = "paddock.dev/state";
    /// These say what a pod's job belongs to, for tools that group costs or logs by label.
    pub const REPOSITORY: &str = "paddock.dev/repository";
    pub const WORKFLOW: &str = "paddock.dev/workflow";
    pub const RUN: &str = "paddock.dev/run";
    /// The Deployment's selector. A pod loses it once it has a job.
    pub const WARM: &str = "paddock.dev/warm";
    /// Marks the pods of a pool that sets `containerJobs`, whose deletion waits for their job.
    pub const CONTAINER_JOBS: &str = "paddock.dev/container-jobs";
    /// Kubernetes adds this to a ReplicaSet's selector, so no ReplicaSet can adopt a pod without it.
    pub const TEMPLATE_HASH: &str = "pod-template-hash";
    /// Marks the ConfigMaps that hold the pending follow-ups of finished jobs.
    pub const OUTBOX: &str = "paddock.dev/errand";
    /// Marks the ConfigMaps that hold the records which the store has not taken yet.
    pub const BACKLOG: &str = "paddock.dev/backlog";
    /// Selects a pool's placeholder pods. They lack the pool's own label, because they are no runners.
    pub const HEADROOM: &str = "paddock.dev/headroom";
    /// Marks the ConfigMaps that hold what `autoWarm` has learnt.
    pub const FORECAST: &str = "paddock.dev/forecast";
    /// Marks the ConfigMaps that hold what webhook deliveries have reported about a pool's jobs.
    pub const DELIVERIES: &str = "paddock.dev/deliveries";
    /// Everything that belongs to a task has these labels, in any cluster. Only the UID decides ownership.
    pub const TASK: &str = "paddock.dev/task";
    pub const TASK_NAMESPACE: &str = "paddock.dev/task-namespace";
    pub const TASK_UID: &str = "paddock.dev/task-uid";
    pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
}

pub mod annotation {
    /// On a class: any change of this value starts the rollout of its present fields again.
    pub const RETRY: &str = "paddock.dev/retry";
    /// Distinguishes a pool's objects from those of an earlier pool of the same name.
    pub const POOL_UID: &str = "paddock.dev/pool-uid";
    /// The hash of the template that a pod was made from.
    pub const REVISION: &str = "paddock.dev/revision";
    /// The labels of the pod's runner. A change of labels is thereby a change of template.
    pub const RUNNER_LABELS: &str = "paddock.dev/runner-labels";
    /// The group that the pod's runner joins. Old pods keep theirs while a changed one is on trial.
    pub const RUNNER_GROUP: &str = "paddock.dev/runner-group";
    /// A hash of the proxy and CA settings, so that a change of them is a change of template.
    pub const NETWORK: &str = "paddock.dev/network";
    /// Why the pod was refused a registration, as JSON.
    pub const REFUSAL: &str = "paddock.dev/refusal";
    /// How the pod's runner registers. Old pods keep their registration kind while a changed one is on trial.
    pub const REGISTRATION: &str = "paddock.dev/registration";
    /// When the controller chose to remove the pod's runner, and when GitHub had deleted it.
    pub const RETIRING_SINCE: &str = "paddock.dev/retiring-since";
    pub const RETIRED_AT: &str = "paddock.dev/retired-at";
    /// Why the controller chose to remove the pod's runner, as JSON, if that was for a fault of the pod.
    pub const FAULT: &str = "paddock.dev/fault";
    /// When the controller concluded that the pod's job had died with its node.
    pub const LOST_AT: &str = "paddock.dev/lost-at";
    /// When GitHub stopped listing the runner of a busy pod whose node was unreachable. Its job had then ended.
    pub const RUNNER_GONE_AT: &str = "paddock.dev/runner-gone-at";
    /// When the controller gave the pod's reserved job to another pod, because this one had not started it.
    pub const REQUEUED_AT: &str = "paddock.dev/requeued-at";
    /// `kubectl rollout restart` and `paddock restart` set this on a pod template.
    pub const KUBECTL_RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
    /// The last restart of the pool's Deployment, which Paddock keeps when it undoes that edit.
    pub const RESTARTED_AT: &str = "paddock.dev/restarted-at";
    /// Who deleted the pod while it was busy, and with what grace period, as JSON.
    pub const DELETED_BY: &str = "paddock.dev/deleted-by";
    /// The container that `kubectl exec` and `kubectl logs` choose.
    pub const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
    /// When somebody first tried to delete a pod whose job may still need containers.
    pub const DELETION_REQUESTED_AT: &str = "paddock.dev/deletion-requested-at";
    /// The image that the pod's job has chosen for its container.
    pub const JOB_IMAGE: &str = "paddock.dev/job-image";
    /// The job that the controller has reserved for the pod, as JSON.
    pub const RESERVATION: &str = "paddock.dev/reservation";
    /// The hash of the secret of the pod's agent.
    pub const AGENT: &str = "paddock.dev/agent";
    /// When the agent reported that the runner is listening, that it has a job, and that the job has ended.
    pub const LISTENING_SINCE: &str = "paddock.dev/listening-since";
    pub const BUSY_SINCE: &str = "paddock.dev/busy-since";
    pub const FINISHED_AT: &str = "paddock.dev/finished-at";
    /// When the pod's job was queued, if GitHub has said so.
    pub const QUEUED_AT: &str = "paddock.dev/queued-at";
    /// How long after its job a user wants the pod held. `0s` releases the pod.
    pub const HOLD_FOR: &str = "paddock.dev/hold-for";
    /// When the hold ends, as the controller has decided.
    pub const HELD_UNTIL: &str = "paddock.dev/held-until";
    /// Marks a pod whose finished job has been passed to every job sink.
    pub const RECORDED: &str = "paddock.dev/recorded";
    /// The job's record as JSON, on an Event about that job.
    pub const JOB: &str = "paddock.dev/job";
    /// The agent's latest report, as JSON.
    pub const REPORT: &str = "paddock.dev/report";

    /// The pod template that Paddock wrote to the Deployment, kept so that it can be restored while the spec differs.
    pub const TEMPLATE: &str = "paddock.dev/template";
    /// The object's generation after Paddock's last write. Any other generation means that someone edited it.
    pub const GENERATION: &str = "paddock.dev/generation";
    /// Paddock changes this annotation while the Deployment's pods are refused, to make Kubernetes try again.
    pub const RETRY_STAMP: &str = "paddock.dev/nudge";

    pub const EXPIRES_AT: &str = "paddock.dev/expires-at";
    pub const REFRESH_AT: &str = "paddock.dev/refresh-at";
    /// The version of the credential Secret that a token came from.
    pub const MINTED_WITH: &str = "paddock.dev/minted-with";
    /// The hash of a token and its times, which reveals a corrupted Secret.
    pub const CHECKSUM: &str = "paddock.dev/checksum";

    /// Why Paddock ended a task's Job, as JSON on that Job.
    pub const ABANDONED: &str = "paddock.dev/abandoned";
    /// The name and the last status of a task that has had its one run. A backup keeps this, and drops the status.
    pub const FINISHED_RUN: &str = "paddock.dev/finished-run";
    /// The UID of the Job that a task's Secret was last filled for.
    pub const FILLED_FOR: &str = "paddock.dev/filled-for";

    pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
    pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
}

/// Objects in the controller's own namespace, and the webhook's registration.
pub mod system {
    /// The default namespace. Paddock can be installed in another.
    pub const NAMESPACE: &str = "paddock-system";
    pub const DEPLOYMENT: &str = "paddock";
    pub const CONTAINER: &str = "controller";
    pub const POLICY_CONFIG_MAP: &str = "paddock-policy";
    pub const POLICY_KEY: &str = "policy.yaml";
    pub const PAUSES_CONFIG_MAP: &str = "paddock-rate-limits";
    pub const IDLE_CONFIG_MAP: &str = "paddock-idle-time";
    pub const GITHUB_WEBHOOK_SECRET: &str = "paddock-github-webhook";
    pub const SLACK_SECRET: &str = "paddock-slack";
    pub const PROXY_SECRET: &str = "paddock-proxy";
    pub const TRUST_CONFIG_MAP: &str = "paddock-trust";
    pub const CA_SECRET: &str = "paddock-ca";
    pub const LEASE: &str = "paddock";
    pub const GATEWAY_SERVICE: &str = "paddock-gateway";
    pub const WEBHOOK_SERVICE: &str = "paddock-webhook";
    /// The name of the store's Deployment, its Service and its claim.
    pub const STORE: &str = "paddock-store";
    pub const API_SERVICE: &str = "v1alpha1.records.paddock.dev";
    pub const WEBHOOK_CONFIGURATION: &str = "paddock";
    /// Mutating webhooks are called in the order of their names, and this one must follow those that inject containers.
    pub const SIDECAR_WEBHOOK_CONFIGURATION: &str = "zz-paddock-sidecars";

    pub fn service_host(service: &str, namespace: &str) -> String {
        format!("{service}.{namespace}.svc")
    }
}

/// The ports of Paddock's own pods.
pub mod port {
    pub const PROBES: u16 = 8080;
    pub const DELIVERIES: u16 = 8081;
    pub const GATEWAY: u16 = 8443;
    pub const STORE: u16 = 8444;
    /// The store serves the cache on a port of its own, because jobs may reach no other.
    pub const CACHE: u16 = 8445;
    /// The firewall of a private GKE cluster lets the control plane reach only this port and 443.
    pub const ADMISSION: u16 = 10250;
}

/// What the store serves.
pub mod store_path {
    pub const READY: &str = "/readyz";
    pub const RECORDS: &str = "/v1/records";
    pub const IDLE: &str = "/v1/idle";
    pub const QUERIES: &str = "/v1/queries";
}

pub fn token_secret(pool: &str) -> String {
    format!("{TOKEN_SECRET_PREFIX}{pool}")
}

/// The name of a task's Secret, which exists only during a run.
pub fn run_secret(task: &str) -> String {
    format!("{RUN_SECRET_PREFIX}{task}")
}

/// The name of a task's image pull Secret, which also exists only during a run.
pub fn task_pull_secret(task: &str) -> String {
    format!("paddock-task-pull-{task}")
}

pub fn pull_secret(pool: &str) -> String {
    format!("{PULL_SECRET_PREFIX}{pool}")
}
