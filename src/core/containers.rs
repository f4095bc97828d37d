//! Decides which containers a job may start, and what they look like. The job chooses only an image and a number.

use k8s_openapi::{
    api::core::v1::{EnvFromSource, EphemeralContainer, Pod, Secret, SecretEnvSource},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Resource, ResourceExt};
use paddock_api::{
    names::{SERVICE_SECRET_PREFIX, annotation},
    policy::Policy,
};
use paddock_protocol::{ContainerAnswer, MAX_CONTAINERS, Slot, StartContainer, layout};
use serde_json::{Value, json};

use crate::{
    pod::{RunnerPod, Stage},
    render::agent,
};

const ARGUMENT_PREFIX: &str = "PADDOCK_ARGUMENT_";

/// The write that starts a container.
#[derive(Debug)]
pub enum Write {
    /// A strategic merge patch of the pod.
    Image(Value),
    /// The Secret holds a service's variables, which must stay out of the pod's spec.
    Ephemeral(Box<EphemeralContainer>, Option<Box<Secret>>),
}

/// What the cache says of a slot.
pub fn state(pod: &RunnerPod, slot: Slot) -> ContainerAnswer {
    match pod.job_containers.as_ref().and_then(|all| all.state(slot)) {
        None | Some(ContainerAnswer::Pending | ContainerAnswer::PullFailing(_)) if pod.is_terminating() => {
            ContainerAnswer::Terminating
        }
        state => state.cloned().unwrap_or(ContainerAnswer::Pending),
    }
}

/// A job's call can overtake the agent's reports, and a replica's cache can be several of them behind. The agent must
/// then ask again, because a refusal would fail the job.
pub fn may_not_have_heard_of_the_job(pod: &RunnerPod) -> bool {
    matches!(pod.stage(), Stage::Starting | Stage::Idle)
}

/// Returns the answer to a request that must not be carried out, or that has been already.
pub fn answer_without_a_write(pod: &RunnerPod, start: &StartContainer, policy: &Policy) -> Option<ContainerAnswer> {
    let refuse = |why: &str| Some(ContainerAnswer::Failed(why.into()));
    let Some(containers) = &pod.job_containers else { return refuse("the pool does not set spec.containerJobs") };
    if pod.stage() != Stage::Busy {
        return refuse("the pod is not running a job");
    }
    if !start.slot.is_within_limit() {
        return refuse(&format!(
            "a job may start at most {MAX_CONTAINERS} services and container actions; divide it into several jobs"
        ));
    }
    if let Err(why) = policy.container_image(&pod.namespace, &start.image) {
        return refuse(&why);
    }
    match (start.slot, &containers.job_image) {
        (Slot::Job, Some(chosen)) if *chosen != start.image.to_string() => refuse("the job has a container already"),
        (Slot::Job, Some(_)) => Some(state(pod, start.slot)),
        (Slot::Agent(_) | Slot::Entrypoint(_), _) if containers.state(start.slot).is_some() => {
            Some(state(pod, start.slot))
        }
        _ => pod.is_terminating().then_some(ContainerAnswer::Terminating),
    }
}

/// Plans the write from the live pod, whose job container has all the settings of the pool. The error is for the job's log.
pub fn write(pod: &Pod, start: &StartContainer) -> Result<Write, String> {
    let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let job = containers.find(|it| it.name == Slot::JOB_CONTAINER).ok_or("the pool does not set spec.containerJobs")?;
    let (name, image) = (start.slot.container_name(), start.image.to_string());
    let plain = EphemeralContainer {
        name,
        image: Some(image.clone()),
        image_pull_policy: job.image_pull_policy.clone(),
        security_context: job.security_context.clone(),
        ..EphemeralContainer::default()
    };
    match start.slot {
        // The kubelet would keep the placeholder, since it would see no change.
        Slot::Job if job.image.as_ref() == Some(&image) && !pod.annotations().contains_key(annotation::JOB_IMAGE) => {
            Err("that is the runner's own image; remove container: from the job, and it runs in the same image".into())
        }
        Slot::Job => Ok(Write::Image(json!({
            "metadata": {"uid": pod.uid(), "annotations": {annotation::JOB_IMAGE: image}},
            "spec": {"containers": [{"name": plain.name, "image": image}]},
        }))),
        Slot::Agent(_) => {
            let mounts =
                job.volume_mounts.iter().flatten().filter(|it| it.sub_path.is_none() && it.sub_path_expr.is_none());
            let container = EphemeralContainer {
                command: Some(agent::container_command(start.slot)),
                volume_mounts: Some(mounts.cloned().collect()),
                // An ephemeral container can mount no single file. But the kubelet puts a file that any user can write
                // at this path, where the agent then lists the job's services.
                termination_message_path: Some(layout::ETC_HOSTS.into()),
                ..plain
            };
            Ok(Write::Ephemeral(container.into(), None))
        }
        Slot::Entrypoint(number) => Ok(with_secret(plain, pod, start, number)),
    }
}

