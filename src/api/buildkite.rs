//! The `buildkite` field.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Buildkite {
    /// The key of the cluster queue whose jobs the pool runs. Immutable.
    #[schemars(length(min = 1, max = 100))]
    pub queue: String,

    /// The address of the Agent API, which the policy's `buildkiteEndpoints` must list. Defaults to the first of those. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 300))]
    pub endpoint: Option<String>,

    /// `{}` lets a step that has `image:` or the `kubernetes` plugin run in a pod that is made for it. The lists say what such a step may use besides what the pool's `runner` container has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_pods: Option<StepPods>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepPods {
    /// The Secrets that a step may mount, read variables from, or pull images with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,

    /// The ConfigMaps that a step may mount or read variables from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub config_maps: Vec<String>,

    /// The service accounts that a step may run as.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub service_accounts: Vec<String>,

    /// The PersistentVolumeClaims that a step may mount.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<String>,

    /// The volumes of the pool's template that a step may mount where it likes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<String>,

    /// The directories of the node that a step may mount.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_paths: Vec<String>,

    /// The names of further fields that a step may set, such as `tolerations`, `priorityClassName` or `privileged`. A refused step's message gives the name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub privileges: Vec<String>,
}

impl Buildkite {
    pub const DEFAULT_SECRET: &str = "buildkite-credentials";

    pub fn queue_tag(&self) -> String {
        format!("queue={}", self.queue)
    }
}

/// Whether an agent with `tags` meets one of a step's `agents:` rules, in which `*` stands for any text.
pub fn meets_rule(tags: &[String], rule: &str) -> bool {
    let Some((start, rest)) = rule.split_once('*') else { return tags.iter().any(|tag| tag == rule) };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = tags.iter().filter_map(|tag| tag.strip_prefix(start)?.strip_suffix(end));
    between.filter_map(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).count() > 0
}

/// The base address of Buildkite's Agent API, without a final slash.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct BuildkiteUrl(String);

impl Default for BuildkiteUrl {
    fn default() -> Self {
        Self("https://agent.buildkite.com/v3".into())
    }
}

impl FromStr for BuildkiteUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.as_str() == format!("{}{}", url.origin().ascii_serialization(), url.path())
        };
        // The text is not quoted back, because it might hold a password.
        let url = Url::parse(text).ok().filter(is_plain);
        let url = url.ok_or("must be an address such as https://agent.buildkite.com/v3, with no password or query")?;
        Ok(Self(url.as_str().trim_end_matches('/').into()))
    }
}

impl TryFrom<String> for BuildkiteUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<BuildkiteUrl> for String {
    fn from(url: BuildkiteUrl) -> Self {
        url.0
    }
}

impl fmt::Display for BuildkiteUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_needs_an_equal_tag_or_one_that_fits_its_wildcards() {
        let tags = ["queue=build", "postgres=17.2"].map(String::from);
        for (rule, expected) in [
            ("queue=build", true),
            ("postgres=*", true),
            ("postgres=17.*", true),
            ("postgres=*7*2", true),
            ("postgres=17", false),
            ("postgres=16.*", false),
            ("postgres=17.2*2", false),
            ("gpu=*", false),
        ] {
            assert_eq!(meets_rule(&tags, rule), expected, "{rule}");
        }
    }
}
