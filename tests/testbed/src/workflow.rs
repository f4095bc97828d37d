//! A job as a workflow's file would describe it, and as GitHub's job message carries it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workflow {
    pub container: Option<Container>,
    pub services: BTreeMap<String, Container>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Container {
    pub image: String,
    pub env: BTreeMap<String, String>,
    pub ports: Vec<String>,
    pub volumes: Vec<String>,
    pub options: String,
}

/// A step has one of `run`, `node` and `uses`. The one expression that it may have is `${{ steps.ID.outputs.NAME }}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    pub id: String,
    pub run: Option<String>,
    /// The source of a JavaScript action, which can import `@actions/cache`.
    pub node: Option<String>,
    /// `docker://IMAGE`, `./Dockerfile` for an action that is built from one, or `./index.js` for one in JavaScript.
    /// Of other actions only `actions/NAME@v1` is found.
    pub uses: Option<String>,
    pub with: BTreeMap<String, String>,
    /// A program, and arguments in which `{0}` stands for the script.
    pub shell: Option<String>,
}

impl Container {
    pub fn of(image: &str) -> Self {
        Self { image: image.into(), ..Self::default() }
    }
}

impl Workflow {
    /// A job of one step. A script that starts with `uses: ` stands for an action.
    pub fn of_script(script: &str) -> Self {
        let uses = script.strip_prefix("uses: ").map(|action| action.trim().to_owned());
        let step = Step { run: uses.is_none().then(|| script.into()), uses, ..Step::default() };
        Self { steps: vec![step], ..Self::default() }
    }

    pub fn of_javascript(source: &str) -> Self {
        Self { steps: vec![Step { node: Some(source.into()), ..Step::default() }], ..Self::default() }
    }

    /// The actions that are in other repositories.
    pub fn remote_actions(&self) -> impl Iterator<Item = &str> {
        let actions = self.steps.iter().filter_map(|step| step.uses.as_deref());
        actions.filter(|uses| !uses.starts_with("docker://") && !uses.starts_with("./"))
    }

    /// The fields of the job message that describe the job.
    pub fn to_message(&self) -> [(&'static str, Value); 3] {
        let services = Some(&self.services).filter(|services| !services.is_empty());
        [
            ("jobContainer", token(&json!(self.container))),
            ("jobServiceContainers", token(&json!(services))),
            ("steps", self.steps.iter().map(Step::to_message).collect()),
        ]
    }

    pub fn from_message(message: &Value) -> serde_json::Result<Self> {
        let services: Option<_> = serde_json::from_value(untoken(&message["jobServiceContainers"]))?;
        Ok(Self {
            container: serde_json::from_value(untoken(&message["jobContainer"]))?,
            services: services.unwrap_or_default(),
            steps: message["steps"]
                .as_array()
                .into_iter()
                .flatten()
                .map(Step::from_message)
                .collect::<Result<_, _>>()?,
        })
    }
}

impl Step {
    fn to_message(&self) -> Value {
        let mut inputs = self.with.clone();
        inputs.extend(
            [("script", &self.run), ("node", &self.node), ("shell", &self.shell)]
                .into_iter()
                .filter_map(|(key, it)| Some((key.into(), it.clone()?))),
        );
        let reference = match self.uses.as_deref() {
            None => json!({"type": "script"}),
            Some(uses) if let Some(image) = uses.strip_prefix("docker://") => {
                json!({"type": "containerRegistry", "image": image})
            }
            Some(uses) if uses.starts_with("./") => {
                json!({"type": "repository", "repositoryType": "self", "path": uses})
            }
            Some(uses) => {
                let (name, version) = uses.split_once('@').unwrap_or((uses, "main"));
                json!({"type": "repository", "repositoryType": "GitHub", "name": name, "ref": version})
            }
        };
        json!({
            "type": "action", "id": Uuid::new_v4(), "name": "step", "condition": "success()",
            "contextName": if self.id.is_empty() { "step" } else { &self.id }, "reference": reference, "inputs": token(&json!(inputs)),
        })
    }

    fn from_message(step: &Value) -> serde_json::Result<Self> {
        let mut with: BTreeMap<String, String> = serde_json::from_value(untoken(&step["inputs"]))?;
        let field = |name: &str| step["reference"][name].as_str();
        let remote = field("name").zip(field("ref")).map(|(name, version)| format!("{name}@{version}"));
        Ok(Self {
            id: step["contextName"].as_str().unwrap_or_default().into(),
            run: with.remove("script"),
            node: with.remove("node"),
            shell: with.remove("shell"),
            uses: field("image").map(|image| format!("docker://{image}")).or(field("path").map(Into::into)).or(remote),
            with,
        })
    }
}

/// GitHub sends the parts of a workflow as tokens, whose type is 1 for a sequence and 2 for a mapping.
fn token(value: &Value) -> Value {
    match value {
        Value::Array(items) => json!({"type": 1, "seq": items.iter().map(token).collect::<Value>()}),
        Value::Object(pairs) => {
            json!({"type": 2, "map": pairs.iter().map(|(key, it)| json!({"key": key, "value": token(it)})).collect::<Value>()})
        }
        scalar => scalar.clone(),
    }
}

fn untoken(token: &Value) -> Value {
    match (token["seq"].as_array(), token["map"].as_array()) {
        (Some(items), _) => items.iter().map(untoken).collect(),
        (_, Some(pairs)) => {
            pairs.iter().map(|it| (it["key"].as_str().unwrap_or_default(), untoken(&it["value"]))).collect()
        }
        _ => token.clone(),
    }
}
