//! Checks the pod that a pool would make, as the API server would. The webhook asks the API server itself, and a
//! scenario holds both to the cases in `tests/refused-pods.yaml`.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{
    api::core::v1::{Container, PodSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};
use paddock_api::{RunnerPool, quantities::amount, review::FieldError, validate::Valid};
use paddock_core::render::{self, Installation, field_errors, parts::is_device};
use serde_json::json;

use super::pod_values;

const POD: &str = "spec.template.spec";

/// Returns nothing for a pool that has other errors, because no pod can be made of it.
pub fn errors(pool: &RunnerPool) -> Vec<FieldError> {
    let Ok(valid) = Valid::new(pool) else { return Vec::new() };
    let template = render::template(valid, &Installation::example());
    let (rendered, mut errors) = (template.pod(), Errors::default());
    pod_values::check("spec.template", &json!(rendered), &mut errors.0);
    rendered.spec.iter().for_each(|pod| errors.pod(pod));
    field_errors::in_the_spec(errors.0.into_iter(), &template, &pool.spec)
}

#[derive(Default)]
struct Errors(Vec<FieldError>);

impl Errors {
    fn refuse_if(&mut self, is_wrong: bool, field: &str, inner: &str, cure: &str) {
        self.0.extend(is_wrong.then(|| FieldError::new(format!("{field}.{inner}"), cure)));
    }

    fn pod(&mut self, pod: &PodSpec) {
        let mut names = BTreeSet::new();
        for (list, all) in [
            ("containers", &pod.containers[..]),
            ("initContainers", pod.init_containers.as_deref().unwrap_or_default()),
        ] {
            for (index, container) in all.iter().enumerate() {
                let field = format!("{POD}.{list}[{index}]");
                self.refuse_if(
                    !names.insert(&container.name),
                    &field,
                    "name",
                    "is another container's too; rename one",
                );
                self.container(&field, container, pod);
                if list == "initContainers" && container.restart_policy.as_deref() != Some("Always") {
                    self.init_container(&field, container);
                }
            }
        }
        let has_servers = pod.dns_config.iter().flat_map(|config| &config.nameservers).any(|all| !all.is_empty());
        let is_none = pod.dns_policy.as_deref() == Some("None");
        self.refuse_if(is_none && !has_servers, POD, "dnsConfig", "dnsPolicy: None needs nameservers here; list one");
        let shares_twice = pod.host_pid == Some(true) && pod.share_process_namespace == Some(true);
        self.refuse_if(shares_twice, POD, "shareProcessNamespace", "cannot be used with hostPID; remove one");
        for (index, it) in pod.tolerations.iter().flatten().enumerate() {
            let (field, exists) = (format!("{POD}.tolerations[{index}]"), it.operator.as_deref() == Some("Exists"));
            let [has_key, has_value] = [&it.key, &it.value].map(|text| text.as_ref().is_some_and(|it| !it.is_empty()));
            self.refuse_if(!has_key && !exists, &field, "operator", "must be Exists when there is no key");
            self.refuse_if(has_value && exists, &field, "operator", "Exists takes no value; remove it, or write Equal");
            let is_untimed = it.toleration_seconds.is_some() && it.effect.as_deref() != Some("NoExecute");
            self.refuse_if(is_untimed, &field, "effect", "must be NoExecute when tolerationSeconds is set");
        }
        pod.resources.iter().for_each(|resources| self.resources(POD, resources));
    }

