//! A map in another operator's format, from which an importer takes fields one by one.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub struct Fields {
    path: String,
    left: Map<String, Value>,
    /// The fields that an importer has asked for, and that have another type than it expected.
    mistyped: Vec<String>,
}

/// A field that no importer has taken.
pub enum Leftover {
    Unknown(String),
    Mistyped(String),
}

/// Gives an empty text for anything but a text.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Gives no items for anything but a list.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn says_nothing(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(says_nothing),
        _ => false,
    }
}

impl Fields {
    pub fn new(path: &str, value: Value) -> Self {
        Self {
            path: path.into(),
            left: if let Value::Object(left) = value { left } else { Map::new() },
            mistyped: Vec::new(),
        }
    }

    pub fn path_of(&self, key: &str) -> String {
        format!("{}.{key}", self.path)
    }

    fn take_as<T>(&mut self, key: &str, read: impl FnOnce(&Value) -> Option<T>) -> Option<T> {
        let value = read(&self.left.remove(key).filter(|value| !says_nothing(value))?);
        self.mistyped.extend(value.is_none().then(|| self.path_of(key)));
        value
    }

    /// Takes a field that has the shape of one of Kubernetes' types.
    pub fn typed<T: DeserializeOwned>(&mut self, key: &str) -> Option<T> {
        let mut value = self.left.remove(key).filter(|value| !says_nothing(value))?;
        tidy(&mut value);
        // Kubernetes' types skip the fields that they do not know, which would be dropped without a word.
        let (path, mut unknown) = (self.path_of(key), Vec::new());
        let mut note = |field: serde_ignored::Path| unknown.push(field.to_string().replace(".?", "").replace("?.", ""));
        let read = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note));
        self.left.extend(unknown.into_iter().map(|field| (format!("{key}.{field}"), true.into())));
        let inner =
            |error: &serde_path_to_error::Error<_>| format!("{path}.{}", error.path()).trim_end_matches('.').to_owned();
        read.inspect_err(|error| self.mistyped.push(inner(error))).ok()
    }

    pub fn peek(&self, key: &str) -> &Value {
        self.left.get(key).unwrap_or(&Value::Null)
    }

    pub fn take(&mut self, key: &str) -> Option<Value> {
        self.take_as(key, |value| Some(value.clone()))
    }

    pub fn text(&mut self, key: &str) -> Option<String> {
        self.take_as(key, |value| value.as_str().map(Into::into))
    }

    /// Also accepts a number in a string, which is what Helm's `--set` and Argo CD's parameters can produce.
    pub fn number(&mut self, key: &str) -> Option<u64> {
        self.take_as(key, |value| value.as_u64().or_else(|| value.as_str()?.parse().ok()))
    }

    pub fn flag(&mut self, key: &str) -> Option<bool> {
        self.take_as(key, Value::as_bool)
    }

    pub fn list(&mut self, key: &str) -> Vec<Value> {
        self.take_as(key, |value| value.as_array().cloned()).unwrap_or_default()
    }

    pub fn inner(&mut self, key: &str) -> Self {
        Self {
            path: self.path_of(key),
            mistyped: Vec::new(),
            left: self.take_as(key, |value| value.as_object().cloned()).unwrap_or_default(),
        }
    }

    /// Takes the fields in `keys`, which mean the same in a RunnerPool.
    pub fn copy(&mut self, keys: &[&str]) -> Map<String, Value> {
        keys.iter().filter_map(|key| Some((key.to_string(), self.take(key)?))).collect()
    }

    pub fn leftovers(self) -> Vec<Leftover> {
        let unknown = self.left.iter().filter(|(_, value)| !says_nothing(value));
        let unknown = unknown.map(|(key, _)| Leftover::Unknown(self.path_of(key)));
        unknown.chain(self.mistyped.iter().cloned().map(Leftover::Mistyped)).collect()
    }
}

/// Removes nulls, and quotes the numbers that people leave bare where Kubernetes' types have a text.
fn tidy(value: &mut Value) {
    fn quote(value: &mut Value) {
        if value.is_number() || value.is_boolean() {
            *value = value.to_string().into();
        }
    }
    match value {
        Value::Array(all) => all.iter_mut().for_each(tidy),
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            for (key, inner) in fields {
                match (key.as_str(), inner) {
                    ("value" | "sizeLimit", inner) => quote(inner),
                    ("requests" | "limits" | "labels" | "annotations" | "nodeSelector", Value::Object(map)) => {
                        map.retain(|_, value| !value.is_null());
                        map.values_mut().for_each(quote)
                    }
                    (_, inner) => tidy(inner),
                }
            }
        }
        _ => {}
    }
}

/// Appends to the list under `key`, which need not be there yet.
pub fn append(map: &mut Map<String, Value>, key: &str, items: impl IntoIterator<Item = Value>) {
    for item in items {
        match map.get_mut(key) {
            Some(Value::Array(list)) => list.push(item),
            _ => drop(map.insert(key.into(), vec![item].into())),
        }
    }
}
