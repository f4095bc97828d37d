//! Sends a trace of each job to an OpenTelemetry collector, over OTLP/HTTP.

use std::{sync::Arc, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
use backon::{ExponentialBuilder, Retryable};
use http::{Request, header::CONTENT_TYPE};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{AnyValue, KeyValue, any_value::Value},
    resource::v1::Resource,
    trace::v1::{ResourceSpans, ScopeSpans, Span, Status, span::SpanKind, status::StatusCode},
};
use paddock_api::Time;
use paddock_core::job::FinishedJob;
use paddock_protocol::JobResult;
use paddock_runtime::{Http, NoAnswer};
use prost::Message;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tracing::warn;
use url::Url;

use super::recorder::Sink;
use crate::state::Pool;

/// Traces beyond this many are dropped while the collector is away.
const MOST_WAITING: usize = 1000;
const BATCH: usize = 100;
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct TraceSink(Sender<FinishedJob>);

impl TraceSink {
    /// Also returns the future that sends the traces. It never ends while the sink exists.
    pub fn new(endpoint: &Url, http: Arc<dyn Http>) -> (Self, impl Future<Output = ()> + use<>) {
        let (sender, jobs) = mpsc::channel(MOST_WAITING);
        (Self(sender), export(jobs, format!("{}/v1/traces", endpoint.as_str().trim_end_matches('/')), http))
    }
}

impl Sink for TraceSink {
    fn observe(&self, _: &Pool, job: &FinishedJob) {
        if self.0.try_send(job.clone()).is_err() {
            warn!(pod = job.pod, "the job's trace is dropped, because too many are waiting for the collector");
        }
    }
}

async fn export(mut waiting: Receiver<FinishedJob>, url: String, http: Arc<dyn Http>) {
    let mut jobs = Vec::new();
    while waiting.recv_many(&mut jobs, BATCH).await > 0 {
        let body = message(&std::mem::take(&mut jobs)).encode_to_vec();
        let send = || async {
            let request = Request::post(&url).header(CONTENT_TYPE, "application/x-protobuf").body(body.clone().into());
            let status = http.send(request.map_err(|error| NoAnswer(error.to_string()))?, TIMEOUT).await?.status();
            // OTLP allows a retry only after these.
            if matches!(status.as_u16(), 429 | 502..=504) { Err(NoAnswer(status.to_string())) } else { Ok(status) }
        };
        match send.retry(ExponentialBuilder::new().with_max_times(6)).await {
            Ok(status) if status.is_success() => {}
            Ok(status) => warn!("the collector refuses traces with {status}; check --otlp-endpoint"),
            Err(error) => warn!("traces are dropped, because the collector does not take them: {error}"),
        }
    }
}

fn message(jobs: &[FinishedJob]) -> ExportTraceServiceRequest {
    let attributes = attributes([("service.name", text("paddock"))]);
    let resource = Some(Resource { attributes, ..Resource::default() });
    let scope_spans = vec![ScopeSpans { spans: jobs.iter().flat_map(spans).collect(), ..ScopeSpans::default() }];
    ExportTraceServiceRequest { resource_spans: vec![ResourceSpans { resource, scope_spans, ..Default::default() }] }
}

/// The ids follow from the job's, so a trace that is sent twice is still one trace.
fn spans(job: &FinishedJob) -> impl Iterator<Item = Span> {
    let id =
        |part: &str, bytes: usize| digest(&SHA256, format!("{}/{part}", job.id).as_bytes()).as_ref()[..bytes].to_vec();
    let nanoseconds = |time: Time| time.timestamp_nanos_opt().unwrap_or_default().try_into().unwrap_or_default();
    let span = |name: &str, from: Time, to: Time| Span {
        trace_id: id("", 16),
        span_id: id(name, 8),
        parent_span_id: id("job", 8),
        name: name.into(),
        kind: SpanKind::Internal.into(),
        start_time_unix_nano: nanoseconds(from.min(to)),
        end_time_unix_nano: nanoseconds(to),
        ..Span::default()
    };
    let started_at = job.started_at.unwrap_or(job.finished_at);
    let failure = Status { code: StatusCode::Error.into(), message: job.cause.clone().unwrap_or_default() };
    let whole = Span {
        name: job.job.name.clone(),
        parent_span_id: Vec::new(),
        attributes: attributes_of(job),
        status: job.has_failed().then_some(failure),
        ..span("job", job.queued_at.unwrap_or(started_at).min(started_at), job.finished_at)
    };
    let queued = job.queued_at.map(|at| span("queued", at, started_at));
    [Some(whole), queued, job.started_at.map(|at| span("running", at, job.finished_at))].into_iter().flatten()
}

