//! The PodDisruptionBudget that makes busy and held pods refuse eviction.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, LabelSelectorRequirement, ObjectMeta},
        util::intstr::IntOrString,
    },
};
use kube::ResourceExt;
use paddock_api::{RunnerPool, bounded_metadata, names::label};
use paddock_protocol::State;

#[derive(Clone, Debug, Default)]
pub struct DisruptionBudget {
    pub metadata: ObjectMeta,
    pub edited: bool,
    pub covers_held: bool,
}

impl DisruptionBudget {
    pub fn of(budget: &PodDisruptionBudget) -> Self {
        let metadata = bounded_metadata(&budget.metadata);
        let [plain, covers_held] = [false, true].map(|held| budget.spec == Some(spec(&budget.name_any(), held)));
        Self { metadata, edited: !plain && !covers_held, covers_held }
    }
}

pub fn render(pool: &RunnerPool) -> PodDisruptionBudget {
    let name = pool.name_any();
    PodDisruptionBudget { metadata: pool.child(&name), spec: Some(spec(&name, pool.spec.hold.is_some())), status: None }
}

fn spec(pool: &str, covers_held: bool) -> PodDisruptionBudgetSpec {
    let mut labels = BTreeMap::from([(label::POOL.into(), pool.into())]);
    labels.extend((!covers_held).then(|| (label::STATE.into(), State::Busy.as_str().into())));
    let busy_or_held = LabelSelectorRequirement {
        key: label::STATE.into(),
        operator: "In".into(),
        values: Some([State::Busy, State::Held].map(|state| state.as_str().into()).into()),
    };
    PodDisruptionBudgetSpec {
        selector: Some(LabelSelector {
            match_labels: Some(labels),
            match_expressions: covers_held.then(|| vec![busy_or_held]),
        }),
        // `maxUnavailable: 0` would depend on the scale of each pod's owner. This value works for any owner.
        min_available: Some(IntOrString::Int(i32::MAX)),
        ..PodDisruptionBudgetSpec::default()
    }
}
