//! Builds the snapshot that a pool's plan needs, from the caches where they are reliable and otherwise from the API.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, ReplicaSet},
        core::v1::Pod,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Api, Client, Resource, ResourceExt, api::ListParams, core::PartialObjectMeta};
use paddock_api::{
    Explanation, PoolKey, RunnerPool, Time, controller_of,
    names::label,
    policy::{PolicyInForce, evaluate},
    review::FieldError,
    validate::Valid,
};
use paddock_core::{
    pod::{Owner, RunnerContainer, RunnerPod, problems},
    pool::{
        Child, FleetInputs, Snapshot,
        deployment::{Dependents, PoolDeployment, ReplicaSetRef},
    },
    render::{self, Installation, Template},
};
use paddock_providers::Providers;
use paddock_runtime::{
    Clock, Live,
    trimmed::{PAGE, Trimmed},
};

use crate::{
    demand::DemandSources,
    state::{Cache, Pool, Rendered},
};

const BETWEEN_EVENT_READS: Duration = Duration::from_secs(4);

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
    pub async fn snapshot(&self, pool: &Pool, fleet: FleetInputs) -> kube::Result<Snapshot> {
        let key = pool.key();
        let deployment = self.deployment(pool).await?;
        let dependents = match &deployment {
            Child::Ours(live) if live.paused && live.is_observed => {
                Some(dependents(&key, Some(live), &self.client).await?)
            }
            Child::Absent => Some(dependents(&key, None, &self.client).await?),
            Child::Ours(_) | Child::Foreign => None,
        };
        let now = self.clock.now();
        let quota_changed_at = pool.leader_state().quota_changed_at;
        let (mut pods, mut restored_pods): (Vec<_>, Vec<_>) =
            self.cache.pods.of(&key).into_iter().partition(|pod| pod.belongs_to(pool));
        restored_pods.retain(|pod| pod.owner == Owner::Nobody && !pod.pool_uid.is_empty() && pod.pool_uid != pool.id());
        self.explain_late_pods(pool, &mut pods, now).await;
        let deleted_pods = pool.state.deleted_pods.lock().at(now);
        // A pool that has never had its class would run without the class's settings and locks.
        let needs_its_class = pool.class_in_use().is_none()
            && (pool.spec.class.is_some() || pool.stored_status().proven_revision.is_none());
        let template = match fleet.class_problem.as_ref().filter(|_| needs_its_class) {
            Some(why) => Err(vec![FieldError::new("spec.class", why)]),
            None => self.template(pool, deployment.ours().and_then(|live| live.template.as_ref())),
        };
        Ok(Snapshot {
            fleet,
            pool: pool.object.clone(),
            decision: evaluate(pool, &self.policy.load()),
            template,
            deployment,
            dependents,
            quota_changed_at,
            nodes: self.cache.nodes(),
            pods,
            restored_pods,
            deleted_pods,
            signals: self.demand.signals(pool),
            credential: pool.provider_state().credential(),
            deregister_timeout: self.deregister_timeout,
            owner_label: (!pool.spec.capabilities().has_scale_set).then(|| self.providers.owner_label(pool)),
        })
    }

    /// Checking and rendering a pool is most of the work of a reconcile, and each job causes a dozen reconciles.
    fn template(&self, pool: &Pool, deployed: Option<&Template>) -> Result<Template, Vec<FieldError>> {
        let (version, installation) = (pool.resource_version(), self.installation.load_full());
        let is_current = |it: &&Rendered| it.pool_version == version && Arc::ptr_eq(&it.installation, &installation);
        if let Some(rendered) = pool.leader_state().rendered.as_ref().filter(is_current) {
            return Ok(rendered.template.clone());
        }
        let template = render::template(Valid::new(pool)?, &installation);
        // Equal templates share their text.
        let template = deployed.filter(|it| **it == template).cloned().unwrap_or(template);
        pool.leader_state().rendered =
            Some(Rendered { pool_version: version, installation, template: template.clone() });
        Ok(template)
    }

    /// The cache holds only objects with the pool label, so a Deployment that is not cached is read from the API. So
    /// is a paused one, because it is about to be rewritten, which is safe only after a live read.
    async fn deployment(&self, pool: &RunnerPool) -> kube::Result<Child<PoolDeployment>> {
        if let Some(ours) = self.cache.deployment(pool, &pool.key().name).filter(|it| !(it.paused && it.is_observed)) {
            return Ok(Child::Ours(ours));
        }
        let api = Api::<Trimmed<Deployment>>::namespaced(self.client.clone(), &pool.key().namespace);
        Ok(match api.get_opt(&pool.name_any()).await?.map(Trimmed::read) {
            None => Child::Absent,
            Some(Some(live)) if pool.controls(&live.metadata) => Child::Ours(Arc::new(PoolDeployment::of(&live))),
            Some(_) => Child::Foreign,
        })
    }

    /// Adds what its Events say to the oldest pod of each template that is late for no known reason.
    async fn explain_late_pods(&self, pool: &Pool, pods: &mut [Arc<RunnerPod>], now: Time) {
        let mut late: Vec<_> = pods.iter_mut().filter(|pod| pod.needs_events(now)).collect();
        late.sort_by_key(|pod| (pod.revision.0.clone(), pod.created_at));
        late.dedup_by_key(|pod| pod.revision.clone());
        let mut earlier = std::mem::take(&mut pool.leader_state().pod_events);
        for pod in late {
            let (read_at, problem) = match earlier.remove(&pod.uid) {
                Some((read_at, problem)) if now < read_at + BETWEEN_EVENT_READS => (read_at, problem),
                // Events only explain, so a pool is still reconciled if they cannot be read.
                known => (now, self.problem_in_events(pod).await.unwrap_or(known.and_then(|(_, problem)| problem))),
            };
            pool.leader_state().pod_events.insert(pod.uid.clone(), (read_at, problem.clone()));
            Arc::make_mut(pod).container = RunnerContainer::Pending(problem);
        }
    }

    async fn problem_in_events(&self, pod: &RunnerPod) -> kube::Result<Option<Explanation>> {
        let of_pod = ListParams::default().fields(&format!("regarding.uid={}", pod.uid)).limit(PAGE);
        let events = Api::namespaced(self.client.clone(), &pod.namespace).list(&of_pod).await?;
        Ok(problems::from_events(&pod.name, &events.items))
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