/// The names are those of OpenTelemetry's conventions for CI/CD, wherever it has one.
fn attributes_of(job: &FinishedJob) -> Vec<KeyValue> {
    let run = job.job.run.as_ref();
    let result = match job.result {
        JobResult::Success => "success",
        JobResult::Failure => "failure",
        JobResult::Cancelled => "cancellation",
        JobResult::Interrupted | JobResult::Unknown => "error",
    };
    attributes([
        ("cicd.pipeline.name", run.and_then(|run| text(&run.workflow))),
        ("cicd.pipeline.run.id", run.and_then(|run| text(&run.id.to_string()))),
        ("cicd.pipeline.run.url.full", job.run_url.as_deref().and_then(text)),
        ("cicd.pipeline.task.name", text(&job.job.name)),
        ("cicd.pipeline.task.run.result", text(result)),
        ("k8s.namespace.name", text(&job.namespace)),
        ("k8s.pod.name", text(&job.pod)),
        ("k8s.node.name", job.node.as_deref().and_then(text)),
        ("paddock.pool", text(&job.pool)),
        ("paddock.repository", run.and_then(|run| text(&run.repository))),
        ("paddock.warm", job.warm.map(Value::BoolValue)),
        ("paddock.cpu_seconds", job.usage.map(|usage| Value::DoubleValue(usage.cpu_seconds()))),
        (
            "paddock.peak_memory_bytes",
            job.usage.and_then(|it| it.peak_memory_bytes.try_into().ok()).map(Value::IntValue),
        ),
    ])
}

fn text(text: &str) -> Option<Value> {
    (!text.is_empty()).then(|| Value::StringValue(text.into()))
}

fn attributes<const N: usize>(all: [(&str, Option<Value>); N]) -> Vec<KeyValue> {
    let known = all.into_iter().filter(|(_, value)| value.is_some());
    known
        .map(|(key, value)| KeyValue { key: key.into(), value: Some(AnyValue { value }), ..KeyValue::default() })
        .collect()
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;
    use hyper::body::Bytes;
    use parking_lot::Mutex;

    use super::*;
    use crate::fixtures::finished_job;

    /// It is unavailable for the first request.
    #[derive(Default)]
    struct Collector(Mutex<Vec<Request<Bytes>>>);

    #[async_trait]
    impl Http for Collector {
        async fn send(&self, request: Request<Bytes>, _: Duration) -> Result<http::Response<Bytes>, NoAnswer> {
            let mut requests = self.0.lock();
            requests.push(request);
            Ok(http::Response::builder()
                .status(if requests.len() == 1 { 503 } else { 200 })
                .body(Bytes::new())
                .unwrap())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_trace_goes_from_queued_to_finished_and_outlasts_a_short_outage() {
        let collector = Arc::new(Collector::default());
        let (sink, export) = TraceSink::new(&"http://collector:4318/".parse().unwrap(), collector.clone());
        sink.0.try_send(FinishedJob { queued_at: "2026-01-01T09:59:53Z".parse().ok(), ..finished_job() }).unwrap();
        drop(sink);
        export.await;
        let [_, request] = &collector.0.lock()[..] else { panic!("it is sent twice") };
        assert_eq!(request.uri(), "http://collector:4318/v1/traces");
        let message = ExportTraceServiceRequest::decode(request.body().clone()).unwrap();
        let spans = &message.resource_spans[0].scope_spans[0].spans;
        let describe = |it: &Span| {
            let seconds = (it.end_time_unix_nano - it.start_time_unix_nano) / 1_000_000_000;
            format!("{} {seconds} {} {}", it.name, it.parent_span_id == spans[0].span_id, it.status.is_some())
        };
        assert_eq!(
            Vec::from_iter(spans.iter().map(describe)),
            ["test 97 false true", "queued 7 true false", "running 90 true false"]
        );
    }
}
