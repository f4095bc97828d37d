//! The Deployment of warm pods: as we write it, and as we read it back.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment},
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, ObjectMeta},
        util::intstr::IntOrString,
    },
};
use kube::ResourceExt;

use super::{observe::Owned, render::Template, trouble};
use crate::{
    api::{
        Problem, RunnerPool, Time,
        names::{annotation, label},
        time::from_kubernetes,
    },
    runtime::Indexed,
};

/// All that the planner decides about the Deployment, its template apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    pub replicas: u32,
    pub surge: u32,
    /// Let a rollout drop every old pod at once.
    pub flush: bool,
    pub nudge: i64,
}

#[derive(Clone, Debug, Default)]
pub struct WarmSet {
    pub metadata: ObjectMeta,
    /// `None` if our copy of it has been tampered with.
    pub template: Option<Template>,
    pub shape: Shape,
    /// Someone else has changed it since our last write.
    pub edited: bool,
    /// Kubernetes has not yet acted on its last change.
    pub is_unread: bool,
    /// Since when it has had too few available pods; long ago if it has enough.
    pub unavailable_since: Time,
    pub has_old_pods: bool,
    /// Its rollout has made no progress for ten minutes.
    pub stalled: bool,
    /// Why its ReplicaSet cannot create pods.
    pub refusal: Option<Problem>,
}

impl Owned for WarmSet {
    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl Indexed for WarmSet {
    type Source = Deployment;

    fn digest(deployment: &Deployment) -> Self {
        let mut metadata = ObjectMeta { managed_fields: None, ..deployment.metadata.clone() };
        let mut take = |key| metadata.annotations.as_mut()?.remove(key);
        let template = take(annotation::TEMPLATE).map(|json| Template::from_json(&json));
        let revision = take(annotation::REVISION);
        let [generation, nudge] = [annotation::GENERATION, annotation::NUDGE].map(|key| take(key)?.parse().ok());

        let spec = deployment.spec.as_ref();
        let rolling = spec.and_then(|spec| spec.strategy.as_ref()?.rolling_update.clone()).unwrap_or_default();
        let count = |number: i32| number.try_into().unwrap_or_default();
        let status = deployment.status.clone().unwrap_or_default();
        let condition = |kind, is| status.conditions.iter().flatten().find(|it| it.type_ == kind && it.status == is);
        let (failure, unavailable) = (condition("ReplicaFailure", "True"), condition("Available", "False"));
        Self {
            template: template.filter(|template| Some(&template.revision.0) == revision.as_ref()),
            shape: Shape {
                replicas: spec.and_then(|spec| spec.replicas).map_or(0, count),
                surge: if let Some(IntOrString::Int(surge)) = rolling.max_surge { count(surge) } else { 0 },
                flush: rolling.max_unavailable != Some(IntOrString::Int(0)),
                nudge: nudge.unwrap_or_default(),
            },
            edited: generation != metadata.generation,
            is_unread: status.observed_generation != metadata.generation,
            unavailable_since: unavailable
                .and_then(|it| it.last_transition_time.as_ref())
                .map(from_kubernetes)
                .unwrap_or_default(),
            has_old_pods: status.replicas.unwrap_or_default() > status.updated_replicas.unwrap_or_default(),
            stalled: status
                .conditions
                .iter()
                .flatten()
                .any(|condition| condition.reason.as_deref() == Some("ProgressDeadlineExceeded")),
            refusal: failure.map(|failure| trouble::refused(failure.message.as_deref().unwrap_or_default())),
            metadata,
        }
    }
}

/// The Deployment that follows one of generation `after` (0 for none).
///
/// Any change to a Deployment's spec or annotations raises its generation by one. Noting the one
/// that this write will give it shows every later edit, additions included, with no need to
/// compare a template against one that the API server has defaulted and normalised.
pub fn render(pool: &RunnerPool, template: &Template, shape: Shape, after: i64) -> Deployment {
    let count = |number: u32| number.try_into().unwrap_or(i32::MAX);
    let rolling_update = Some(RollingUpdateDeployment {
        max_surge: Some(IntOrString::Int(count(shape.surge))),
        max_unavailable: Some(if shape.flush { IntOrString::String("100%".into()) } else { IntOrString::Int(0) }),
    });
    let spec = DeploymentSpec {
        replicas: Some(count(shape.replicas)),
        selector: LabelSelector {
            match_labels: Some(BTreeMap::from([(label::WARM.into(), pool.name_any())])),
            match_expressions: None,
        },
        strategy: Some(DeploymentStrategy { type_: Some("RollingUpdate".into()), rolling_update }),
        revision_history_limit: Some(1),
        template: template.pod(),
        ..DeploymentSpec::default()
    };
    let mut deployment = Deployment { metadata: pool.child(&pool.name_any()), spec: Some(spec), status: None };
    deployment.annotations_mut().extend([
        (annotation::TEMPLATE.into(), template.json().into()),
        (annotation::REVISION.into(), template.revision.to_string()),
        (annotation::GENERATION.into(), (after + 1).to_string()),
        (annotation::NUDGE.into(), shape.nudge.to_string()),
    ]);
    deployment
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::pool_from_yaml;

    #[test]
    fn reads_back_what_it_wrote_and_notices_any_edit() {
        let (pool, template) = (pool_from_yaml("organization: acme"), Template::from_json("{}"));
        let shape = Shape { replicas: 3, surge: 2, flush: true, nudge: 7 };
        let mut live = render(&pool, &template, shape, 4);
        live.metadata.generation = Some(5);
        let read = WarmSet::digest(&live);
        assert_eq!((read.template, read.shape, read.edited), (Some(template), shape, false));
        assert!(pool.marks_are_on(&read.metadata));

        live.metadata.generation = Some(6);
        live.annotations_mut().insert(annotation::TEMPLATE.into(), "{ }".into());
        let read = WarmSet::digest(&live);
        assert_eq!((read.template, read.edited), (None, true));
    }
}