fn with_secret(container: EphemeralContainer, pod: &Pod, start: &StartContainer, number: u8) -> Write {
    if start.variables.is_empty() && start.arguments.is_empty() {
        return Write::Ephemeral(container.into(), None);
    }
    let name = format!("{SERVICE_SECRET_PREFIX}{}-{number}", pod.uid().unwrap_or_default());
    let keys = (0..start.arguments.len()).map(|index| format!("{ARGUMENT_PREFIX}{index}"));
    let secret = Secret {
        metadata: ObjectMeta {
            name: Some(name.clone()),
            owner_references: pod.owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        immutable: Some(true),
        string_data: Some(
            start.variables.clone().into_iter().chain(keys.clone().zip(start.arguments.clone())).collect(),
        ),
        ..Secret::default()
    };
    let source = EnvFromSource { secret_ref: Some(SecretEnvSource { name, optional: None }), ..Default::default() };
    let container = EphemeralContainer {
        env_from: Some(vec![source]),
        args: Some(keys.map(|key| format!("$({key})")).collect()),
        ..container
    };
    Write::Ephemeral(container.into(), Some(secret.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUSY: &str = r#"paddock.dev/report: '{"job":{"name":"build"}}'"#;

    fn pod(annotations: &str, more_metadata: &str) -> Pod {
        let yaml = format!(
            "
metadata: {{name: a, namespace: ci, uid: u, annotations: {{{annotations}}}, {more_metadata}}}
spec:
  containers:
  - {{name: runner, volumeMounts: [{{name: paddock-identity, mountPath: /paddock-identity}}]}}
  - name: paddock-job
    image: acme.example/paddock:1
    securityContext: {{runAsUser: 1001}}
    volumeMounts: [{{name: work, mountPath: /__w}}, {{name: shared, mountPath: /__t, subPath: mine}}]
status: {{ephemeralContainerStatuses: [{{name: paddock-container-1, state: {{running: {{}}}}}}]}}"
        );
        serde_saphyr::from_str(&yaml).unwrap()
    }

    fn start(slot: Slot, image: &str) -> StartContainer {
        let variables = [("PASSWORD".into(), "hunter2".into())].into();
        StartContainer { slot, image: image.parse().unwrap(), arguments: vec!["--key=hunter2".into()], variables }
    }

    #[test]
    fn a_busy_pod_gets_each_allowed_slot_once() {
        let policy = Policy::parse(r"containerImageRule: docker\.io/library/.*").unwrap();
        let chosen = format!("{BUSY}, paddock.dev/job-image: 'docker.io/library/a:1'");
        let deleted = "deletionTimestamp: '2026-01-01T00:00:00Z'";
        for (pod, slot, image, expected) in [
            (pod(BUSY, ""), Slot::Job, "a:1", "None"),
            (pod(BUSY, ""), Slot::Agent(32), "a:1", "None"),
            (pod(BUSY, ""), Slot::Agent(33), "a:1", "at most 32"),
            (pod(BUSY, ""), Slot::Entrypoint(0), "a:1", "at most 32"),
            (pod(BUSY, ""), Slot::Agent(1), "b:1", "Running"),
            (pod(BUSY, ""), Slot::Job, "evil/a:1", "containerImageRule"),
            (pod("", ""), Slot::Job, "a:1", "not running a job"),
            (pod(&chosen, ""), Slot::Job, "a:1", "Pending"),
            (pod(&chosen, ""), Slot::Job, "a:2", "a container already"),
            (pod(BUSY, deleted), Slot::Agent(2), "a:1", "Terminating"),
            (Pod { spec: None, ..pod(BUSY, "") }, Slot::Agent(2), "a:1", "containerJobs"),
        ] {
            let answer = answer_without_a_write(&RunnerPod::of(&pod), &start(slot, image), &policy);
            assert!(format!("{answer:?}").contains(expected), "{slot:?} {image}: {answer:?}");
        }
    }

    #[test]
    fn nothing_but_the_image_goes_from_the_job_into_the_pods_spec() {
        let specs = [Slot::Job, Slot::Agent(2), Slot::Entrypoint(2)].map(|slot| {
            match write(&pod(BUSY, ""), &start(slot, "postgres:17")).unwrap() {
                Write::Image(patch) => patch,
                Write::Ephemeral(container, _) => json!(container),
            }
        });
        assert!(!json!(specs).to_string().contains("hunter2"));
        insta::assert_yaml_snapshot!(specs);
        assert!(write(&pod(BUSY, ""), &start(Slot::Job, "acme.example/paddock:1")).is_err());
    }

    #[test]
    fn a_call_for_a_pod_that_still_seems_to_be_starting_is_repeated() {
        use paddock_protocol::{Job, Report};

        let has =
            |listened, job| RunnerPod { report: Report { listened, job, ..Report::default() }, ..RunnerPod::default() };
        let pods = [has(false, None), has(true, None), has(true, Some(Job::default()))];
        assert_eq!(pods.each_ref().map(may_not_have_heard_of_the_job), [true, true, false]);
    }
}
