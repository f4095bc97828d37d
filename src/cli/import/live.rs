//! Reads other operators' runners from the cluster, with the objects that they refer to.

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, ServiceAccount},
    rbac::v1::{ClusterRoleBinding, RoleBinding},
};
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use serde_json::{Value, json};

use super::{
    agent_stack,
    fields::{items, text},
    sources,
};
use crate::cli::{cluster::Cluster, documents::Document};

const KINDS: [(&str, &str); 5] = [
    ("actions.github.com", "AutoscalingRunnerSet"),
    ("actions.summerwind.dev", "RunnerDeployment"),
    ("actions.summerwind.dev", "RunnerSet"),
    ("actions.summerwind.dev", "HorizontalRunnerAutoscaler"),
    ("meows.cybozu.com", "RunnerPool"),
];

/// Every kind of ARC and of meows has the version `v1alpha1`.
pub fn resource(group: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1alpha1", kind))
}

pub fn api(cluster: &Cluster, namespace: Option<&str>, resource: &ApiResource) -> Api<DynamicObject> {
    let client = cluster.client.clone();
    match namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, resource),
        None => Api::all_with(client, resource),
    }
}

/// A kind that is not installed has no objects.
pub async fn list(cluster: &Cluster, namespace: Option<&str>, resource: &ApiResource) -> kube::Result<Vec<Value>> {
    let listed = match api(cluster, namespace, resource).list(&ListParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => return Ok(Vec::new()),
        listed => listed?,
    };
    let typed = |object| {
        let mut object: Value = json!(object);
        (object["apiVersion"], object["kind"]) = (json!(resource.api_version), json!(resource.kind));
        object
    };
    Ok(listed.items.into_iter().map(typed).collect())
}

/// These lists only add detail, so a user who may not see them gets none.
async fn list_if_allowed<K: Resource<DynamicType = ()>>(
    cluster: &Cluster,
    namespace: Option<&str>,
) -> kube::Result<Vec<Value>> {
    match list(cluster, namespace, &ApiResource::erase::<K>(&())).await {
        Err(kube::Error::Api(status)) if status.is_forbidden() => Ok(Vec::new()),
        listed => listed,
    }
}

pub async fn read(cluster: &Cluster, namespace: Option<&str>) -> anyhow::Result<Vec<Document>> {
    let mut objects = Vec::new();
    for (group, kind) in KINDS {
        objects.extend(list(cluster, namespace, &resource(group, kind)).await?);
    }
    for owner in objects.clone() {
        let pod = &owner["spec"]["template"]["spec"];
        if pod.to_string().contains(super::arc::HOOK_TEMPLATE_VARIABLE) {
            objects.extend(config_maps(cluster, &owner).await?);
        }
    }
    objects.extend(list_if_allowed::<ServiceAccount>(cluster, namespace).await?);
    objects.extend(list_if_allowed::<RoleBinding>(cluster, None).await?);
    objects
        .extend(list_if_allowed::<RoleBinding>(cluster, namespace).await?.into_iter().filter(|_| namespace.is_some()));
    objects.extend(list_if_allowed::<ClusterRoleBinding>(cluster, None).await?);
    let document = |content| Document { file: "the cluster".into(), content, ..Document::default() };
    let mut documents: Vec<Document> = objects.into_iter().map(document).collect();
    for deployment in list_if_allowed::<Deployment>(cluster, namespace).await? {
        let containers = items(&deployment["spec"]["template"]["spec"]["containers"]);
        if containers.iter().any(|container| text(&container["image"]).contains(agent_stack::CHART)) {
            documents.extend(stack(cluster, &deployment).await?);
        }
    }
    Ok(documents)
}

/// The ConfigMaps that the pods of `owner` have as volumes.
async fn config_maps(cluster: &Cluster, owner: &Value) -> kube::Result<Vec<Value>> {
    let (maps, mut found) = (cluster.api::<ConfigMap>(text(&owner["metadata"]["namespace"])), Vec::new());
    for name in
        items(&owner["spec"]["template"]["spec"]["volumes"]).iter().filter_map(|it| it["configMap"]["name"].as_str())
    {
        found.extend(maps.get_opt(name).await?.map(|map| json!(map)));
    }
    Ok(found)
}

/// agent-stack-k8s has no resource of its own, and its chart keeps the value `config` in a ConfigMap.
async fn stack(cluster: &Cluster, deployment: &Value) -> anyhow::Result<Option<Document>> {
    let file = format!("Deployment {}", text(&deployment["metadata"]["name"]));
    let Some(config) =
        config_maps(cluster, deployment).await?.iter().find_map(|map| sources::entry(map, "config.yaml"))
    else {
        return Ok(None);
    };
    let content = json!({"config": sources::parse_map(&config, &file).map_err(anyhow::Error::msg)?});
    Ok(Some(Document { file, content, ..Document::default() }))
}
