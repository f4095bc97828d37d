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
    /// The records that wait for the store have changed.
    Backlog,
    Secret {
        namespace: String,
        name: String,
    },
    /// The watch of Secrets has started again, so any of them may have changed.
    AllSecrets,
    /// A ResourceQuota in this pool's namespace has changed, or the pool's share has.
    Quota(PoolKey),
    /// The spec of a RunnerQuota has changed, or a namespace has.
    Quotas,
    /// What a pool or a task wants of its quotas has changed.
    Claims,
    /// A class has changed, or a namespace has.
    Classes,
    /// The revision of its class that this pool is to have may have changed.
    Wave(PoolKey),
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
