//! Renders a job's Slack message. Text that a job or its author chooses goes into `plain_text`, which has no markup.

use paddock_api::{Time, go_text, time::rfc3339};
use paddock_core::job::FinishedJob;
use paddock_protocol::{JobResult, Run};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::jobs::follow_up::HoldState;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Button {
    Extend,
    Release,
}

impl Button {
    pub const ALL: [Self; 2] = [Self::Extend, Self::Release];

    pub fn render(self, pod_uid: &str) -> Value {
        json!({"type": "button", "text": plain(&format!("{self:?}")), "action_id": self, "value": pod_uid})
    }
}

#[derive(Clone, Copy, Debug)]
pub enum PodState {
    NotHeld,
    Held { until: Time },
    NoLongerHeld,
}

impl PodState {
    pub fn of(hold: HoldState, was_held: bool) -> Self {
        match hold {
            HoldState::Held { until } => Self::Held { until },
            _ if was_held => Self::NoLongerHeld,
            _ => Self::NotHeld,
        }
    }
}

pub fn render(finished: &FinishedJob, pod: PodState) -> Value {
    let verb = finished.result.verb();
    let sign = match finished.result {
        JobResult::Success => '✅',
        JobResult::Failure => '❌',
        JobResult::Cancelled => '🚫',
        JobResult::Interrupted => '💥',
        JobResult::Unknown => '❔',
    };
    let run = finished.job.run.clone().unwrap_or_default();
    let facts = [
        ("Repository", run.repository.clone()),
        ("Workflow", run.workflow.clone()),
        origin(&run),
        ("Actor", run.actor.clone()),
        ("Duration", finished.duration().map(go_text).unwrap_or_default()),
        ("Pool", finished.pool_key().to_string()),
        ("Cause", finished.cause.clone().unwrap_or_default()),
    ];
    let known = facts.iter().filter(|(_, value)| !value.is_empty());
    let fields: Vec<Value> = known.map(|(name, value)| plain(&format!("{name}: {value}"))).collect();
    let headline = plain(&format!("{sign} Job {} {verb}", finished.job.name));
    let mut blocks = vec![json!({"type": "section", "text": headline, "fields": fields})];

    // The namespace, the pod's name and the run's URL consist of validated names, so they contain no markup.
    let FinishedJob { namespace, pod: name, .. } = finished;
    blocks.extend(finished.run_url.as_ref().map(|url| markup(&format!("<{url}|Open the run>"))));
    match pod {
        PodState::NotHeld => {}
        PodState::Held { until } => blocks.extend([
            markup(&format!("The pod is held until {}:\n```paddock shell -n {namespace} {name}```", local_time(until))),
            json!({"type": "actions", "elements": Button::ALL.map(|button| button.render(&finished.id))}),
        ]),
        PodState::NoLongerHeld => blocks.push(markup(&format!("The hold has ended, and pod `{name}` is gone."))),
    }
    // Notifications show this text. It omits the job's name, in which Slack would find links and mentions.
    let text = format!("A job {verb} in pool {}", finished.pool_key());
    json!({"text": text, "blocks": blocks, "unfurl_links": false, "unfurl_media": false})
}

/// Formats a time so that Slack shows it in each reader's time zone.
pub fn local_time(time: Time) -> String {
    format!("<!date^{}^{{date_short_pretty}} at {{time}}|{}>", time.timestamp(), rfc3339(time))
}

fn origin(run: &Run) -> (&'static str, String) {
    match run.git_ref.splitn(3, '/').collect::<Vec<_>>()[..] {
        ["refs", "heads", branch] => ("Branch", branch.into()),
        ["refs", "tags", tag] => ("Tag", tag.into()),
        ["refs", "pull", rest] => {
            let number = rest.split('/').next().unwrap_or_default();
            ("Pull request", format!("#{number} {}", run.head_ref).trim_end().into())
        }
        _ => ("Ref", run.git_ref.clone()),
    }
}

pub fn plain(text: &str) -> Value {
    // Slack asks for these three to be escaped in every kind of text, and shows them as themselves.
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"type": "plain_text", "text": &text[..text.floor_char_boundary(2000)], "emoji": false})
}

fn markup(text: &str) -> Value {
    json!({"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": true}})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::finished_job;

    #[test]
    fn a_held_pods_message() {
        let finished: FinishedJob = finished_job();
        let until = finished.finished_at + chrono::TimeDelta::minutes(20);
        insta::assert_json_snapshot!(render(&finished, PodState::Held { until }));
    }

    #[test]
    fn the_ref_is_named_for_what_it_is() {
        for (git_ref, head_ref, expected) in [
            ("refs/heads/feature/x", "", ("Branch", "feature/x")),
            ("refs/tags/v1", "", ("Tag", "v1")),
            ("refs/pull/12/merge", "fix", ("Pull request", "#12 fix")),
            ("refs/pull/12/merge", "", ("Pull request", "#12")),
            ("odd", "", ("Ref", "odd")),
        ] {
            let (kind, name) = origin(&Run { git_ref: git_ref.into(), head_ref: head_ref.into(), ..Run::default() });
            assert_eq!((kind, name.as_str()), expected);
        }
    }
}
