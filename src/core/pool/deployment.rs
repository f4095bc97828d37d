//! Renders and reads the Deployment that holds a pool's floor of warm pods.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment},
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, ObjectMeta},
        util::intstr::IntOrString,
    },
};
use kube::ResourceExt;
use paddock_api::{
    Explanation, Revision, RunnerPool, bounded_metadata,
    names::{annotation, label},
};

use paddock_protocol::text::one_line;

use crate::{pod::problems, render::Template};

#[derive(Clone, Debug, Default)]
pub struct PoolDeployment {
    pub metadata: ObjectMeta,
    /// The template from Paddock's annotation, or `None` if that annotation has been tampered with.
    pub template: Option<Template>,
    /// On a Deployment of placeholders: the template of the runners that they stand for.
    pub revision: Option<Revision>,
    pub replicas: u32,
    pub paused: bool,
    /// Any change of this value makes the ReplicaSet retry creating pods.
    pub retry_stamp: i64,
    /// Whether someone else has changed the Deployment since Paddock's last write.
    pub edited: bool,
    /// The time that `kubectl rollout restart` has written into the Deployment's template.
    pub restarted_at: Option<String>,
    /// Whether the Deployment controller has observed the latest generation.
    pub is_observed: bool,
    /// Why its ReplicaSet cannot create pods.
    pub refusal: Option<Explanation>,
}

/// The ReplicaSets and pods that a paused or absent Deployment still has, or would adopt.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dependents {
    pub replica_sets: Vec<ReplicaSetRef>,
    /// Whether there is a pod with no owner that a new ReplicaSet would adopt.
    pub has_orphans: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReplicaSetRef {
    pub name: String,
    pub uid: String,
    /// Once it is being deleted, a ReplicaSet neither creates nor deletes pods.
    pub is_deleted: bool,
}

impl PoolDeployment {
    pub fn of(deployment: &Deployment) -> Self {
        let note = |key| deployment.annotations().get(key);
        let template = note(annotation::TEMPLATE).map(|json| Template::from_json(json));
        let [generation, retry_stamp] =
            [annotation::GENERATION, annotation::RETRY_STAMP].map(|key| note(key)?.parse().ok());
        let (spec, status) = (deployment.spec.as_ref(), deployment.status.as_ref());
        let paused = spec.and_then(|spec| spec.paused).unwrap_or_default();
        let mut conditions = status.into_iter().flat_map(|status| status.conditions.iter().flatten());
        // Kubernetes does not update this condition during a pause.
        let failure = conditions.find(|it| it.type_ == "ReplicaFailure" && it.status == "True" && !paused);
        let restarted_at = spec
            .and_then(|spec| {
                spec.template.metadata.as_ref()?.annotations.as_ref()?.get(annotation::KUBECTL_RESTARTED_AT)
            })
            .filter(|at| template.as_ref().is_none_or(|ours| !ours.json().contains(*at)));
        Self {
            restarted_at: restarted_at.map(|at| one_line(at, 40)),
            metadata: bounded_metadata(&deployment.metadata),
            template: template.filter(|template| Some(&template.revision.0) == note(annotation::REVISION)),
            revision: note(annotation::REVISION).map(|text| Revision(one_line(text, 63))),
            replicas: spec.and_then(|spec| spec.replicas?.try_into().ok()).unwrap_or_default(),
            paused,
            retry_stamp: retry_stamp.unwrap_or_default(),
            edited: generation != deployment.metadata.generation,
            is_observed: status.and_then(|status| status.observed_generation) == deployment.metadata.generation,
            refusal: failure.map(|failure| problems::refused(failure.message.as_deref().unwrap_or_default())),
        }
    }
}

/// Renders the Deployment that replaces one of generation `after` (0 for none).
///
/// Any change to a Deployment's spec or annotations raises its generation by one. Recording the generation
/// that this write will produce reveals every later edit, additions included, with no need to
/// compare a template against one that the API server has defaulted and normalised.
pub fn render(pool: &RunnerPool, template: &Template, replicas: u32, retry_stamp: i64, after: i64) -> Deployment {
    // Kubernetes rolls the Deployment out only if somebody else edits it, and should then go slowly.
    let rolling_update = Some(RollingUpdateDeployment {
        max_surge: Some(IntOrString::Int(1)),
        max_unavailable: Some(IntOrString::Int(0)),
    });
    let spec = DeploymentSpec {
        replicas: Some(replicas.try_into().unwrap_or(i32::MAX)),
        paused: Some(false),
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
        (annotation::RETRY_STAMP.into(), retry_stamp.to_string()),
    ]);
    deployment
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pool_from_yaml;

    #[test]
    fn reads_back_what_it_wrote_and_notices_any_edit() {
        let (pool, template) = (pool_from_yaml("organization: acme"), Template::from_json("{}"));
        let mut live = render(&pool, &template, 3, 7, 4);
        live.metadata.generation = Some(5);
        let read = PoolDeployment::of(&live);
        assert_eq!((read.template, read.replicas, read.retry_stamp, read.edited), (Some(template), 3, 7, false));
        assert!(pool.has_child_metadata(&read.metadata));

        live.metadata.generation = Some(6);
        live.annotations_mut().insert(annotation::TEMPLATE.into(), "{ }".into());
        let read = PoolDeployment::of(&live);
        assert_eq!((read.template, read.edited), (None, true));
    }
}
