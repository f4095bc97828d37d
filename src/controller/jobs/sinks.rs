//! The sinks that need no outbox.

use async_trait::async_trait;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use paddock_api::names::annotation;
use paddock_core::job::FinishedJob;
use paddock_protocol::text::fingerprint;
use paddock_runtime::{Error, Events};
use serde_json::json;
use tracing::info;

use super::recorder::Sink;
use crate::state::Pool;

pub struct EventSink(pub Events);

#[async_trait]
impl Sink for EventSink {
    async fn store(&self, pool: &Pool, job: &FinishedJob) -> Result<(), Error> {
        self.0.publish_once(&**pool, &job.notice(), &fingerprint(&[&job.id], 16), event_about(job)).await;
        Ok(())
    }
}

/// Returns the parts of an Event that identify its job. `paddock why` reads the job's record from the annotation.
pub fn event_about(job: &FinishedJob) -> Event {
    let related = (!job.was_refused()).then(|| ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Pod".into()),
        namespace: Some(job.namespace.clone()),
        name: Some(job.pod.clone()),
        uid: Some(job.id.clone()),
        ..ObjectReference::default()
    });
    let annotations = Some([(annotation::JOB.into(), json!(job).to_string())].into());
    Event { metadata: ObjectMeta { annotations, ..ObjectMeta::default() }, related, ..Event::default() }
}

pub struct MetricsSink;

impl Sink for MetricsSink {
    fn observe(&self, pool: &Pool, job: &FinishedJob) {
        pool.state.metrics.lock().count_job(job);
    }
}

/// Writes one line for each job, with a field for each fact, so that a log store can keep and query the jobs.
pub struct LogSink;

impl Sink for LogSink {
    fn observe(&self, _: &Pool, job: &FinishedJob) {
        let run = job.job.run.as_ref();
        info!(
            id = job.id,
            namespace = job.namespace,
            pool = job.pool,
            pod = job.pod,
            node = job.node,
            job = job.job.name,
            repository = run.map(|run| &run.repository),
            workflow = run.map(|run| &run.workflow),
            run = run.map(|run| run.id),
            attempt = run.map(|run| run.attempt),
            actor = run.map(|run| &run.actor),
            result = job.result.as_str(),
            cause = job.cause,
            warm = job.warm,
            wait_seconds = job.wait().map(|wait| wait.as_secs_f64()),
            seconds = job.duration().map(|duration| duration.as_secs_f64()),
            cpu_seconds = job.usage.map(|usage| usage.cpu_seconds()),
            throttled_seconds = job.usage.map(|usage| usage.throttled_seconds()),
            peak_memory_bytes = job.usage.map(|usage| usage.peak_memory_bytes),
            peak_disk_bytes = job.usage.map(|usage| usage.peak_disk_bytes),
            cache_hits = job.cache.map(|cache| cache.hits),
            cache_misses = job.cache.map(|cache| cache.misses),
            "job finished"
        );
    }
}
