//! A field whose value may fail to parse without making the whole object fail to parse.

use std::{borrow::Cow, sync::Arc};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};

/// A pool with an unreadable field is still watched, so it can report the error, finish its jobs and be
/// deleted.
#[derive(Clone, Debug, PartialEq)]
pub enum Lenient<T> {
    /// A pod template takes 20 KB, so the pools of a class share theirs.
    Read(Arc<T>),
    Unreadable {
        raw: serde_json::Value,
        error: String,
    },
}

impl<T> Lenient<T> {
    pub fn get(&self) -> Option<&T> {
        match self {
            Self::Read(value) => Some(value),
            Self::Unreadable { .. } => None,
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = serde_json::Value::deserialize(deserializer)?;
        Ok(match serde_path_to_error::deserialize(&raw) {
            Ok(value) => Self::Read(Arc::new(value)),
            Err(error) => Self::Unreadable { error: error.to_string(), raw },
        })
    }
}

impl<T: Serialize> Serialize for Lenient<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Read(value) => value.serialize(serializer),
            Self::Unreadable { raw, .. } => raw.serialize(serializer),
        }
    }
}

impl<T: JsonSchema> JsonSchema for Lenient<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}
