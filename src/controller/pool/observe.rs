//! Builds the snapshot that a pool's plan needs, from the caches where they are reliable and otherwise from the API.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::{apps::v1::ReplicaSet, core::v1::Pod},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Api, Client, Resource, ResourceExt, api::ListParams, core::PartialObjectMeta};
use paddock_api::{
    PoolKey, RunnerPool, controller_of,
    names::label,
    policy::{PolicyInForce, evaluate},
    validate::Valid,
};
use paddock_core::{
    pool::{
        Child, Snapshot,
        budget::DisruptionBudget,
        deployment::{Dependents, PoolDeployment, ReplicaSetRef},
    },
    render::{self, Installation},
};
use paddock_providers::Providers;
use paddock_runtime::{
    Clock, Live,
    trimmed::{Trim, Trimmed},
    write::Namespaced,
};

use crate::{
    demand::DemandSources,
    state::{Cache, Pool},
};

pub struct Observer {
    pub client: Client,
    pub cache: Arc<Cache>,
    pub demand: Arc<DemandSources>,
    pub providers: Providers,
    pub policy: Live<PolicyInForce>,
    pub installation: Live<Installation>,
    pub deregister_timeout: Duration,
    pub clock: Clock,
}

impl Observer {
    pub async fn snapshot(&self, pool: &Pool) -> kube::Result<Snapshot> {
        let key = pool.key();
        // A paused Deployment is about to be rewritten, which is safe only after a live read, so the cache is skipped.
        let mut cached = self.cache.deployments.of(&key);
        cached.retain(|deployment| !(deployment.paused && deployment.is_observed));
        let deployment = self.child(pool, cached, true, PoolDeployment::of, |it| &it.metadata).await?;
        let dependents = match &deployment {
            Child::Ours(live) if live.paused && live.is_observed => {
                Some(dependents(&key, Some(live), &self.client).await?)
            }
            Child::Absent => Some(dependents(&key, None, &self.client).await?),
            Child::Ours(_) | Child::Foreign => None,
        };
        let cached = self.cache.budgets.of(&key);
        let budget =
            self.child(pool, cached, pool.spec.deny_disruption, DisruptionBudget::of, |it| &it.metadata).await?;
        let now = self.clock.now();
        let quota_changed_at = pool.leader_state().quota_changed_at;
        let pods = self.cache.pods_of(pool).into_iter().map(|pod| pod.as_of(now)).collect();
        let deleted_pods = pool.state.deleted_pods.lock().at(now);
        Ok(Snapshot {
            pool: pool.object.clone(),
            decision: evaluate(pool, &self.policy.load()),
            template: Valid::new(pool).map(|valid| render::template(valid, &self.installation.load())),
            deployment,
            dependents,
            quota_changed_at,
            budget,
            pods,
            deleted_pods,
            signals: self.demand.signals(pool),
            credential: pool.provider_state().credential(),
            deregister_timeout: self.deregister_timeout,
            owner_label: (!pool.spec.capabilities().has_scale_set).then(|| self.providers.owner_label(pool)),
        })
    }

    /// The cache holds only objects with the pool label, so a wanted child that is not cached is read from the API.
    async fn child<K: Namespaced + Trim, T>(
        &self,
        pool: &RunnerPool,
        cached: Vec<Arc<T>>,
        is_wanted: bool,
        summarize: fn(&K) -> T,
        metadata: fn(&T) -> &ObjectMeta,
    ) -> kube::Result<Child<T>> {
        let is_ours = |child: &Arc<T>| metadata(child).name == pool.metadata.name && pool.controls(metadata(child));
        if let Some(child) = cached.into_iter().find(is_ours) {
            return Ok(Child::Ours(child));
        }
        if !is_wanted {
            return Ok(Child::Absent);
        }
        let live =
            Api::<Trimmed<K>>::namespaced(self.client.clone(), &pool.key().namespace).get_opt(&pool.name_any()).await?;
        Ok(match live.map(|live| live.read().map(|live| Arc::new(summarize(&live)))) {
            None => Child::Absent,
            Some(Some(child)) if is_ours(&child) => Child::Ours(child),
            Some(_) => Child::Foreign,
        })
    }
}

/// The ReplicaSets are read first, because only one that still exists can orphan a pod.
async fn dependents(pool: &PoolKey, deployment: Option<&PoolDeployment>, client: &Client) -> kube::Result<Dependents> {
    let warm = format!("{}={}", label::WARM, pool.name);
    let sets = Api::<Trimmed<PartialObjectMeta<ReplicaSet>>>::namespaced(client.clone(), &pool.namespace);
    let is_ours = |set: &ObjectMeta| {
        let deployment = deployment.and_then(|it| it.metadata.uid.as_ref());
        // A set that is releasing its pods counts even if its Deployment is gone, or the next set would adopt them.
        let is_releasing = set.finalizers.iter().flatten().any(|finalizer| finalizer == "orphan");
        is_releasing || controller_of(set).is_none_or(|owner| Some(&owner.uid) == deployment)
    };
    let listed = sets.list(&ListParams::default().labels(&warm)).await?;
    let replica_sets = listed.iter().filter(|set| is_ours(set.meta())).map(|set| ReplicaSetRef {
        name: set.name_any(),
        uid: set.uid().unwrap_or_default(),
        is_deleted: set.meta().deletion_timestamp.is_some(),
    });
    let replica_sets: Vec<_> = replica_sets.collect();
    if !replica_sets.is_empty() {
        return Ok(Dependents { replica_sets, has_orphans: false });
    }
    let pods = Api::<Trimmed<PartialObjectMeta<Pod>>>::namespaced(client.clone(), &pool.namespace);
    let adoptable =
        ListParams::default().labels(&format!("{warm},{},{}={}", label::TEMPLATE_HASH, label::POOL, pool.name));
    let is_orphan = |pod: &ObjectMeta| controller_of(pod).is_none() && pod.deletion_timestamp.is_none();
    Ok(Dependents { replica_sets, has_orphans: pods.list(&adoptable).await?.iter().any(|pod| is_orphan(pod.meta())) })
}
