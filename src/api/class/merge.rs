//! Merges a pool's fields over its class's.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::revision::ClassRevision;

/// The lists that are merged item by item, with the keys that Kubernetes gives them. A volume can be mounted twice,
/// so a mount's key is its path.
pub const LIST_KEYS: [(&str, &str); 6] = [
    ("containers", "name"),
    ("initContainers", "name"),
    ("volumes", "name"),
    ("env", "name"),
    ("volumeMounts", "mountPath"),
    ("schedules", "name"),
];

#[derive(Debug, Default)]
pub struct Merged {
    pub fields: Map<String, Value>,
    /// The class that each leaf comes from, by its path. A leaf of the pool's own is not listed.
    pub origins: BTreeMap<String, String>,
    /// The locked paths that the last layer has tried to change, each with the class that locks it.
    pub conflicts: Vec<(String, String)>,
}

impl ClassRevision {
    /// Merges `own` over the class.
    pub fn merge(&self, own: Map<String, Value>) -> Merged {
        let (mut all, mut locks, mut merged) = (Value::Object(Map::new()), Vec::new(), Merged::default());
        let layers = self.layers.iter().map(|it| (Some(it), serde_json::from_str(&it.fields).unwrap_or_default()));
        for (layer, fields) in layers.chain([(None, own)]) {
            let mut merger = Merger { locks: &locks, written: Vec::new(), conflicts: Vec::new() };
            all = merger.merge("", Some(all), Value::Object(fields)).unwrap_or_default();
            for path in merger.written {
                match layer {
                    Some(layer) => merged.origins.insert(path, layer.name.clone()),
                    None => merged.origins.remove(&path),
                };
            }
            merged.conflicts = merger.conflicts;
            locks.extend(
                layer.iter().flat_map(|layer| layer.locked.iter().map(|path| (path.clone(), layer.name.clone()))),
            );
        }
        Merged { fields: serde_json::from_value(all).unwrap_or_default(), ..merged }
    }
}

/// A value's parts, each with its path and, in a map, its key.
type Parts = Vec<(String, Option<String>, Value)>;

/// Splits a value that is merged part by part. Any other is given back, and is replaced whole.
fn split(path: &str, value: Value) -> Result<Parts, Value> {
    let (field, is_an_item) =
        (path.rsplit_once('[').filter(|_| path.ends_with(']')).map_or(path, |it| it.0), path.ends_with(']'));
    let field = field.rsplit('.').next().unwrap_or(field);
    // Each of these has exactly one source or handler, so a mix of two would be invalid.
    let is_whole =
        if is_an_item { !field.ends_with("ontainers") } else { field == "workVolume" || field.ends_with("Probe") };
    let key = LIST_KEYS.iter().find(|(list, _)| *list == field && !is_an_item).map(|(_, key)| *key);
    match (value, key) {
        (Value::Object(fields), _) if !is_whole => {
            let inner = |key: &str| if path.is_empty() { key.into() } else { format!("{path}.{key}") };
            Ok(fields.into_iter().map(|(key, value)| (inner(&key), Some(key), value)).collect())
        }
        (Value::Array(items), Some(key)) => Ok(items
            .into_iter()
            .map(|item| (format!("{path}[{}]", item[key].as_str().unwrap_or_default()), None, item))
            .collect()),
        (whole, _) => Err(whole),
    }
}

/// The values that are replaced whole, by their paths, such as `template.spec.containers[runner].env[TZ]`.
pub fn leaves(path: &str, value: Value) -> Vec<(String, Value)> {
    let is_empty_map = value.as_object().is_some_and(Map::is_empty);
    match split(path, value) {
        Ok(_) if is_empty_map => vec![(path.into(), Map::new().into())],
        Ok(parts) => parts.into_iter().flat_map(|(path, _, value)| leaves(&path, value)).collect(),
        Err(whole) => vec![(path.into(), whole)],
    }
}

fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

struct Merger<'a> {
    /// Each locked path, and the class that locks it.
    locks: &'a [(String, String)],
    written: Vec<String>,
    conflicts: Vec<(String, String)>,
}

