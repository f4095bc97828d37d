//! A Helm release as one tool describes it, and the releases of runners that it holds.

use std::path::Path;

use serde_json::{Value, json};

use super::values;
use crate::cli::documents::Document;
use crate::cli::import::{
    agent_stack,
    fields::{items, text},
    sources::{FROM_CLUSTER, Sources},
};

pub const SCALE_SET: &str = "gha-runner-scale-set";

#[derive(Clone, Copy, PartialEq)]
pub enum Chart {
    ScaleSet,
    AgentStack,
    /// One of those, as a dependency that the values turn off.
    Disabled,
}

pub struct Release<'a> {
    /// What the release was found in, for messages.
    pub source: String,
    pub document: &'a Document,
    pub name: String,
    pub namespace: Option<String>,
    /// The chart and its values, or why they are not known.
    pub chart: Result<(Chart, Value), String>,
}

/// A release of any chart, as one tool describes it.
pub struct Described<'a> {
    pub source: String,
    pub document: &'a Document,
    pub name: String,
    pub namespace: Option<String>,
    /// The name, path or address of the chart.
    pub chart: String,
    /// The chart's `Chart.yaml`, if it is at hand.
    pub definition: Value,
    pub values: Value,
    /// Why `values` is incomplete.
    pub missing: Option<String>,
}

pub fn chart_named(name: &str) -> Option<Chart> {
    let last = name.trim_end_matches('/').rsplit('/').next()?.split([':', '@']).next()?;
    [(SCALE_SET, Chart::ScaleSet), (agent_stack::CHART, Chart::AgentStack)]
        .into_iter()
        .find(|it| it.0 == last)
        .map(|it| it.1)
}

pub fn has_address(values: &Value) -> bool {
    !values["githubConfigUrl"].is_null()
}

impl<'a> Described<'a> {
    pub fn new(source: String, document: &'a Document, name: &str, chart: &str) -> Self {
        let (name, chart) = (name.into(), chart.into());
        Self {
            source,
            document,
            name,
            namespace: None,
            chart,
            definition: Value::Null,
            values: json!({}),
            missing: None,
        }
    }

    pub fn layer(&mut self, values: Result<Value, String>) {
        match values {
            Ok(values) => values::merge(&mut self.values, values),
            Err(why) => drop(self.missing.get_or_insert(why)),
        }
    }

    /// If `folder` is a chart, its values become the first layer.
    pub fn start_from(&mut self, folder: &Path, sources: &Sources) {
        let Ok(definition) = sources.values_in(&folder.join("Chart.yaml")) else { return };
        (self.chart, self.definition) = (text(&definition["name"]).into(), definition);
        self.layer(Ok(sources.values_in(&folder.join("values.yaml")).unwrap_or_default()));
    }

    /// The key and the chart of each dependency that makes runners. Without `Chart.yaml`, the values must show them.
    fn dependencies(&self) -> Vec<(String, Chart)> {
        if self.definition.is_null() {
            let holds_anchors = |key: &str| key.starts_with(['.', '_']) || key.starts_with("x-") || key == "global";
            let keys =
                self.values.as_object().into_iter().flatten().filter(|(key, it)| it.is_object() && !holds_anchors(key));
            let chart = |key: &str, values: &Value| {
                let chart = chart_named(key).or(has_address(values).then_some(Chart::ScaleSet))?;
                Some(if values["enabled"] == false { Chart::Disabled } else { chart })
            };
            return keys.filter_map(|(key, values)| Some((key.clone(), chart(key, values)?))).collect();
        }
        let one = |dependency: &Value| {
            let at = |path: &str| self.values.pointer(&format!("/{}", path.trim().replace('.', "/")))?.as_bool();
            let tags: Vec<bool> =
                items(&dependency["tags"]).iter().filter_map(|tag| at(&format!("tags.{}", text(tag)))).collect();
            let is_on = text(&dependency["condition"])
                .split(',')
                .find_map(at)
                .unwrap_or(tags.is_empty() || tags.contains(&true));
            let chart = chart_named(text(&dependency["name"]))?;
            let key = dependency["alias"].as_str().or(dependency["name"].as_str())?;
            Some((key.into(), if is_on { chart } else { Chart::Disabled }))
        };
        items(&self.definition["dependencies"]).iter().filter_map(one).collect()
    }

    /// Other charts have values with the stack's names, so only bare values are recognized by those.
    fn own_chart(&self) -> Option<Chart> {
        let is_a_stack = self.chart.is_empty() && agent_stack::has_its_values(&self.values);
        let by_values =
            has_address(&self.values).then_some(Chart::ScaleSet).or(is_a_stack.then_some(Chart::AgentStack));
        chart_named(&self.chart).or(by_values.filter(|_| self.definition.is_null()))
    }

    /// Whether a chart that Paddock does not know seems to make runners with templates of its own.
    fn may_make_runners(&self) -> bool {
        let names = format!("{} {}", self.name, self.chart);
        let is_the_controller = names.contains("controller");
        let sounds_so =
            names.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| matches!(word, "arc" | "runner" | "runners"));
        self.values.to_string().contains("\"githubConfigUrl\"")
            || self.missing.is_some() && sounds_so && !is_the_controller
    }

    pub fn releases(mut self) -> Vec<Release<'a>> {
        let (dependencies, mut parts) = (self.dependencies(), Vec::new());
        for (key, chart) in dependencies {
            let mut values = self.values.as_object_mut().and_then(|all| all.remove(&key)).unwrap_or_default();
            values.as_object_mut().into_iter().for_each(|own| own.retain(|key, _| key != "enabled" && key != "global"));
            parts.push((format!("{}, {key}", self.source), Some(chart), values));
        }
        let own = self.own_chart();
        if own.is_some() || parts.is_empty() && self.may_make_runners() {
            parts.insert(0, (self.source.clone(), own, self.values.take()));
        }
        let release = |(source, chart, values): (String, Option<Chart>, Value)| {
            let chart = match (chart, &self.missing) {
                (_, Some(why)) => Err(why.clone()),
                (None, _) => {
                    Err("its chart makes runners with templates of its own; pipe the output of helm template into -f -"
                        .into())
                }
                (Some(Chart::ScaleSet), _) if !has_address(&values) => {
                    Err("its values have no githubConfigUrl; name each of its files with -f, in Helm's order".into())
                }
                (Some(chart), None) => Ok((chart, values)),
            };
            let chart = chart.map_err(|why| format!("{why}, or {FROM_CLUSTER}"));
            Release {
                source,
                document: self.document,
                name: self.name.clone(),
                namespace: self.namespace.clone(),
                chart,
            }
        };
        parts.into_iter().map(release).collect()
    }
}
