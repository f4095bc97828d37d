//! The PodDisruptionBudget that makes busy pods refuse eviction.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, ObjectMeta},
        util::intstr::IntOrString,
    },
};
use kube::ResourceExt;

use super::observe::Owned;
use crate::{
    api::{RunnerPool, names::label},
    protocol::State,
    runtime::Indexed,
};

#[derive(Clone, Debug, Default)]
pub struct Budget {
    pub metadata: ObjectMeta,
    pub edited: bool,
}

impl Owned for Budget {
    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl Indexed for Budget {
    type Source = PodDisruptionBudget;

    fn digest(budget: &PodDisruptionBudget) -> Self {
        let metadata = ObjectMeta { managed_fields: None, ..budget.metadata.clone() };
        Self { metadata, edited: budget.spec != Some(spec(&budget.name_any())) }
    }
}

pub fn render(pool: &RunnerPool) -> PodDisruptionBudget {
    PodDisruptionBudget { metadata: pool.child(&pool.name_any()), spec: Some(spec(&pool.name_any())), status: None }
}

fn spec(pool: &str) -> PodDisruptionBudgetSpec {
    let busy = BTreeMap::from([(label::POOL.into(), pool.into()), (label::STATE.into(), State::Busy.as_str().into())]);
    PodDisruptionBudgetSpec {
        selector: Some(LabelSelector { match_labels: Some(busy), match_expressions: None }),
        // `maxUnavailable: 0` would depend on the scale of each pod's owner. This holds for any.
        min_available: Some(IntOrString::Int(i32::MAX)),
        ..PodDisruptionBudgetSpec::default()
    }
}
