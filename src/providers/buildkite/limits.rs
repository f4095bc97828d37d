//! Checks that the pod which a step asks for stays within what its pool lists.
//!
//! Fields are allowed by name, so one that a later Kubernetes adds is refused until a pool lists it.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Container, PodSpec, Volume};
use paddock_api::{StepPods, names::POD_PART_PREFIX};
use paddock_protocol::text::one_line;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::plugin::{Asked, WORKSPACE};

const MOST_REFUSALS: usize = 12;
/// The fields of a pod that give it nothing, or that are checked by their value.
const OF_A_POD: [&str; 21] = [
    "activeDeadlineSeconds",
    "affinity",
    "automountServiceAccountToken",
    "containers",
    "dnsConfig",
    "dnsPolicy",
    "enableServiceLinks",
    "hostAliases",
    "hostname",
    "imagePullSecrets",
    "initContainers",
    "nodeSelector",
    "os",
    "resources",
    "restartPolicy",
    "securityContext",
    "serviceAccount",
    "serviceAccountName",
    "terminationGracePeriodSeconds",
    "topologySpreadConstraints",
    "volumes",
];

/// Something that a step uses, and the list in `stepPods` that must have it.
#[derive(Debug)]
enum Use {
    Secret(String),
    ConfigMap(String),
    ServiceAccount(String),
    Claim(String),
    Volume(String),
    HostPath(String),
    Privilege(String),
}

/// `pools` is the pool's own pod. The error names what is not allowed, and the cure.
pub fn check(Asked { metadata, pod }: &Asked, pools: &PodSpec, allowed: &StepPods) -> Result<(), String> {
    let containers = || pod.containers.iter().chain(pod.init_containers.iter().flatten());
    let own_volumes = || pod.volumes.iter().flatten();
    // Such a name would change one of the pool's containers or volumes, whose privileges the step would then have.
    let has_container =
        |name: &str| pools.containers.iter().chain(pools.init_containers.iter().flatten()).any(|it| it.name == name);
    let has_volume = |name: &str| name == WORKSPACE || pools.volumes.iter().flatten().any(|it| it.name == name);
    let container =
        containers().map(|it| &it.name).find(|name| has_container(name) || name.starts_with(POD_PART_PREFIX));
    let volume = own_volumes().map(|it| &it.name).find(|name| has_volume(name));
    if let Some(name) = container.or(volume) {
        return Err(format!("the pool has a container or a volume named {}; choose another name", one_line(name, 80)));
    }

    let mounted = containers().flat_map(|it| {
        let mounts = it.volume_mounts.iter().flatten().map(|mount| &mount.name);
        mounts.chain(it.volume_devices.iter().flatten().map(|device| &device.name))
    });
    let is_foreign = |name: &&String| *name != WORKSPACE && own_volumes().all(|volume| volume.name != **name);
    // Labels and annotations select network policies and cloud identities.
    let has_metadata = metadata.labels.len() + metadata.annotations.len() > 0;
    let mut uses = of_pod(pod, pools);
    uses.extend(containers().flat_map(of_container).chain(own_volumes().flat_map(of_volume)));
    uses.extend(mounted.filter(is_foreign).cloned().map(Use::Volume).chain(privilege("metadata", has_metadata)));
    let refusals: BTreeSet<String> = uses.iter().filter_map(|it| it.refusal(allowed)).take(MOST_REFUSALS).collect();
    if refusals.is_empty() { Ok(()) } else { Err(Vec::from_iter(refusals).join(". Also, ")) }
}

impl Use {
    fn refusal(&self, allowed: &StepPods) -> Option<String> {
        let (kind, name, key, list) = match self {
            Self::Secret(name) => ("Secret", name, "secrets", &allowed.secrets),
            Self::ConfigMap(name) => ("ConfigMap", name, "configMaps", &allowed.config_maps),
            Self::ServiceAccount(name) => ("service account", name, "serviceAccounts", &allowed.service_accounts),
            Self::Claim(name) => ("claim", name, "claims", &allowed.claims),
            Self::Volume(name) => ("the pool's volume", name, "volumes", &allowed.volumes),
            Self::HostPath(name) => ("the node's path", name, "hostPaths", &allowed.host_paths),
            Self::Privilege(name) => ("the field", name, "privileges", &allowed.privileges),
        };
        // A path must be listed itself, because a job could put a link to anywhere below a listed directory.
        let (is_listed, name) = (list.contains(name), one_line(name, 120));
        (!is_listed).then(|| {
            format!("it uses {kind} {name}; remove that from the step, or add {name} to spec.buildkite.stepPods.{key} in the pool")
        })
    }
}

