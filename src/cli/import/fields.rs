//! A map in another operator's format, from which an importer takes fields one by one.

use serde_json::{Map, Value};

pub struct Fields {
    path: String,
    left: Map<String, Value>,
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
        Self { path: path.into(), left: if let Value::Object(left) = value { left } else { Map::new() } }
    }

    pub fn path_of(&self, key: &str) -> String {
        format!("{}.{key}", self.path)
    }

    /// A value of the wrong type is left in the map, so that it is reported as not carried over.
    fn take_as<T>(&mut self, key: &str, read: impl FnOnce(&Value) -> Option<T>) -> Option<T> {
        let value = read(self.left.get(key).filter(|value| !says_nothing(value))?)?;
        self.left.remove(key);
        Some(value)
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
            left: self.take_as(key, |value| value.as_object().cloned()).unwrap_or_default(),
        }
    }

    /// Takes the fields in `keys`, which mean the same in a RunnerPool.
    pub fn copy(&mut self, keys: &[&str]) -> Map<String, Value> {
        keys.iter().filter_map(|key| Some((key.to_string(), self.take(key)?))).collect()
    }

    /// Returns the paths of the fields that no importer has taken.
    pub fn leftovers(self) -> Vec<String> {
        self.left.iter().filter(|(_, value)| !says_nothing(value)).map(|(key, _)| self.path_of(key)).collect()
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
