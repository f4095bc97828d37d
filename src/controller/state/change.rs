//! Everything that can give a controller work. Each controller maps these to its own keys.

use std::{fmt::Debug, sync::Arc};

use paddock_api::PoolKey;
use paddock_core::pod::RunnerPod;

#[derive(Clone, Debug)]
pub enum Change {
    /// A pool was created or deleted, or a part of it has changed that its providers go by.
    PoolSpec(PoolKey),
    /// Any other part of a pool has changed, as its status does with every job.
    PoolStatus(PoolKey),
    Pod(PoolKey, Arc<RunnerPod>),
    PodDeleted(PoolKey, Arc<RunnerPod>),
    /// A pool's Deployment or PodDisruptionBudget has changed.
    Child(PoolKey),
    /// There is news of a pool's waiting jobs.
    Demand(PoolKey),
    /// A pool's credential has been tested, or its listener has news.
    Provider(PoolKey),
    /// A Job, CronJob or pod of this task has changed.
    TaskChild(PoolKey),
    /// The outbox has an entry with this UID.
    Outbox(String),
    Secret {
        namespace: String,
        name: String,
    },
    /// The watch of Secrets has started again, so any of them may have changed.
    AllSecrets,
    /// A ResourceQuota in this pool's namespace has changed.
    Quota(PoolKey),
    Policy,
    /// The proxy or the private CAs have changed.
    Network,
    WebhookSecrets,
    SlackTokens,
    /// GitHub has told this replica to pause.
    RateLimited,
    /// The pauses that the replicas share have changed.
    SharedRateLimits,
}
