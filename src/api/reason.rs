//! The reasons that appear in the conditions and Events of pools and tasks.

use std::fmt;

use paddock_protocol::text::one_line;
use serde::{Deserialize, Serialize};

/// `docs/conditions.md` explains each of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    // Healthy, or in progress.
    Accepted,
    TokenIssued,
    CredentialTested,
    Healthy,
    SessionOpen,
    Joined,
    QueueRead,
    QueuePaused,
    Listening,
    Suspended,
    ScaledToZero,
    Starting,
    TryingTemplate,
    RollingOut,
    Deleting,
    PodsGone,
    // The spec.
    InvalidSpec,
    PolicyDenied,
    PolicyUnavailable,
    NameConflict,
    PolicyLimit,
    AtMaxRunnerPods,
    AtShare,
    ClassUnavailable,
    RolledOut,
    RolloutFailed,
    NoDemandSource,
    WarmLimitTooLow,
    JobsComeInBursts,
    UnderQuota,
    // The credential, and the CI service.
    SecretNotFound,
    SecretKeyMissing,
    CredentialMalformed,
    CredentialRejected,
    CredentialUnsuitable,
    AppNotInstalled,
    OrganizationNotFound,
    QueueNotFound,
    PermissionDenied,
    RunnerGroupNotFound,
    ScaleSetNotFound,
    LabelsRefused,
    RateLimited,
    GitHubUnavailable,
    ServiceUnavailable,
    KubernetesError,
    CacheUnavailable,
    // The pods.
    QuotaExceeded,
    PodRefused,
    PodRejected,
    CredentialExposed,
    DeploymentAltered,
    Unschedulable,
    ImagePullFailed,
    ContainerFailed,
    SlowStart,
    GatewayUnreachable,
    RunnerNotFound,
    DockerUnavailable,
    WorkspaceUnusable,
    SetupFailed,
    RegistrationFailed,
    RunnerOutdated,
    RunnerDeprecated,
    RunnerRemoved,
    RunnerCrashed,
    SidecarIgnoresSigterm,
    // Tasks.
    Scheduled,
    Running,
    Completed,
    StepFailed,
    TimedOut,
    CloneFailed,
    JobDeleted,
    PoolNotFound,
    ClusterUnreachable,
    JobsRemain,
    // Events only.
    JobSucceeded,
    JobFailed,
    JobCancelled,
    JobInterrupted,
    JobEnded,
    JobRefused,
    JobRerun,
    RerunFailed,
    NotificationFailed,
    PodHeld,
    TemplateProven,
    ImageUpdated,
    DriftCorrected,
    Deregistered,
    RunnersRemain,
    PolicyInvalid,
    /// A reason that a later release wrote before a rollback.
    #[serde(other)]
    Unknown,
}

impl Reason {
    /// Whether the problem is likely to go away without any action.
    pub fn is_transient(self) -> bool {
        self.is_an_outage() || matches!(self, Self::RateLimited | Self::ClusterUnreachable)
    }

    /// Whether the CI service or the API server did not answer, or answered with an error of its own.
    pub fn is_an_outage(self) -> bool {
        matches!(self, Self::GitHubUnavailable | Self::ServiceUnavailable | Self::KubernetesError)
    }

    /// Whether the problem is only that there is no room for another pod, which a job that ends will make.
    pub fn is_lack_of_room(self) -> bool {
        matches!(self, Self::QuotaExceeded | Self::Unschedulable)
    }

    /// Whether only an edit of the pool or of the policy can fix the problem. kstatus calls that `Stalled`.
    pub fn needs_an_edit(self) -> bool {
        matches!(self, Self::InvalidSpec | Self::PolicyDenied | Self::NameConflict)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A reason, and a message that names the object, the cause and the fix. It never contains a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explanation {
    pub reason: Reason,
    pub message: String,
}

impl Explanation {
    /// An Event's note may have 1,024 bytes.
    const LIMIT: usize = 1000;

    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        Self { reason, message: one_line(message.as_ref(), Self::LIMIT) }
    }

    pub fn name_conflict(kind: &str, name: &str) -> Self {
        let message = format!(
            "{kind} {name} already exists and does not belong to this pool; delete it, or give the pool another name"
        );
        Self::new(Reason::NameConflict, message)
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.reason, self.message)
    }
}
