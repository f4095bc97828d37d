//! A command step as a pipeline has it, and the variables that its job gets.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    pub label: Option<String>,
    pub key: Option<String>,
    pub command: String,
    pub priority: i64,
    pub agents: BTreeMap<String, String>,
    env: BTreeMap<String, String>,
    image: Option<String>,
    artifact_paths: Option<String>,
    plugins: Vec<Map<String, Value>>,
}

impl Step {
    pub fn variables(&self) -> BTreeMap<String, String> {
        let with_full_name = |(name, settings): (&String, &Value)| match name.contains('/') {
            true => json!({name: settings}),
            false => json!({format!("github.com/buildkite-plugins/{name}-buildkite-plugin"): settings}),
        };
        let plugins: Vec<Value> = self.plugins.iter().flatten().map(with_full_name).collect();
        let own = [
            ("COMMAND", Some(self.command.clone())),
            ("LABEL", self.label.clone()),
            ("STEP_KEY", self.key.clone()),
            ("ARTIFACT_PATHS", self.artifact_paths.clone()),
            ("IMAGE", self.image.clone()),
            ("PLUGINS", (!plugins.is_empty()).then(|| json!(plugins).to_string())),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some((format!("BUILDKITE_{name}"), value?)));
        self.env.clone().into_iter().chain(own).collect()
    }
}
