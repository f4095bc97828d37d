//! Records finished jobs, and sends their notifications and re-runs.
//!
//! The [`Recorder`] hands each finished job to the sinks: an Event, the metrics, a log line, a trace, the store
//! and the [`Outbox`]. The outbox is for work that must outlast a change of leader, and its notifiers do that work: a
//! Slack message, a signed webhook, a re-run. A message is sent at least once, and twice only if its
//! response is lost or the leader dies before saving that it was sent. A job is re-run at most once.

mod abandon;
mod follow_up;
mod outbox;
mod recorder;
mod rerun;
mod sinks;
pub mod slack;
#[cfg(test)]
mod tests;
mod traces;
mod webhook;

pub use self::{
    abandon::AbandonNotifier,
    outbox::Outbox,
    recorder::{Recorder, Sink},
    rerun::RerunNotifier,
    sinks::{EventSink, LogSink, MetricsSink},
    traces::TraceSink,
    webhook::WebhookNotifier,
};
