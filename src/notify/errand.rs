//! What is still to be done about one job, and the ConfigMap that keeps it through a change of leader.
//!
//! It lives in the controller's namespace, where no tenant can forge one. Each part has a key of its
//! own, which goes when that part is done.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::outcome::Outcome;
use crate::{
    api::{RunnerPoolSpec, Time, names::label},
    protocol::{JobResult, Report},
    text::fingerprint,
};

const OUTCOME: &str = "outcome";

#[derive(Clone, Copy, Debug)]
pub enum Part {
    Slack,
    Webhook,
    Rerun,
}

impl Part {
    pub fn key(self) -> &'static str {
        match self {
            Self::Slack => "slack",
            Self::Webhook => "webhook",
            Self::Rerun => "rerun",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Errand {
    pub outcome: Outcome,
    pub slack: Option<SlackPart>,
    /// Its name in the policy.
    pub webhook: Option<String>,
    pub rerun: Option<Witness>,
}

/// Who says that the job was interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Witness {
    /// It saw the job end.
    Agent,
    /// It saw only the pod end, and the job may have failed before that.
    Kubernetes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum SlackPart {
    Unsent {
        job_channel: Option<String>,
        pool_channel: Option<String>,
    },
    /// Kept for as long as the pod is, to be updated.
    Posted(Posted),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Posted {
    pub channel: String,
    pub ts: String,
    /// What the message says.
    pub held_until: Option<Time>,
}

impl Errand {
    /// `None` if the pool wants nothing done about such a job.
    pub fn of(spec: &RunnerPoolSpec, outcome: Outcome, report: &Report) -> Option<Self> {
        let notifications = spec.notifications.as_ref().filter(|wanted| wanted.applies_to(outcome.result));
        let slack = notifications.and_then(|wanted| wanted.slack.as_ref()).map(|slack| SlackPart::Unsent {
            job_channel: report.wishes.as_ref().and_then(|wishes| wishes.slack_channel.clone()),
            pool_channel: slack.channel.clone(),
        });
        let webhook = notifications.and_then(|wanted| Some(wanted.webhook.as_ref()?.name.clone()));
        let witness = if report.ending.is_some() { Witness::Agent } else { Witness::Kubernetes };
        let rerun = (spec.rerun_interrupted && outcome.result == JobResult::Interrupted).then_some(witness);
        Some(Self { outcome, slack, webhook, rerun }).filter(|errand| errand.parts() > 0)
    }

    pub fn parts(&self) -> usize {
        [self.slack.is_some(), self.webhook.is_some(), self.rerun.is_some()].into_iter().map(usize::from).sum()
    }

    pub fn name(&self) -> String {
        format!("paddock-errand-{}", fingerprint(&[&self.outcome.id], 20))
    }

    pub fn to_config_map(&self) -> ConfigMap {
        let parts = [
            (OUTCOME, Some(text(&self.outcome))),
            (Part::Slack.key(), self.slack.as_ref().map(text)),
            (Part::Webhook.key(), self.webhook.as_ref().map(text)),
            (Part::Rerun.key(), self.rerun.as_ref().map(text)),
        ];
        let labels = Some(BTreeMap::from([(label::ERRAND.into(), "true".into())]));
        ConfigMap {
            metadata: ObjectMeta { name: Some(self.name()), labels, ..ObjectMeta::default() },
            data: Some(parts.into_iter().filter_map(|(key, text)| Some((key.into(), text?))).collect()),
            ..ConfigMap::default()
        }
    }

    pub fn from_config_map(map: &ConfigMap) -> Option<Self> {
        fn read<T: DeserializeOwned>(map: &ConfigMap, key: &str) -> Option<T> {
            serde_json::from_str(map.data.as_ref()?.get(key)?).ok()
        }
        Some(Self {
            outcome: read(map, OUTCOME)?,
            slack: read(map, Part::Slack.key()),
            webhook: read(map, Part::Webhook.key()),
            rerun: read(map, Part::Rerun.key()),
        })
    }
}

pub fn text(part: &impl Serialize) -> String {
    serde_json::to_string(part).expect("an errand is plain data")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::pool_from_yaml, notify::outcome::example};

    #[test]
    fn an_errand_has_the_parts_that_the_pool_asks_for_and_survives_storage() {
        use JobResult::{Cancelled, Failure, Interrupted, Success, Unknown};
        let all = "rerunInterrupted: true, notifications: {slack: {}, webhook: {name: audit}}";
        for (spec, result, parts) in [
            (all, Interrupted, 3),
            (all, Failure, 2),
            (all, Success, 0),
            (all, Cancelled, 0),
            (all, Unknown, 0),
            ("rerunInterrupted: true", Failure, 0),
            ("notifications: {results: [success], slack: {}}", Success, 1),
            ("notifications: {results: [success], slack: {}}", Interrupted, 0),
        ] {
            let pool = pool_from_yaml(&format!("{{organization: acme, {spec}}}"));
            let errand = Errand::of(&pool.spec, Outcome { result, ..example() }, &Report::default());
            assert_eq!(errand.as_ref().map_or(0, Errand::parts), parts, "{spec} {result:?}");
            assert_eq!(errand.as_ref().and_then(|it| Errand::from_config_map(&it.to_config_map())), errand);
        }
    }
}
