//! Reads the end of the logs of a failed job's pod, before the pod is deleted.

use std::{sync::LazyLock, time::Duration};

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodSpec, Secret};
use kube::{
    Api, Client, ResourceExt,
    api::{LogParams, ObjectMeta},
};
use paddock_api::names::annotation;
use paddock_core::{
    job::FinishedJob,
    records::log_tail::{MOST_BYTES, is_kept, masked, secrets_of},
};
use paddock_runtime::shares::FairSemaphore;
use tokio::time::timeout;
use tracing::info;

/// A node can have died without the controller knowing yet.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The kubelet cuts off the end of what is over `MOST_READ`, so fewer lines are asked for until they fit.
const LINES: [i64; 3] = [3000, 200, 10];
const MOST_READ: i64 = 1 << 20;
/// Each reader can hold `MOST_READ`, and Secrets of the same size.
static READERS: LazyLock<FairSemaphore> = LazyLock::new(|| FairSemaphore::new(8));
const MOST_LOGS: usize = 4;
const MOST_SECRETS: usize = 32;
const MOST_SECRET_LINES: usize = 10_000;
const MOST_SECRET_BYTES: usize = 1 << 20;

/// Returns `None` if the logs cannot be read, or if the secrets that they may show cannot.
pub async fn end(client: &Client, job: &FinishedJob) -> Option<String> {
    let outcome = timeout(TIMEOUT, read(client, job)).await.context("its node does not answer").flatten();
    outcome.inspect_err(|error| info!(pod = job.pod, "the pod's log is not kept: {error}")).ok().flatten()
}

async fn read(client: &Client, job: &FinishedJob) -> anyhow::Result<Option<String>> {
    let _reader = READERS.acquire(&job.namespace).await;
    let pods = Api::<Pod>::namespaced(client.clone(), &job.namespace);
    let pod = pods.get_opt(&job.pod).await?.filter(|pod| pod.metadata.uid.as_ref() == Some(&job.id));
    let pod = pod.filter(|pod| !pod.annotations().contains_key(annotation::LOST_AT));
    let Some(Pod { metadata, spec: Some(spec), status: Some(status) }) = pod else { return Ok(None) };
    let is_sidecar = |it: &ContainerStatus| {
        spec.init_containers.iter().flatten().any(|own| own.name == it.name && own.restart_policy.is_some())
    };
    let sidecars = status.init_container_statuses.iter().flatten().filter(|it| is_sidecar(it));
    // A container that was killed may have been started again, and then its previous log has the job.
    let containers: Vec<_> = status.container_statuses.iter().flatten().chain(sidecars).take(MOST_LOGS).collect();
    let mut logs = Vec::new();
    for container in containers {
        let heading = format!("==> container {} <==\n", container.name);
        logs.extend(read_container(&pods, &job.pod, container).await.map(|log| (heading, log)));
    }
    let Some(each) = MOST_BYTES.checked_div(logs.len()) else { return Ok(None) };
    let secrets = secret_values(&Api::namespaced(client.clone(), &job.namespace), &spec, &metadata).await?;
    Ok(Some(logs.into_iter().map(|(heading, log)| heading + &masked(&log, &secrets, each)).collect()))
}

async fn read_container(pods: &Api<Pod>, pod: &str, status: &ContainerStatus) -> Option<String> {
    for lines in LINES {
        let params = LogParams {
            container: Some(status.name.clone()),
            // A container that was killed may have been started again, and then its previous log has the job.
            previous: status.restart_count > 0,
            tail_lines: Some(lines),
            limit_bytes: Some(MOST_READ),
            ..LogParams::default()
        };
        let mut bytes = Vec::new();
        if futures::io::copy(pods.log_stream(pod, &params).await.ok()?, &mut bytes).await.ok()? < MOST_READ as u64 {
            let text = String::from_utf8_lossy(&bytes);
            let log: String = text.lines().filter(|line| is_kept(line)).flat_map(|line| [line, "\n"]).collect();
            return (!log.is_empty()).then_some(log);
        }
    }
    None
}

async fn secret_values(secrets: &Api<Secret>, pod: &PodSpec, metadata: &ObjectMeta) -> anyhow::Result<Vec<String>> {
    let (names, mut values) = (secrets_of(pod), Vec::new());
    ensure!(names.len() <= MOST_SECRETS, "the pod has more than {MOST_SECRETS} Secrets to mask");
    for (name, is_optional) in names {
        let secret = secrets.get_opt(name).await?.or(is_optional.then(Secret::default));
        // The log could show a value that the Secret no longer has.
        let secret = secret.filter(|it| it.managed_fields().iter().all(|it| it.time <= metadata.creation_timestamp));
        let secret = secret.with_context(|| format!("Secret {name} has changed since the pod was created"))?;
        values.extend(secret.data.iter().flatten().map(|(_, value)| String::from_utf8_lossy(&value.0).into_owned()));
        let (lines, bytes) = (values.iter().flat_map(|it| it.lines()).count(), values.iter().map(String::len).sum());
        ensure!(lines <= MOST_SECRET_LINES && MOST_SECRET_BYTES >= bytes, "its Secrets are too large to mask");
    }
    Ok(values)
}
