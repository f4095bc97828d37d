//! Everything that can give a controller work. Each controller maps these to its own keys.

use std::sync::Arc;

use paddock_api::PoolKey;
use paddock_core::pod::RunnerPod;

#[derive(Clone, Debug)]
pub enum Change {
    /// A pool was created or deleted, or a field that its providers read has changed.
    PoolSpec(PoolKey),
    /// Any other part of a pool has changed, as its status does with every job.
    PoolStatus(PoolKey),
    Pod(PoolKey, Arc<RunnerPod>),
    PodDeleted(PoolKey, Arc<RunnerPod>),
    /// A pool's Deployment has changed.
    Child(PoolKey),
    /// A pool's waiting jobs may have changed.
    Demand(PoolKey),
    /// The state of a pool's credential or of its listener has changed.
    Provider(PoolKey),
    /// A Job, CronJob or pod of this task has changed.
    TaskChild(PoolKey),
    /// The outbox entry with this UID was created, changed or deleted.
    Outbox(String),
    Secret {
        namespace: String,
        name: String,
    },
    /// The watch of Secrets has started again, so any of them may have changed.
    AllSecrets,
    /// A ResourceQuota in this pool's namespace has changed.
    Quota(PoolKey),
    /// A node has become usable or unreachable, or is being drained.
    Nodes,
    /// The pull secrets of a service account have changed.
    PullSecrets,
    Policy,
    /// The proxy or the private CAs have changed.
    Network,
    WebhookSecrets,
    SlackTokens,
    /// GitHub has rate limited this replica.
    RateLimited,
    /// The rate-limit pauses that the replicas share have changed.
    SharedRateLimits,
}