fn privilege(name: &str, is_used: bool) -> Option<Use> {
    is_used.then(|| Use::Privilege(name.into()))
}

fn fields(object: &impl Serialize) -> Map<String, Value> {
    if let Value::Object(fields) = json!(object) { fields } else { Map::new() }
}

fn of_pod(pod: &PodSpec, pools: &PodSpec) -> Vec<Use> {
    let others = fields(pod).into_iter().filter(|(key, _)| !OF_A_POD.contains(&key.as_str()));
    let account = pod.service_account_name.iter().chain(&pod.service_account).cloned();
    // A step that only turns the token on gets that of the pool's account.
    let pools_account = pools.service_account_name.as_deref().or(pools.service_account.as_deref()).unwrap_or("default");
    let adds_token = pod.automount_service_account_token == Some(true) && account.clone().next().is_none();
    let mut selected = pod.node_selector.iter().flatten();
    let moves_pod =
        selected.any(|(key, value)| pools.node_selector.iter().flatten().any(|it| it.0 == key && it.1 != value));
    (others.map(|(key, _)| Use::Privilege(key)))
        .chain(account.chain(adds_token.then(|| pools_account.into())).map(Use::ServiceAccount))
        .chain(pod.image_pull_secrets.iter().flatten().map(|secret| Use::Secret(secret.name.clone())))
        .chain(privilege("nodeSelector", moves_pod))
        .chain(privilege("affinity", pod.affinity.is_some() && pools.affinity.is_some()))
        .chain(of_security_context(fields(&pod.security_context)))
        .collect()
}

fn of_security_context(context: Map<String, Value>) -> impl Iterator<Item = Use> {
    let is_harmless = |key: &str, value: &Value| match key {
        "runAsGroup" | "fsGroup" | "fsGroupChangePolicy" | "supplementalGroups" | "readOnlyRootFilesystem" => true,
        "runAsUser" => *value != 0,
        "runAsNonRoot" => *value == true,
        "privileged" | "allowPrivilegeEscalation" => *value == false,
        "seccompProfile" | "appArmorProfile" => value["type"] == "RuntimeDefault",
        // A list replaces the pool's, so a shorter one would give back what the pool has dropped.
        "capabilities" => *value == json!({"drop": ["ALL"]}),
        _ => false,
    };
    context.into_iter().filter(move |(key, value)| !is_harmless(key, value)).map(|(key, _)| Use::Privilege(key))
}

fn of_container(container: &Container) -> Vec<Use> {
    let values = container.env.iter().flatten().filter_map(|variable| variable.value_from.as_ref());
    let sources = container.env_from.iter().flatten();
    let secrets = values.clone().filter_map(|it| Some(&it.secret_key_ref.as_ref()?.name));
    let secrets = secrets.chain(sources.clone().filter_map(|it| Some(&it.secret_ref.as_ref()?.name)));
    let maps = values.clone().filter_map(|it| Some(&it.config_map_key_ref.as_ref()?.name));
    let maps = maps.chain(sources.filter_map(|it| Some(&it.config_map_ref.as_ref()?.name)));
    let files = values.filter_map(|it| Some(Use::Volume(it.file_key_ref.as_ref()?.volume_name.clone())));
    let has_host_port = container.ports.iter().flatten().any(|port| port.host_port.is_some_and(|port| port != 0));
    (secrets.cloned().map(Use::Secret).chain(maps.cloned().map(Use::ConfigMap)).chain(files))
        .chain(privilege("hostPort", has_host_port))
        .chain(of_security_context(fields(&container.security_context)))
        .collect()
}

fn of_volume(volume: &Volume) -> Vec<Use> {
    let projected = volume.projected.iter().flat_map(|it| it.sources.iter().flatten()).flat_map(fields);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let of_source = |(kind, source): (String, Value)| match kind.as_str() {
        "name" | "emptyDir" | "downwardAPI" | "projected" => None,
        "secret" => Some(Use::Secret(text(source.get("secretName").unwrap_or(&source["name"])))),
        "configMap" => Some(Use::ConfigMap(text(&source["name"]))),
        "persistentVolumeClaim" => Some(Use::Claim(text(&source["claimName"]))),
        "hostPath" => Some(Use::HostPath(text(&source["path"]))),
        _ => Some(Use::Privilege(kind)),
    };
    fields(volume).into_iter().chain(projected).filter_map(of_source).collect()
}
