//! Gathers all that a plan needs, from the caches wherever they can be trusted to know.

use std::{collections::HashSet, sync::Arc, time::Duration};

use chrono::Utc;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Api;

use super::{
    Budget, RunnerPod, WarmSet,
    render::{self, Template},
};
use crate::{
    api::{
        Problem, Reason, RegistrationKind, RunnerPool, RunnerPoolStatus,
        names::OwnerLabel,
        policy::{Judgement, judge},
        validate::{Fault, Valid},
    },
    demand::Signals,
    runtime::{Context, Indexed, write::Namespaced},
    token,
};

pub struct Snapshot {
    pub pool: Arc<RunnerPool>,
    pub judgement: Judgement,
    /// The pod template that the spec asks for, or what is wrong with the spec.
    pub template: Result<Template, Vec<Fault>>,
    pub deployment: Child<WarmSet>,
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
    let deployment = child(&pool, context.deployments.of(&key), true, context).await?;
    let budget = child(&pool, context.budgets.of(&key), pool.spec.deny_disruption, context).await?;
    let now = Utc::now();
    Ok(Snapshot {
        judgement: judge(&pool, &context.policy()),
        template: Valid::new(&pool).map(|valid| render::template(valid, &context.installation)),
        deployment,
        budget,
        pods: context.pods_of(&pool).into_iter().map(|pod| pod.as_of(now)).collect(),
        departed: context.departures.of(&key),
        recorded: context.departures.recorded(&key),
        signals: signals(&pool, context),
        token: context.tokens.health(&key),
        deregister_timeout: context.options.deregister_timeout,
        owner_label: (pool.spec.registration != RegistrationKind::ScaleSet).then(|| context.owner_label(&key)),
        pool,
    })
}

fn signals(pool: &RunnerPool, context: &Context) -> Signals {
    let (scale_set, jobs) = match pool.spec.registration {
        RegistrationKind::ScaleSet => context.scale_sets.read(&pool.key()),
        _ => (None, Some(pool.status.as_ref().map(|status| status.jobs.clone()).unwrap_or_default())),
    };
    Signals {
        jobs,
        scale_set,
        webhook_is_on: !context.webhook_keys().is_empty(),
        ramp_window: context.options.ramp_window,
    }
}

/// The cache holds only what carries our label, so absence from it proves nothing.
async fn child<T>(pool: &RunnerPool, cached: Vec<Arc<T>>, wanted: bool, context: &Context) -> kube::Result<Child<T>>
where
    T: Owned<Source: Namespaced>,
{
    let key = pool.key();
    let ours = |child: &Arc<T>| child.metadata().name == pool.metadata.name && pool.controls(child.metadata());
    if let Some(child) = cached.into_iter().find(ours) {
        return Ok(Child::Ours(child));
    }
    if !wanted {
        return Ok(Child::Absent);
    }
    let live = Api::<T::Source>::namespaced(context.client.clone(), &key.namespace).get_opt(&key.name).await?;
    Ok(match live.map(|live| Arc::new(T::digest(&live))) {
        None => Child::Absent,
        Some(child) if ours(&child) => Child::Ours(child),
        Some(_) => Child::Foreign,
    })
}
