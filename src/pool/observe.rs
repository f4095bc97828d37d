//! Gathers all that a plan needs, from the caches wherever they can be trusted to know.

use std::{collections::HashSet, sync::Arc, time::Duration};

use chrono::Utc;
use k8s_openapi::{
    api::{apps::v1::ReplicaSet, core::v1::Pod},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Api, Resource, ResourceExt, api::ListParams, core::PartialObjectMeta};

use super::{
    Budget, RunnerPod, WarmSet,
    deployment::{Dependents, ReplicaSetRef},
    render::{self, Template},
};
use crate::{
    api::{
        PoolKey, Problem, Reason, RegistrationKind, RunnerPool, RunnerPoolStatus, Time, controller_of,
        names::{OwnerLabel, label},
        policy::{Judgement, judge},
        validate::{Fault, Valid},
    },
    demand::{self, Signals},
    runtime::{
        Context, Indexed,
        lean::{Lean, Trim},
        write::Namespaced,
    },
    token,
};

pub struct Snapshot {
    pub pool: Arc<RunnerPool>,
    pub judgement: Judgement,
    /// The pod template that the spec asks for, or what is wrong with the spec.
    pub template: Result<Template, Vec<Fault>>,
    pub deployment: Child<WarmSet>,
    /// Known only while the Deployment can make no ReplicaSet, being paused or absent.
    pub dependents: Option<Dependents>,
    /// When a ResourceQuota of the namespace last changed, as far as this replica has seen.
    pub quota_changed_at: Time,
    pub budget: Child<Budget>,
    pub pods: Vec<Arc<RunnerPod>>,
    /// Pods that have just gone.
    pub departed: Vec<Arc<RunnerPod>>,
    /// The UIDs of the pods whose job has its Event.
    pub recorded: HashSet<String>,
    pub signals: Signals,
    pub token: Option<token::Health>,
    pub deregister_timeout: Duration,
    pub owner_label: Option<OwnerLabel>,
}

/// What stands under the name that one of the pool's objects should have.
#[derive(Clone, Debug)]
pub enum Child<T> {
    Absent,
    Foreign,
    Ours(Arc<T>),
}

pub trait Owned: Indexed {
    fn metadata(&self) -> &ObjectMeta;
}

impl<T> Child<T> {
    pub fn ours(&self) -> Option<&T> {
        if let Self::Ours(child) = self { Some(child) } else { None }
    }

    pub fn is_foreign(&self) -> bool {
        matches!(self, Self::Foreign)
    }
}

impl Snapshot {
    /// The status as last stored, which is the controller's memory.
    pub fn stored(&self) -> &RunnerPoolStatus {
        static NONE: std::sync::LazyLock<RunnerPoolStatus> = std::sync::LazyLock::new(RunnerPoolStatus::default);
        self.pool.status.as_ref().unwrap_or(&NONE)
    }

    pub fn is_allowed(&self) -> bool {
        self.judgement.permit().is_some()
    }

    /// Why the spec cannot be carried out in full.
    pub fn objection(&self) -> Option<Problem> {
        let name = self.pool.key().name;
        match (&self.judgement, &self.template) {
            (Judgement::Denied(faults), _) => Some(Problem::new(Reason::PolicyDenied, Fault::join(faults))),
            (Judgement::Unavailable(why), _) => Some(Problem::new(Reason::PolicyUnavailable, why)),
            (_, Err(faults)) => Some(Problem::new(Reason::InvalidSpec, Fault::join(faults))),
            _ if self.deployment.is_foreign() => Some(Problem::name_conflict("Deployment", &name)),
            _ if self.budget.is_foreign() => Some(Problem::name_conflict("PodDisruptionBudget", &name)),
            _ => None,
        }
    }
}

pub async fn snapshot(pool: Arc<RunnerPool>, context: &Context) -> kube::Result<Snapshot> {
    let key = pool.key();
    // A Deployment that is paused is about to be rewritten, and that is safe only on a fresh look.
    let mut cached = context.deployments.of(&key);
    cached.retain(|deployment| !(deployment.paused && deployment.is_observed));
    let deployment = child(&pool, cached, true, context).await?;
    let dependents = match &deployment {
        Child::Ours(live) if live.paused && live.is_observed => Some(dependents(&key, Some(live), context).await?),
        Child::Absent => Some(dependents(&key, None, context).await?),
        Child::Ours(_) | Child::Foreign => None,
    };
    let budget = child(&pool, context.budgets.of(&key), pool.spec.deny_disruption, context).await?;
    let now = Utc::now();
    Ok(Snapshot {
        judgement: judge(&pool, &context.policy()),
        template: Valid::new(&pool).map(|valid| render::template(valid, &context.installation())),
        deployment,
        dependents,
        quota_changed_at: context.paces.with(&key, |pace| pace.quota_changed_at),
        budget,
        pods: context.pods_of(&pool).into_iter().map(|pod| pod.as_of(now)).collect(),
        departed: context.departures.of(&key),
        recorded: context.departures.recorded(&key),
        signals: demand::signals(&pool, context),
        token: context.tokens.health(&key),
        deregister_timeout: context.options.deregister_timeout,
        owner_label: (pool.spec.registration != RegistrationKind::ScaleSet).then(|| context.owner_label(&key)),
        pool,
    })
}

/// The ReplicaSets are read first, because only one that still exists can orphan a pod.
async fn dependents(pool: &PoolKey, deployment: Option<&WarmSet>, context: &Context) -> kube::Result<Dependents> {
    let warm = format!("{}={}", label::WARM, pool.name);
    let sets = Api::<Lean<PartialObjectMeta<ReplicaSet>>>::namespaced(context.client.clone(), &pool.namespace);
    let is_ours = |set: &ObjectMeta| {
        controller_of(set).is_none_or(|owner| Some(&owner.uid) == deployment.and_then(|it| it.metadata.uid.as_ref()))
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
    let pods = Api::<Lean<PartialObjectMeta<Pod>>>::namespaced(context.client.clone(), &pool.namespace);
    let adoptable =
        ListParams::default().labels(&format!("{warm},{},{}={}", label::TEMPLATE_HASH, label::POOL, pool.name));
    let is_orphan = |pod: &ObjectMeta| controller_of(pod).is_none() && pod.deletion_timestamp.is_none();
    Ok(Dependents { replica_sets, has_orphans: pods.list(&adoptable).await?.iter().any(|pod| is_orphan(pod.meta())) })
}

/// The cache holds only what carries our label, so absence from it proves nothing.
async fn child<T>(pool: &RunnerPool, cached: Vec<Arc<T>>, wanted: bool, context: &Context) -> kube::Result<Child<T>>
where
    T: Owned<Source: Namespaced + Trim>,
{
    let key = pool.key();
    let ours = |child: &Arc<T>| child.metadata().name == pool.metadata.name && pool.controls(child.metadata());
    if let Some(child) = cached.into_iter().find(ours) {
        return Ok(Child::Ours(child));
    }
    if !wanted {
        return Ok(Child::Absent);
    }
    let live = Api::<Lean<T::Source>>::namespaced(context.client.clone(), &key.namespace).get_opt(&key.name).await?;
    Ok(match live.map(|live| live.read().map(|live| Arc::new(T::digest(&live)))) {
        None => Child::Absent,
        Some(Some(child)) if ours(&child) => Child::Ours(child),
        Some(_) => Child::Foreign,
    })
}
