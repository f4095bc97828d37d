//! The Deployment of a pool's placeholder pods, which keep room and the runner's image on a node.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy},
        core::v1::{Affinity, Container, PodSpec, PodTemplateSpec, ResourceRequirements},
    },
    apimachinery::pkg::{
        api::resource::Quantity,
        apis::meta::v1::{LabelSelector, ObjectMeta},
    },
};
use kube::ResourceExt;
use paddock_api::{
    Amounts, RunnerPool,
    amounts::PODS,
    names::{HEADROOM_PREFIX, HEADROOM_PRIORITY_CLASS, RUNNER_CONTAINER, annotation, label},
};

use super::{agent, template::Template};

pub fn name(pool: &str) -> String {
    format!("{HEADROOM_PREFIX}{pool}")
}

/// `runners` is the template that the pool's runners are made from.
pub fn deployment(pool: &RunnerPool, runners: &Template, replicas: u32) -> Option<Deployment> {
    let labels = Some(BTreeMap::from([(label::HEADROOM.into(), pool.name_any())]));
    // An injected proxy would add to the pod's size, and Cluster Autoscaler must be able to move the pod.
    let annotations =
        [(annotation::SAFE_TO_EVICT, "true"), ("sidecar.istio.io/inject", "false"), ("linkerd.io/inject", "disabled")];
    let annotations = Some(annotations.map(|(key, value)| (key.into(), value.into())).into());
    let spec = DeploymentSpec {
        replicas: replicas.try_into().ok(),
        selector: LabelSelector { match_labels: labels.clone(), match_expressions: None },
        strategy: Some(DeploymentStrategy { type_: Some("Recreate".into()), rolling_update: None }),
        revision_history_limit: Some(0),
        template: PodTemplateSpec {
            metadata: Some(ObjectMeta { labels, annotations, ..ObjectMeta::default() }),
            spec: Some(placeholder(runners.pod().spec?)?),
        },
        ..DeploymentSpec::default()
    };
    let mut deployment = Deployment { metadata: pool.child(&name(&pool.name_any())), spec: Some(spec), status: None };
    deployment.annotations_mut().insert(annotation::REVISION.into(), runners.revision.to_string());
    Some(deployment)
}

/// The pod can go wherever a runner's can, and has none of its variables, Secrets or volumes.
fn placeholder(pod: PodSpec) -> Option<PodSpec> {
    let resources = Some(whole(&Amounts::of_pod(&pod)));
    let runner = pod.containers.into_iter().find(|it| it.name == RUNNER_CONTAINER)?;
    let is_agents = |name: &String| name == agent::VOLUME;
    let container = Container {
        name: "placeholder".into(),
        image: runner.image,
        image_pull_policy: runner.image_pull_policy,
        command: Some(vec![runner.command?.into_iter().next()?, "pause".into()]),
        security_context: runner.security_context,
        volume_mounts: Some(runner.volume_mounts.into_iter().flatten().filter(|it| is_agents(&it.name)).collect()),
        resources,
        ..Container::default()
    };
    let node_affinity = pod.affinity.and_then(|affinity| affinity.node_affinity);
    Some(PodSpec {
        containers: vec![container],
        init_containers: Some(pod.init_containers.into_iter().flatten().filter(|it| is_agents(&it.name)).collect()),
        volumes: Some(pod.volumes.into_iter().flatten().filter(|it| is_agents(&it.name)).collect()),
        priority_class_name: Some(HEADROOM_PRIORITY_CLASS.into()),
        termination_grace_period_seconds: Some(0),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        affinity: node_affinity.map(|it| Affinity { node_affinity: Some(it), ..Affinity::default() }),
        node_selector: pod.node_selector,
        tolerations: pod.tolerations,
        runtime_class_name: pod.runtime_class_name,
        scheduler_name: pod.scheduler_name,
        security_context: pod.security_context,
        host_users: pod.host_users,
        service_account_name: pod.service_account_name,
        image_pull_secrets: pod.image_pull_secrets,
        ..PodSpec::default()
    })
}

/// One container requests what a whole pod does. A device must have a limit that equals its request.
fn whole(pod: &Amounts) -> ResourceRequirements {
    let requests = || pod.iter().filter(|(name, _)| *name != PODS && !name.starts_with("limits."));
    let quantity = |name: &str, thousandths: u64| (name.to_owned(), Quantity(format!("{thousandths}m")));
    let limits =
        requests().filter_map(|(name, request)| Some((name, pod.listed(&format!("limits.{name}"))?.max(request))));
    ResourceRequirements {
        requests: Some(requests().map(|(name, amount)| quantity(name, amount)).collect()),
        limits: Some(limits.map(|(name, amount)| quantity(name, amount)).collect()),
        claims: None,
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::validate::Valid;
    use serde_json::json;

    use super::*;
    use crate::{
        fixtures::pool_from_yaml,
        render::{Installation, template},
    };

    #[test]
    fn a_placeholder_has_the_size_and_the_nodes_of_a_runner_and_none_of_its_secrets() {
        let runner =
            "{name: runner, envFrom: [{secretRef: {name: hush}}], resources: {limits: {memory: 2Gi, a.b/gpu: 1}}}";
        let pod = format!(
            "{{nodeSelector: {{a: b}}, volumes: [{{name: a, secret: {{secretName: hush}}}}], containers: [{runner}]}}"
        );
        let pool = pool_from_yaml(&format!("{{organization: acme, docker: {{}}, template: {{spec: {pod}}}}}"));
        let runners = template(Valid::new(&pool).unwrap(), &Installation::example());
        let (runner, placeholder) =
            (runners.pod().spec, deployment(&pool, &runners, 2).unwrap().spec.unwrap().template.spec);
        let describe = |pod: &Option<PodSpec>| {
            let (amounts, pod) = (Amounts::of_pod(pod.as_ref().unwrap()), json!(pod));
            json!([
                (["cpu", "memory", "limits.a.b/gpu"].map(|name| amounts.get(name))),
                pod["nodeSelector"],
                pod["containers"][0]["image"]
            ])
        };
        assert_eq!(describe(&placeholder), describe(&runner));
        assert!(["hush", "privileged"].iter().all(|word| !json!(placeholder).to_string().contains(word)));
    }
}
