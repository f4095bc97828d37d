//! Finds out, once at the start, what rendering a pod needs to know of the controller and its cluster.

use anyhow::Context;
use k8s_openapi::api::core::v1::{Container, Pod, Service};
use kube::{Api, Client};
use paddock_api::names::system;
use paddock_core::render::Installation;
use paddock_runtime::certificates::Authority;

use crate::options::Options;

pub async fn discover(client: &Client, options: &Options, authority: &Authority) -> anyhow::Result<Installation> {
    let (agent_image, agent_pull_policy) = agent_image(client, options).await?;
    let services = Api::<Service>::namespaced(client.clone(), &options.namespace);
    let cluster_ip = async |name: &str| {
        let service = services.get(name).await;
        let service = service.with_context(|| format!("cannot read Service {name}; apply all of the manifests"))?;
        anyhow::Ok(service.spec.and_then(|spec| spec.cluster_ip).filter(|address| address != "None"))
    };
    let groups = client.list_api_groups().await.context("cannot list the cluster's API groups")?.groups;
    Ok(Installation {
        agent_image,
        agent_pull_policy,
        has_pull_secret: options.agent_pull_secret.is_some(),
        assigns_uids: groups.iter().any(|group| group.name == "security.openshift.io"),
        docker_image: options.docker_image.clone(),
        rootless_docker_image: options.rootless_docker_image.clone(),
        git_image: options.git_image.clone().unwrap_or(options.runner_image.clone()),
        runner_image: options.runner_image.clone(),
        driver_images: options.providers.driver_images(),
        gateway_host: system::service_host(system::GATEWAY_SERVICE, &options.namespace),
        gateway_ip: cluster_ip(system::GATEWAY_SERVICE).await?,
        store_host: system::service_host(system::STORE, &options.namespace),
        store_ip: cluster_ip(system::STORE).await?,
        ca: authority.certificate().into(),
        ..Installation::default()
    })
}

/// The agent's image and pull policy are those of the controller's pod, so that they follow any tool that rewrites them.
async fn agent_image(client: &Client, options: &Options) -> anyhow::Result<(String, Option<String>)> {
    if let Some(image) = &options.agent_image {
        return Ok((image.clone(), None));
    }
    let cure = "cannot find the image of container `controller` in this pod; pass --agent-image";
    let pod = Api::<Pod>::namespaced(client.clone(), &options.namespace).get(&options.pod_name).await.context(cure)?;
    let mut containers = pod.spec.into_iter().flat_map(|spec| spec.containers);
    let Container { image, image_pull_policy, .. } =
        containers.find(|it| it.name == system::CONTAINER).context(cure)?;
    Ok((image.context(cure)?, image_pull_policy))
}
