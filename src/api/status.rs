//! A pool's status: what users read, and the little that the controller must remember.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ConditionType, Demand, Explanation, OwnerLabel, Reason, RegistrationKind, ScaleSetStatus, Time, class::ClassInUse,
    quota::PoolShare,
};

/// What the controller last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// The default keeps `kubectl wait` and kstatus from treating a pool with no status yet as reconciled.
#[schemars(extend("default" = {"observedGeneration": 0}))]
pub struct RunnerPoolStatus {
    /// The generation of the spec that this status describes.
    #[serde(default)]
    pub observed_generation: i64,

    /// `Ready` says whether the pool can run jobs. `Accepted`, `Authenticated` and `RunnersHealthy` describe its spec, its credential and its pods. The others appear only while they apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The organization, repository, enterprise or queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,

    /// The address of the GitHub that the pool uses, which never changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub github_url: Option<String>,

    /// The address of the Buildkite API that the pool uses, which never changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,

    /// The label that marks this pool's runners at GitHub, unless they are a scale set's. For Buildkite, the key of the pool's stack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner_label: Option<OwnerLabel>,

    /// What the policy last allowed the pool. The pool keeps these rights while the policy is missing or invalid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,

    /// The class that the pool runs with. An edit of the class arrives here when the pool's wave has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<ClassInUse>,

    /// What a quota leaves for the pool, if one covers it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<PoolShare>,

    /// Whether the credential has worked for the pool's scope, and has not been refused since. Only then is the pool told of the scope's jobs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scope_is_proven: bool,

    /// Warm pods, starting or idle. This is what `/scale` reports.
    #[serde(default)]
    pub replicas: u32,

    /// The label selector of the warm pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,

    /// How many idle runners the pool wants now. `demand.cause` says why.
    #[serde(default)]
    pub desired: u32,

    /// The inputs from which `desired` is worked out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub demand: Option<Demand>,

    /// What `spec.autoWarm` has learnt, and how well it has done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_warm: Option<crate::AutoWarmStatus>,

    /// How many placeholder pods the pool keeps now. They are fewer than `spec.headroom` if the cap leaves room for fewer runners.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headroom: Option<u32>,

    /// How many jobs are waiting for a runner, as far as a webhook, the scale set or GitHub's queue has shown. It is absent if none is known of and `moreJobsMayWait` is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_jobs: Option<u32>,

    /// The pool is at its cap, and is not told of the jobs that wait beyond that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub more_jobs_may_wait: bool,

    /// The pool's scale set at GitHub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_set: Option<ScaleSetStatus>,

    /// The labels that the scale set has, or that a queue's jobs are matched against. While a change of `spec.labels` rolls out, these are only the labels that the old and the new pods share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_set_labels: Option<Vec<String>>,

    /// How the pool's runners register. There are several values only while a change of `spec.registration` rolls out, and the runners of the first one take the new jobs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub registrations: Vec<RegistrationKind>,

    /// Pods whose runner is not listening yet.
    #[serde(default)]
    pub starting: u32,

    /// Runners that are listening for a job.
    #[serde(default)]
    pub idle: u32,

    /// Runners that are running a job.
    #[serde(default)]
    pub busy: u32,

    /// Pods that are kept after their job.
    #[serde(default)]
    pub held: u32,

    /// The version that the newest runner reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runner_version: Option<String>,

    /// What the images of the last template that worked have resolved to. The runner's image comes first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<ResolvedImage>,

    /// The template that `images` describes, and when its tags were last looked up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_check: Option<ImageCheck>,

    /// About how many seconds a pod takes from being scheduled until its runner listens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual_start_seconds: Option<u32>,

    /// The time of the last `kubectl rollout restart` of the pool's Deployment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarted_at: Option<String>,

    /// The latest generation of the spec whose pod template has produced a listening runner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proven_generation: Option<i64>,

    /// When the current registration token expires. It is replaced at about half of its life.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_expires_at: Option<Time>,

    /// The hash of the latest pod template that has produced a listening runner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proven_revision: Option<Revision>,

    /// The pod templates whose pods are failing before any job, and when each is tried again.
    #[serde(default, rename = "setbacks", skip_serializing_if = "Vec::is_empty")]
    pub backoffs: Vec<TemplateBackoff>,

    /// The entry that left `setbacks` in the last ten minutes. If its failure comes back, the wait goes on doubling.
    #[serde(rename = "lastSetback", skip_serializing_if = "Option::is_none")]
    pub last_backoff: Option<TemplateBackoff>,
}

/// An image of the pod template, as a kubelet resolved it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResolvedImage {
    /// The first container that has the image.
    pub container: String,
    /// The image as the template names it.
    pub image: String,
    /// Its digest, or its ID on the node if it came from no registry.
    pub digest: String,
    /// Whether Paddock adds the digest to the image's name in each pod.
    pub pinned: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ImageCheck {
    /// The hash of the template with its tags.
    pub revision: Revision,
    pub at: Time,
}

/// The policy's terms for one pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// A hash of the labels and the runner group that were allowed.
    pub claims: String,
    /// The shared credential that the pool may use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_credential: Option<String>,
    /// The policy's limit on the pool's pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_runner_pods: Option<u32>,
}

/// The hash of a rendered pod template.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Revision(pub String);

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A run of failures of one pod template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateBackoff {
    pub revision: Revision,
    /// How many times in a row the template's pods have failed. The wait doubles each time.
    pub attempts: u32,
    /// When the failed pods are replaced.
    pub retry_at: Time,
    /// The UID of the pod whose failure began this round. Empty if the pod was refused.
    pub pod_uid: String,
    /// When the pod that `podUid` names was created. The backoff ends only when a later pod succeeds.
    pub pod_created_at: Time,
    /// The reason, as in conditions.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// What went wrong.
    pub message: String,
}

impl TemplateBackoff {
    pub fn problem(&self) -> Explanation {
        Explanation::new(self.reason, &self.message)
    }
}

impl RunnerPoolStatus {
    /// The conditions that need a person even while the pool is Ready, and the status at which each does.
    pub const WARNINGS: [(ConditionType, bool); 8] = [
        (ConditionType::ClassUnavailable, true),
        (ConditionType::Authenticated, false),
        (ConditionType::RunnersHealthy, false),
        (ConditionType::Expiring, true),
        (ConditionType::SlowToStop, true),
        (ConditionType::NoDemandSource, true),
        (ConditionType::BelowWarmGoal, true),
        (ConditionType::NoHeadroom, true),
    ];

    /// What each of [`Self::WARNINGS`] says, if it applies and is not what `Ready` says already.
    pub fn warnings(&self) -> [Option<Explanation>; Self::WARNINGS.len()] {
        let unready = self.finding(ConditionType::Ready, false);
        Self::WARNINGS.map(|(kind, truth)| {
            self.finding(kind, truth).filter(|it| it.reason != Reason::Starting && Some(it) != unready.as_ref())
        })
    }

    pub fn condition(&self, kind: ConditionType) -> Option<&Condition> {
        kind.find(&self.conditions)
    }

    /// The condition's reason and message, if the condition exists and its status matches `truth`.
    pub fn finding(&self, kind: ConditionType, truth: bool) -> Option<Explanation> {
        self.condition(kind).filter(|condition| (condition.status == "True") == truth).map(Explanation::from)
    }

    pub fn backoff(&self, revision: &Revision) -> Option<&TemplateBackoff> {
        self.backoffs.iter().find(|backoff| backoff.revision == *revision)
    }
}
