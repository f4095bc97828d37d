//! The format of `policy.yaml`. Every typo is an error, because an ignored rule would allow too much.

use std::num::NonZeroU32;

use paddock_protocol::text::{decoded, nearest, one_line};
use serde::{Deserialize, Deserializer};
use url::Url;

use super::rule::{Rule, Rules};
use crate::{BuildkiteUrl, GithubUrl, Prices};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Policy {
    #[serde(default = "only_dotcom")]
    pub(super) github_urls: Vec<GithubUrl>,
    #[serde(default = "only_the_usual_endpoint")]
    pub(super) buildkite_endpoints: Vec<BuildkiteUrl>,
    #[serde(default, deserialize_with = "stated")]
    organization_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    repository_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    enterprise_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    queue_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    label_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    runner_group_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    slack_channel_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    container_image_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    pub(super) slack_user_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    pub(super) default_class: Option<String>,
    #[serde(default)]
    pub(super) require_class: bool,
    #[serde(default, deserialize_with = "stated")]
    pub(super) namespaces: Option<Vec<NamespaceEntry>>,
    #[serde(default)]
    pub(super) webhooks: Vec<Endpoint>,
    #[serde(default)]
    pub clusters: Vec<Cluster>,
    #[serde(default, deserialize_with = "stated")]
    pub prices: Option<Prices>,
}

/// An entry of `clusters`: another cluster that tasks may run in.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Cluster {
    pub name: String,
    /// The name of a Secret in the controller's namespace that has the key `kubeconfig`.
    pub secret_name: String,
    /// The namespaces of this cluster whose tasks may use the other cluster.
    #[serde(deserialize_with = "Rule::deserialize")]
    pub(super) namespace_rule: Rule,
    /// The namespace to use in the other cluster. It defaults to the name of the task's own namespace.
    #[serde(default, deserialize_with = "stated")]
    pub namespace: Option<String>,
}

/// An entry of `webhooks`: a place that pools may send their jobs' results to.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Endpoint {
    pub name: String,
    pub url: Url,
    /// The name of a Secret in the controller's namespace that has the key `secret`.
    pub secret_name: String,
    #[serde(default, deserialize_with = "stated")]
    pub(super) namespace_rule: Option<Rule>,
}

/// An entry of `namespaces`. It repeats the rules' fields because serde cannot refuse unknown keys
/// beside a flattened struct.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct NamespaceEntry {
    #[serde(rename = "match", deserialize_with = "Rule::deserialize")]
    pub namespaces: Rule,
    #[serde(default, deserialize_with = "stated")]
    organization_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    repository_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    enterprise_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    queue_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    label_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    runner_group_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    slack_channel_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    container_image_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    pub max_runner_pods: Option<NonZeroU32>,
    #[serde(default, deserialize_with = "stated")]
    pub default_class: Option<String>,
    #[serde(default, deserialize_with = "stated")]
    pub slack_user_rule: Option<Rule>,
    #[serde(default)]
    pub shared_credentials: Vec<String>,
}

fn only_dotcom() -> Vec<GithubUrl> {
    vec![GithubUrl::dotcom()]
}

fn only_the_usual_endpoint() -> Vec<BuildkiteUrl> {
    vec![BuildkiteUrl::default()]
}

/// A key with nothing after it must not read as an absent one.
fn stated<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// Adds a "did you mean" hint to an unknown-field error, chosen from the keys that serde lists as expected.
fn with_hint(error: String) -> String {
    let hint = || {
        let (wrong, expected) = error.split_once("unknown field `")?.1.split_once('`')?;
        nearest(wrong, expected.split(|c: char| !c.is_ascii_alphabetic())).map(|near| format!("; did you mean {near}?"))
    };
    let hint = hint().unwrap_or_default();
    format!("{}{hint}", one_line(&error, 400 - hint.len()))
}

impl Policy {
    pub fn parse(text: &str) -> Result<Self, String> {
        // A repeated key is refused, because the rule that it replaced would silently stop applying.
        let mut options = crate::yaml::options();
        options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::Error;
        let read = serde_saphyr::from_str_with_options::<Option<Self>>(&decoded(text.as_bytes()), options);
        match read.map_err(|error| with_hint(error.without_snippet().to_string()))? {
            None => {
                Err("it is empty; to allow every scope on github.com, write `githubUrls: [https://github.com]`".into())
            }
            Some(policy) if policy.github_urls.is_empty() => {
                Err("githubUrls is empty; list at least one GitHub".into())
            }
            Some(policy) if policy.buildkite_endpoints.is_empty() => {
                Err("buildkiteEndpoints is empty; list at least one address, or remove the key".into())
            }
            Some(policy) if policy.namespaces.as_ref().is_some_and(Vec::is_empty) => {
                Err("namespaces is empty, which would drain every pool; add an entry, or remove the key".into())
            }
            Some(policy) if policy.webhooks.iter().any(|hook| !matches!(hook.url.scheme(), "http" | "https")) => {
                Err("a webhook's url must start with https:// or http://".into())
            }
            Some(policy) => Ok(policy),
        }
    }

    pub(super) fn rules(&self) -> Rules<'_> {
        Rules {
            namespaces: None,
            organization: self.organization_rule.as_ref(),
            repository: self.repository_rule.as_ref(),
            enterprise: self.enterprise_rule.as_ref(),
            queue: self.queue_rule.as_ref(),
            label: self.label_rule.as_ref(),
            runner_group: self.runner_group_rule.as_ref(),
            slack_channel: self.slack_channel_rule.as_ref(),
            container_image: self.container_image_rule.as_ref(),
        }
    }

    pub(super) fn entry(&self, namespace: &str) -> Option<&NamespaceEntry> {
        self.namespaces.iter().flatten().find(|entry| entry.namespaces.allows(namespace))
    }
}

impl NamespaceEntry {
    pub fn rules(&self) -> Rules<'_> {
        Rules {
            namespaces: Some(&self.namespaces),
            organization: self.organization_rule.as_ref(),
            repository: self.repository_rule.as_ref(),
            enterprise: self.enterprise_rule.as_ref(),
            queue: self.queue_rule.as_ref(),
            label: self.label_rule.as_ref(),
            runner_group: self.runner_group_rule.as_ref(),
            slack_channel: self.slack_channel_rule.as_ref(),
            container_image: self.container_image_rule.as_ref(),
        }
    }
}
