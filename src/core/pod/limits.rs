//! The limits of a pod that its job can go over. Such a job would end in the same way in any other pod of its pool.

use k8s_openapi::api::core::v1::{Container, Pod};
use paddock_api::{names::RUNNER_CONTAINER, quantities::amount};
use paddock_protocol::{Interruption, text::one_line, usage::Usage};
use serde::{Deserialize, Serialize};

const MOST_CONTAINERS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Limit {
    Memory,
    Disk,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    /// The memory limits of the containers that run the job, as in `96Mi for container runner`.
    memory: Option<Box<str>>,
    least_memory_bytes: u64,
    is_over_disk: bool,
}

impl Limits {
    /// In a pod that was made for its job, every container runs a part of that job.
    pub(super) fn of(pod: &Pod, is_made_for_job: bool) -> Self {
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        let of_job = containers.filter(|container| is_made_for_job || container.name == RUNNER_CONTAINER);
        let (memory, bytes): (Vec<_>, Vec<_>) = of_job.filter_map(memory_limit).take(MOST_CONTAINERS).unzip();
        // The kubelet gives one reason for all evictions, and only its message tells a limit from a node that is short.
        let message = pod.status.as_ref().and_then(|status| status.message.as_deref()).unwrap_or_default();
        Self {
            memory: (!memory.is_empty()).then(|| memory.join(" and ").into()),
            least_memory_bytes: bytes.into_iter().min().unwrap_or(0),
            is_over_disk: message.contains("exceed") && message.contains(" limit "),
        }
    }

    /// A kill by a node that is short of memory looks like any other, unless the job is known to have been far from its limit.
    pub(super) fn exceeded(&self, interruption: Option<Interruption>, usage: Option<Usage>) -> Option<Limit> {
        match interruption? {
            Interruption::OutOfMemory if usage.is_some_and(|it| it.peak_memory_bytes < self.least_memory_bytes / 2) => {
                None
            }
            Interruption::OutOfMemory => self.memory.as_ref().map(|_| Limit::Memory),
            Interruption::Evicted => self.is_over_disk.then_some(Limit::Disk),
            Interruption::DrainTimeout | Interruption::Other => None,
        }
    }

    /// Adds the memory limit to the cause of an OOM kill. The kubelet's message of an eviction has its limit already.
    pub(super) fn explain(&self, cause: String, interruption: Option<Interruption>) -> String {
        match (interruption, &self.memory) {
            (Some(Interruption::OutOfMemory), Some(limits)) => format!("{cause}; the memory limit is {limits}"),
            (Some(Interruption::OutOfMemory), None) => format!("{cause}; the job's container has no memory limit"),
            _ => cause,
        }
    }
}

fn memory_limit(container: &Container) -> Option<(String, u64)> {
    let limit = container.resources.as_ref()?.limits.as_ref()?.get("memory")?;
    let text = format!("{} for container {}", one_line(&limit.0, 20), one_line(&container.name, 63));
    Some((text, amount(&limit.0)? as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_limit_of_the_jobs_own_counts() {
        use Interruption::{Evicted, OutOfMemory};
        let (memory, disk) = (Some(Limit::Memory), Some(Limit::Disk));
        for (limited, is_made_for_job, interruption, message, expected) in [
            ("runner", false, OutOfMemory, "", memory),
            ("proxy", false, OutOfMemory, "", None),
            ("container-0", true, OutOfMemory, "", memory),
            ("runner", false, Evicted, r#"Usage of EmptyDir volume "work" exceeds the limit "5Mi". "#, disk),
            ("runner", false, Evicted, r#"Container runner exceeded its local ephemeral storage limit "1Gi". "#, disk),
            (
                "runner",
                false,
                Evicted,
                "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. ",
                disk,
            ),
            (
                "runner",
                false,
                Evicted,
                "The node was low on resource: memory. Container runner exceeds its request",
                None,
            ),
        ] {
            let container = serde_json::json!({"name": limited, "resources": {"limits": {"memory": "96Mi"}}});
            let pod = serde_json::json!({"spec": {"containers": [container]}, "status": {"message": message}});
            let limits = Limits::of(&serde_json::from_value(pod).unwrap(), is_made_for_job);
            assert_eq!(limits.exceeded(Some(interruption), None), expected, "{limited} {message}");
            let at = |mebibytes: u64| Some(Usage { peak_memory_bytes: mebibytes << 20, ..Usage::default() });
            assert_eq!(limits.exceeded(Some(interruption), at(90)), expected);
            assert_ne!(limits.exceeded(Some(interruption), at(20)), memory);
            let names_it = limits.explain(String::new(), Some(interruption)).contains("96Mi for container");
            assert_eq!(names_it, expected == memory, "{limited} {message}");
        }
    }
}
