//! Starts the containers of a pod's job in that pod, and tells the job how they are doing.

use k8s_openapi::api::core::v1::{EphemeralContainer, Pod, Secret};
use kube::{
    Api,
    api::{Patch, PatchParams, PostParams},
};
use paddock_api::{Explanation, Reason, policy::PolicyInForce};
use paddock_core::{
    containers::{self, Write},
    pod::{RunnerPod, pulled_reference},
    render::agent,
};
use paddock_protocol::{
    Architecture, ContainerAnswer, ContainerCall, MAX_CONTAINERS, Slot, StartContainer, text::one_line,
};
use paddock_runtime::{Live, write};
use serde_json::json;

use super::rejection::Rejection;
use crate::{pod_limiter::PodRateLimiter, pod_writer::PodWriter, registry::Registries};

/// A container needs a call to start it and one for its image's configuration, and a service may need a third.
const CALLS_FOR_A_JOB: u32 = 3 * MAX_CONTAINERS as u32 + 1;

pub struct JobContainers {
    pods: PodWriter,
    policy: Live<PolicyInForce>,
    registries: Registries,
    limiter: PodRateLimiter,
}

impl JobContainers {
    pub fn new(pods: PodWriter, policy: Live<PolicyInForce>, registries: Registries) -> Self {
        Self { pods, policy, registries, limiter: PodRateLimiter::with_burst(CALLS_FOR_A_JOB) }
    }

    pub async fn answer(&self, pod: &RunnerPod, call: ContainerCall) -> Result<ContainerAnswer, Rejection> {
        if containers::may_not_have_heard_of_the_job(pod) {
            return Err(Rejection::Unavailable("this replica has not heard of the pod's job yet".into()));
        }
        let outcome = match call {
            ContainerCall::State(slot) => return Ok(containers::state(pod, slot)),
            ContainerCall::Config(slot, architecture) => match containers::state(pod, slot) {
                ContainerAnswer::Running => self.limiter.call(pod, self.config(pod, slot, architecture)).await,
                other => return Ok(other),
            },
            ContainerCall::Start(start) => {
                let in_force = self.policy.load_full();
                let no_policy =
                    || Rejection::Unavailable("no container starts until an administrator mends the policy".into());
                match containers::answer_without_a_write(pod, &start, in_force.policy.as_ref().ok_or_else(no_policy)?) {
                    Some(answer) => return Ok(answer),
                    None => self.limiter.call(pod, self.start(pod, &start)).await,
                }
            }
        };
        Ok(outcome.ok_or_else(Rejection::too_often)??)
    }

    async fn start(&self, pod: &RunnerPod, start: &StartContainer) -> kube::Result<ContainerAnswer> {
        let api = self.pods.api(pod);
        let written = match containers::write(&api.get(&pod.name).await?, start) {
            Err(why) => return Ok(ContainerAnswer::Failed(why)),
            Ok(Write::Image(patch)) => api.patch(&pod.name, &write::as_paddock(), &Patch::Strategic(patch)).await,
            Ok(Write::Ephemeral(container, secret)) => {
                async {
                    if let Some(secret) = secret {
                        self.store(pod, &secret).await?;
                    }
                    add_container(&api, pod, &container, &write::as_paddock()).await
                }
                .await
            }
        };
        match written {
            Ok(written) => {
                self.pods.pods.refresh(&written);
                Ok(ContainerAnswer::Pending)
            }
            Err(error) => Ok(ContainerAnswer::Failed(format!("Kubernetes refuses it: {}", refusal(error)?))),
        }
    }

    async fn store(&self, pod: &RunnerPod, secret: &Secret) -> kube::Result<()> {
        match Api::namespaced(self.pods.client.clone(), &pod.namespace).create(&PostParams::default(), secret).await {
            // An earlier attempt has made it.
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// Only an image that the kubelet has pulled is looked up, so a job cannot make the controller call any other server.
    async fn config(&self, pod: &RunnerPod, slot: Slot, architecture: Architecture) -> kube::Result<ContainerAnswer> {
        let (live, name) = (self.pods.api(pod).get(&pod.name).await?, slot.container_name());
        let (spec, status) = (live.spec.unwrap_or_default(), live.status.unwrap_or_default());
        let named = spec.ephemeral_containers.into_iter().flatten().find(|it| it.name == name).and_then(|it| it.image);
        let id =
            status.ephemeral_container_statuses.into_iter().flatten().find(|it| it.name == name).map(|it| it.image_id);
        let named = named.unwrap_or_default();
        let Some(image) = pulled_reference(&named, &id.unwrap_or_default()).or(named.parse().ok()) else {
            return Ok(ContainerAnswer::Failed("the pod has no such container".into()));
        };
        let secrets: Vec<String> = spec.image_pull_secrets.into_iter().flatten().map(|secret| secret.name).collect();
        let found = self.registries.config(&image, architecture, &pod.namespace, &secrets).await;
        Ok(found.map_or_else(ContainerAnswer::NoConfig, ContainerAnswer::Config))
    }
}

/// Finds out by a dry run whether the cluster forbids the containers that a job's services would need.
pub async fn check_permitted(api: &Api<Pod>, pod: &RunnerPod, live: &Pod) -> kube::Result<Option<Explanation>> {
    let mut installers = live.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    let image = installers.find(|it| it.name == agent::VOLUME).and_then(|it| it.image.as_ref()?.parse().ok());
    let start =
        image.map(|image| StartContainer { slot: Slot::Agent(1), image, arguments: Vec::new(), variables: [].into() });
    let Some(Ok(Write::Ephemeral(container, _))) = start.map(|start| containers::write(live, &start)) else {
        return Ok(None);
    };
    let Err(error) = add_container(api, pod, &container, &write::as_paddock().dry_run()).await else { return Ok(None) };
    let message = format!(
        "Kubernetes refuses the ephemeral containers that spec.containerJobs needs in pod {}; mend the rule that refuses them, or the template's container named job: {}",
        pod.name,
        refusal(error)?
    );
    Ok(Some(Explanation::new(Reason::PodRefused, message)))
}

async fn add_container(
    api: &Api<Pod>,
    pod: &RunnerPod,
    container: &EphemeralContainer,
    params: &PatchParams,
) -> kube::Result<Pod> {
    let patch = json!({"metadata": {"uid": pod.uid}, "spec": {"ephemeralContainers": [container]}});
    api.patch_ephemeral_containers(&pod.name, params, &Patch::Strategic(patch)).await
}

/// The message of an error that a second attempt would get again. Any other error is passed on.
fn refusal(error: kube::Error) -> kube::Result<String> {
    match error {
        kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422) => Ok(one_line(&status.message, 500)),
        other => Err(other),
    }
}
