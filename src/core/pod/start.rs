//! What a pod's status says of its start: when it got a node, what its runner waits for, and which images it got.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use paddock_api::{Time, time::from_kubernetes};
use paddock_protocol::{ImageReference, text::one_line};

use super::problems::condition;

const MOST_IMAGES: usize = 32;
/// The scheduler's words for a node that would take the pod if another pod left.
const SIGNS_OF_A_FULL_NODE: [&str; 5] =
    ["Insufficient", "Too many pods", "anti-affinity", "free ports", "max volume count"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Start {
    pub scheduled_at: Option<Time>,
    /// Whether the pod is unschedulable, perhaps only because of other pods.
    pub lacks_room: bool,
    /// The init container or sidecar that is running, and that the runner's container waits for.
    pub waits_for: Option<String>,
    pub images: Vec<ContainerImage>,
    /// Whether the kubelet has yet to say which image some container has.
    pub awaits_images: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerImage {
    pub container: String,
    /// This is the image's ID on the node if it came from no registry.
    pub digest: String,
    /// Whether the repository that the pod names has that digest. If a node has the same image from two repositories,
    /// or had it loaded from a file, the kubelet may report a digest that this one does not know.
    pub can_be_pulled: bool,
}

impl ContainerImage {
    /// `named` is the image in the pod's spec, and `id` is the `imageID` in its status.
    pub fn new(container: &str, named: &str, id: &str) -> Self {
        let digest = id.rsplit('@').next().unwrap_or_default();
        let can_be_pulled = pulled_reference(named, id).is_some();
        Self { container: one_line(container, 63), digest: one_line(digest, 200), can_be_pulled }
    }
}

/// The image by its digest, if `id` says that it was pulled from the repository that the pod has `named`.
pub fn pulled_reference(named: &str, id: &str) -> Option<ImageReference> {
    let (named, pulled): (ImageReference, ImageReference) = (named.parse().ok()?, id.parse().ok()?);
    (pulled.digest().is_some() && pulled.has_same_repository(&named)).then_some(pulled)
}

impl Start {
    pub fn of(pod: &Pod) -> Self {
        let Some(status) = &pod.status else { return Self::default() };
        let scheduling = condition(pod, "PodScheduled");
        let refusal = scheduling.filter(|it| it.status == "False").and_then(|it| it.message.as_deref());
        let is_sidecar = |name: &str| {
            let mut all = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
            all.any(|it| it.name == name && it.restart_policy.is_some())
        };
        let is_awaited = |it: &&ContainerStatus| {
            it.state.as_ref().is_some_and(|state| state.running.is_some())
                && !(is_sidecar(&it.name) && it.started == Some(true))
        };
        let containers = || status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
        let image = |it: &ContainerStatus| {
            let mut all =
                pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers));
            let named =
                all.find(|container| container.name == it.name).and_then(|container| container.image.as_deref());
            ContainerImage::new(&it.name, named.unwrap_or_default(), &it.image_id)
        };
        Self {
            scheduled_at: scheduling
                .filter(|it| it.status == "True")
                .and_then(|it| it.last_transition_time.as_ref())
                .map(from_kubernetes),
            lacks_room: refusal.is_some_and(|message| SIGNS_OF_A_FULL_NODE.iter().any(|words| message.contains(words))),
            waits_for: status
                .init_container_statuses
                .iter()
                .flatten()
                .find(is_awaited)
                .map(|it| one_line(&it.name, 63)),
            images: containers().filter(|it| !it.image_id.is_empty()).take(MOST_IMAGES).map(image).collect(),
            awaits_images: containers().any(|it| it.image_id.is_empty()),
        }
    }
}