    fn container(&mut self, field: &str, container: &Container, pod: &PodSpec) {
        let cure = match container.name.as_str() {
            "dind" => "is required; name an image, or set spec.docker to have Paddock supply this container",
            _ => "is required; name an image",
        };
        self.refuse_if(container.image.as_ref().is_none_or(String::is_empty), field, "image", cure);
        let security = container.security_context.clone().unwrap_or_default();
        let is_privileged = security.privileged == Some(true);
        let forbids_escalation = is_privileged && security.allow_privilege_escalation == Some(false);
        let cure = "cannot be false in a privileged container; remove one of the two";
        self.refuse_if(forbids_escalation, field, "securityContext.allowPrivilegeEscalation", cure);
        let mut paths = BTreeSet::new();
        for (index, mount) in container.volume_mounts.iter().flatten().enumerate() {
            let field = format!("{field}.volumeMounts[{index}]");
            let is_missing = pod.volumes.iter().flatten().all(|volume| volume.name != mount.name);
            let cure = format!("the pod has no volume named {}; add it to volumes, or remove the mount", mount.name);
            self.refuse_if(is_missing, &field, "name", &cure);
            self.refuse_if(
                !paths.insert(&mount.mount_path),
                &field,
                "mountPath",
                "is another mount's too; choose another",
            );
            let has_both = mount.sub_path.is_some() && mount.sub_path_expr.is_some();
            self.refuse_if(has_both, &field, "subPathExpr", "cannot be used with subPath; remove one");
            let needs_privilege = mount.mount_propagation.as_deref() == Some("Bidirectional") && !is_privileged;
            self.refuse_if(needs_privilege, &field, "mountPropagation", "Bidirectional needs a privileged container");
        }
        for (index, variable) in container.env.iter().flatten().enumerate() {
            let has_both = variable.value_from.is_some() && variable.value.as_ref().is_some_and(|it| !it.is_empty());
            self.refuse_if(
                has_both,
                field,
                &format!("env[{index}].valueFrom"),
                "cannot be used with value; remove one",
            );
        }
        let mut port_names = BTreeSet::new();
        for (index, port) in container.ports.iter().flatten().enumerate() {
            let field = format!("{field}.ports[{index}]");
            let is_repeated = port.name.as_ref().is_some_and(|name| !port_names.insert(name));
            self.refuse_if(is_repeated, &field, "name", "is another port's too; rename one");
            let differs = pod.host_network == Some(true) && port.host_port.is_some_and(|it| it != port.container_port);
            self.refuse_if(differs, &field, "hostPort", "must equal containerPort on the host's network");
        }
        container.resources.iter().for_each(|resources| self.resources(field, resources));
    }

    fn init_container(&mut self, field: &str, container: &Container) {
        for (inner, is_set) in [
            ("lifecycle", container.lifecycle.is_some()),
            ("livenessProbe", container.liveness_probe.is_some()),
            ("readinessProbe", container.readiness_probe.is_some()),
            ("startupProbe", container.startup_probe.is_some()),
        ] {
            self.refuse_if(is_set, field, inner, "is only for a sidecar; remove it, or set restartPolicy: Always");
        }
    }

    fn resources(&mut self, field: &str, resources: &ResourceRequirements) {
        let read = |amounts: &Option<BTreeMap<String, Quantity>>| -> BTreeMap<String, f64> {
            amounts.iter().flatten().filter_map(|(name, it)| Some((name.clone(), amount(&it.0)?))).collect()
        };
        let (requests, limits) = (read(&resources.requests), read(&resources.limits));
        for (list, amounts) in [("requests", &requests), ("limits", &limits)] {
            for (name, amount) in amounts {
                let (inner, is_extended) = (format!("resources.{list}.{name}"), name.contains('/'));
                let is_unknown = is_device(name) && !is_extended && !name.starts_with("hugepages-");
                let cure = "is not a resource; write cpu, memory, ephemeral-storage or a name such as nvidia.com/gpu";
                self.refuse_if(is_unknown, field, &inner, cure);
                self.refuse_if(*amount < 0.0, field, &inner, "must not be negative");
                self.refuse_if(is_extended && amount.fract() != 0.0, field, &inner, "must be a whole number");
            }
        }
        for (name, request) in &requests {
            let (inner, limit) = (format!("resources.requests.{name}"), limits.get(name));
            if name.contains('/') || name.starts_with("hugepages-") {
                self.refuse_if(limit != Some(request), field, &inner, "needs a limit of the same amount; set that");
            } else {
                let cure = "is above its limit; lower it, or raise the limit";
                self.refuse_if(limit.is_some_and(|limit| request > limit), field, &inner, cure);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::cli::documents;

    #[test]
    fn each_pod_that_the_api_server_refuses_is_refused_with_its_field() {
        let mut wrong = Vec::new();
        for case in documents::parse(include_str!("../../../tests/refused-pods.yaml")).unwrap() {
            let spec = json!({"organization": "acme", "template": case.get("template").unwrap_or(&json!({"spec": case["pod"]}))});
            let pool: Value = json!({"apiVersion": "paddock.dev/v1alpha1", "kind": "RunnerPool", "metadata": {"name": "a"}, "spec": spec});
            let found = errors(&serde_json::from_value(pool).unwrap());
            if found.len() != 1 || !found[0].field.ends_with(case["field"].as_str().unwrap()) {
                wrong.push(format!("{case}: {found:?}"));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}
