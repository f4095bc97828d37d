//! Keeps as many placeholder pods as a pool's status says, in a Deployment of their own.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, Client};
use paddock_api::{Amounts, Explanation, PoolKey, Reason};
use paddock_core::{notice::Notice, records::Resources, render::headroom};
use paddock_runtime::{Error, Events, Retry, write};

use crate::state::{Cache, Change, Pool, PoolController};

const AFTER_FAILURE: Duration = Duration::from_secs(30);

pub struct Headroom {
    pub client: Client,
    pub cache: Arc<Cache>,
    pub events: Events,
}

impl PoolController for Headroom {
    fn concerned(&self, change: &Change, _: &Cache) -> Vec<PoolKey> {
        match change {
            Change::PoolStatus(pool) | Change::Child(pool) => vec![pool.clone()],
            _ => Vec::new(),
        }
    }

    async fn reconcile(&self, pool: &Pool) -> Option<Duration> {
        let error = Error::from(self.apply(pool).await.err()?);
        if error.retry != Retry::Conflict {
            let why = Explanation::new(
                Reason::KubernetesError,
                format!("the placeholders cannot be kept: {}", error.message),
            );
            self.events.publish_once(&**pool, &Notice::Warning(why), "headroom", Default::default()).await;
        }
        Some(AFTER_FAILURE)
    }
}

impl Headroom {
    async fn apply(&self, pool: &Pool) -> kube::Result<()> {
        let (key, live) = (pool.key(), self.cache.deployment(pool, &headroom::name(&pool.key().name)));
        let (api, live) = (Api::<Deployment>::namespaced(self.client.clone(), &key.namespace), live.as_deref());
        let Some(count) = pool.stored_status().headroom.filter(|_| !pool.is_deleting()) else {
            pool.state.metrics.lock().set_placeholders(0, Resources::default());
            return if let Some(live) = live { write::delete(&api, &live.metadata).await } else { Ok(()) };
        };
        // The runners' Deployment has the last template that has worked, so a bad edit leaves the placeholders alone.
        let deployed = self.cache.deployment(pool, &key.name);
        let Some(runners) = deployed.as_ref().and_then(|it| it.template.as_ref()) else { return Ok(()) };
        let is_current = live.is_some_and(|it| it.replicas == count && it.revision.as_ref() == Some(&runners.revision));
        let size = runners.pod().spec.map(|pod| Resources::requested(&Amounts::of_pod(&pod))).unwrap_or_default();
        pool.state.metrics.lock().set_placeholders(count, size);
        if let Some(wanted) = (!is_current).then(|| headroom::deployment(pool, runners, count)).flatten() {
            let written = write::apply(&api, wanted, live.and_then(|live| live.metadata.uid.as_deref())).await?;
            self.cache.deployments.add_created(&written);
        }
        Ok(())
    }
}
