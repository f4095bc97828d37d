//! A pool together with its class.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::{
    RunnerPool, RunnerPoolSpec,
    class::{ClassRevision, Merged},
    pool::Written,
    review::FieldError,
};

impl RunnerPoolSpec {
    /// The values of the fields that have one even if nobody sets it.
    pub fn defaults() -> Map<String, Value> {
        let empty = serde_json::from_value::<Self>(json!({})).expect("every field is optional");
        serde_json::from_value(json!(empty)).unwrap_or_default()
    }

    /// The fields that the pool's author has written.
    pub fn own_fields(&self) -> Map<String, Value> {
        match &self.written {
            Written::Fields(fields) => Map::clone(fields),
            Written::Keys(keys) => {
                let mut all = json!(self);
                // These are left out of the JSON when they are empty or false, which still overrides a class.
                let emptied = |key: &str| match key {
                    "rerunInterrupted" => Some(json!(false)),
                    "labels" | "schedules" | "setupCommand" => Some(json!([])),
                    _ => None,
                };
                keys.iter()
                    .filter_map(|key| Some((key.clone(), all.get_mut(key).map(Value::take).or_else(|| emptied(key))?)))
                    .collect()
            }
        }
    }
}

impl RunnerPool {
    /// The class that the pool runs with now.
    pub fn class_in_use(&self) -> Option<&ClassRevision> {
        Some(&self.status.as_ref()?.class.as_ref()?.class)
    }

    /// The pool as it runs: its fields merged over those of the class in its status.
    pub fn resolved(self) -> Self {
        // The API server has checked both against one schema, so the result can be read.
        self.class_in_use().and_then(|class| self.with_class(class).ok()).map_or(self, |(pool, _)| pool)
    }

    pub fn with_class(&self, class: &ClassRevision) -> Result<(Self, Merged), FieldError> {
        let own = self.spec.own_fields();
        let merged = class.merge(own.clone());
        let unreadable = |error| FieldError::new("spec.class", format!("class {} cannot be read: {error}", class.name));
        let spec: RunnerPoolSpec = serde_json::from_value(merged.fields.clone().into()).map_err(unreadable)?;
        let spec = RunnerPoolSpec { written: Written::Fields(Arc::new(own)), ..spec };
        Ok((Self { metadata: self.metadata.clone(), spec, status: self.status.clone() }, merged))
    }

    /// A pool that has nothing but a scope, for checking a class by itself.
    pub fn example(name: &str) -> Self {
        let spec = serde_json::from_value(json!({"organization": "example"})).expect("it is fixed");
        let mut pool = Self::new(name, spec);
        pool.metadata.namespace = Some("default".into());
        pool
    }
}

impl Merged {
    pub fn lock_errors(&self) -> Vec<FieldError> {
        let error = |(path, class): &(String, String)| {
            FieldError::new(
                format!("spec.{path}"),
                format!("class {class} locks this; remove it, or choose another class"),
            )
        };
        self.conflicts.iter().map(error).collect()
    }
}
