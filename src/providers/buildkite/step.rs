//! Reads a job's command and variables, which are all that Buildkite tells a stack about its step.

use std::collections::BTreeMap;

use paddock_protocol::{Job, Run, buildkite::CHECKOUT, text::one_line};
use serde::Deserialize;
use serde_json::Value;

use super::plugin::{Plugin, PodRequest};

const PLUGIN: &str = "github.com/buildkite-plugins/kubernetes-buildkite-plugin";
/// A pool's own spec has the same limit.
const LARGEST_PLUGIN: usize = 128 << 10;

#[derive(Deserialize)]
pub struct Step {
    env: BTreeMap<String, String>,
    command: Option<String>,
}

impl Step {
    fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(&format!("BUILDKITE_{name}")).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// A build is a run, and its organization and pipeline take the place of a repository.
    pub fn job(&self) -> Job {
        let text = |name| self.variable(name).unwrap_or_default().to_owned();
        let pull_request = self.variable("PULL_REQUEST").filter(|number| *number != "false");
        let git_ref = match (pull_request, self.variable("TAG")) {
            (Some(number), _) => format!("refs/pull/{number}/head"),
            (None, Some(tag)) => format!("refs/tags/{tag}"),
            (None, None) => format!("refs/heads/{}", text("BRANCH")),
        };
        let run = Run {
            repository: format!("{}/{}", text("ORGANIZATION_SLUG"), text("PIPELINE_SLUG")),
            workflow: text("PIPELINE_NAME"),
            id: text("BUILD_NUMBER").parse().unwrap_or_default(),
            attempt: text("RETRY_COUNT").parse().unwrap_or(0u32).saturating_add(1),
            actor: text("BUILD_CREATOR"),
            git_ref,
            head_ref: pull_request.map(|_| text("BRANCH")).unwrap_or_default(),
            workspace: CHECKOUT.into(),
        };
        let name = ["LABEL", "STEP_KEY", "JOB_ID"].into_iter().find_map(|name| self.variable(name));
        Job { name: name.unwrap_or_default().into(), run: Some(run) }
    }

    /// Returns `None` for a step that can run in a warm pod. The error is for the step's author.
    pub fn pod_request(&self) -> Result<Option<PodRequest>, String> {
        // A list that cannot be read is left to the agent, which reports it in the job's log.
        let plugins: Vec<Value> =
            serde_json::from_str(self.variable("PLUGINS").unwrap_or_default()).unwrap_or_default();
        let mut all = plugins.iter().filter_map(Value::as_object).flatten();
        let settings = all.find(|(source, _)| source.split('#').next() == Some(PLUGIN)).map(|(_, settings)| settings);
        let image = self.variable("IMAGE").map(str::to_owned);
        let plugin = match settings {
            None if image.is_none() => return Ok(None),
            None | Some(Value::Null) => Plugin::default(),
            Some(settings) if settings.to_string().len() > LARGEST_PLUGIN => {
                return Err(
                    "its kubernetes plugin is larger than 128 KiB; move scripts and data into the repository".into()
                );
            }
            Some(settings) => read_plugin(settings)
                .map_err(|error| format!("its kubernetes plugin cannot be read; {}", one_line(&error, 300)))?,
        };
        Ok(Some(PodRequest { plugin, image, command: self.command.clone().unwrap_or_default() }))
    }
}

/// A field that Paddock does not know is an error, because a step could pass without a limit or a variable that it relies on.
fn read_plugin(settings: &Value) -> Result<Plugin, String> {
    let mut unknown = Vec::new();
    let mut note = |path: serde_ignored::Path| unknown.push(path.to_string().replace(".?", ""));
    let plugin = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(settings, &mut note));
    let plugin = plugin.map_err(|error| format!("correct {error}"))?;
    if unknown.is_empty() {
        Ok(plugin)
    } else {
        Err(format!("correct or remove the unknown field {}", unknown.join(", ")))
    }
}