impl Merger<'_> {
    fn merge(&mut self, path: &str, base: Option<Value>, over: Value) -> Option<Value> {
        let (is_a_list, parts) = (over.is_array(), split(path, over.clone()));
        let applies =
            |(locked, _): &&(String, String)| is_within(path, locked) || parts.is_err() && is_within(locked, path);
        if let Some((_, class)) = self.locks.iter().find(applies) {
            let unlocked =
                Merger { locks: &[], written: Vec::new(), conflicts: Vec::new() }.merge(path, base.clone(), over);
            self.conflicts.extend((unlocked != base).then(|| (path.into(), class.clone())));
            return base;
        }
        let Ok(parts) = parts else {
            self.written.push(path.into());
            return Some(over);
        };
        self.written.extend(parts.is_empty().then(|| path.into()));
        let mut merged = base.and_then(|base| split(path, base).ok()).unwrap_or_default();
        for (path, key, value) in parts {
            let index = merged.iter().position(|part| part.0 == path);
            let value = self.merge(&path, index.map(|index| merged.remove(index).2), value);
            value
                .into_iter()
                .for_each(|value| merged.insert(index.unwrap_or(merged.len()), (path.clone(), key.clone(), value)));
        }
        let parts = merged.into_iter();
        Some(if is_a_list {
            parts.map(|part| part.2).collect()
        } else {
            parts.map(|(_, key, value)| (key.unwrap_or_default(), value)).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::class::revision::Layer;

    fn merged(base: &str, locked: &[&str], own: &str) -> Merged {
        let read = |yaml| serde_saphyr::from_str::<Map<String, Value>>(yaml).unwrap();
        let locked = locked.iter().map(|it| it.to_string()).collect();
        let layers = vec![Layer { name: "base".into(), fields: json!(read(base)).to_string(), locked }];
        ClassRevision { layers, ..ClassRevision::default() }.merge(read(own))
    }

    #[test]
    fn own_fields_win_item_by_item_unless_they_are_locked() {
        let runner = |fields: &str| format!("template: {{spec: {{containers: [{{name: runner, {fields}}}]}}}}");
        let in_runner = "template.spec.containers[runner]";
        let image = format!("{in_runner}.image");
        for (base, locked, own, expected, conflict) in [
            (
                "{replicas: 3, hold: {}}".into(),
                vec![],
                "replicas: 1".into(),
                "{replicas: 1, hold: {}}".to_owned(),
                None,
            ),
            ("labels: [a]".into(), vec![], "labels: []".into(), "labels: []".into(), None),
            (
                "workVolume: {emptyDir: {}}".into(),
                vec![],
                "workVolume: {hostPath: {}}".into(),
                "workVolume: {hostPath: {}}".into(),
                None,
            ),
            (
                runner("image: a, env: [{name: A, value: a}, {name: B, value: b}], resources: {limits: {cpu: 1}}"),
                vec![],
                runner("env: [{name: C}, {name: A, valueFrom: {}}], resources: {limits: {memory: 2}}"),
                runner(
                    "image: a, env: [{name: A, valueFrom: {}}, {name: B, value: b}, {name: C}], resources: {limits: {cpu: 1, memory: 2}}",
                ),
                None,
            ),
            (
                runner("image: a"),
                vec![image.as_str()],
                runner("image: b, tty: true"),
                runner("image: a, tty: true"),
                Some(image.as_str()),
            ),
            (runner("image: a"), vec![in_runner], runner("image: a"), runner("image: a"), None),
            ("{}".into(), vec![image.as_str()], runner("image: b"), runner(""), Some(image.as_str())),
            ("{}".into(), vec!["docker"], "{docker: {}, dockerfile: a}".into(), "dockerfile: a".into(), Some("docker")),
        ] {
            let (base, own): (String, String) = (base, own);
            let found = merged(&base, &locked, &own);
            assert_eq!(json!(found.fields), serde_saphyr::from_str::<Value>(&expected).unwrap(), "{own}");
            assert_eq!(found.conflicts.first().map(|it| it.0.as_str()), conflict, "{own}");
        }
    }

    #[test]
    fn each_leaf_has_its_origin() {
        let found = merged("{replicas: 3, docker: {}, hold: {duration: 1h, max: 2h}}", &[], "hold: {max: 3h}");
        assert_eq!(found.origins.keys().collect::<Vec<_>>(), ["docker", "hold.duration", "replicas"]);
        assert_eq!(leaves("", found.fields.into()).len(), 4);
    }
}
