//! Combines a chart's values as Helm does.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

const MAX_INDEX: usize = 100;
const MAX_STEPS: usize = 16;

/// Maps are merged, a null removes a value, and anything else replaces it.
pub fn merge(into: &mut Value, layer: Value) {
    let (Value::Object(into), Value::Object(layer)) = (into, layer) else { return };
    for (key, value) in layer {
        match into.get_mut(&key) {
            _ if value.is_null() => drop(into.remove(&key)),
            Some(earlier) if earlier.is_object() && value.is_object() => merge(earlier, value),
            _ => drop(into.insert(key, value)),
        }
    }
}

/// The value that `helm --set` makes of a text.
pub fn typed(text: &str) -> Value {
    match text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).filter(|list| !list.starts_with('{')) {
        Some(list) => list.split(',').collect(),
        None => serde_json::from_str(text)
            .ok()
            .filter(|it: &Value| it.is_i64() || it.is_boolean() || it.is_null())
            .unwrap_or(text.into()),
    }
}

/// Sets the value at a path such as `a.b[0].c\.d`.
pub fn set(values: &mut Value, path: &str, value: Value) -> Result<(), String> {
    static STEP: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[(\d+)]|(?:\\.|[^.\[\\])+").expect("it is fixed"));
    let too_large = || {
        format!(
            "the path {path} has more than {MAX_STEPS} steps, or an index above {MAX_INDEX}; put that value in a file"
        )
    };
    let mut place = values;
    for (count, step) in STEP.captures_iter(path).enumerate() {
        place = match step.get(1) {
            _ if count == MAX_STEPS => return Err(too_large()),
            Some(index) => {
                let index =
                    index.as_str().parse::<usize>().ok().filter(|index| *index <= MAX_INDEX).ok_or_else(too_large)?;
                let mut list = serde_json::from_value::<Vec<Value>>(place.take()).unwrap_or_default();
                list.resize(list.len().max(index + 1), Value::Null);
                *place = list.into();
                &mut place[index]
            }
            None => {
                if !place.is_object() {
                    *place = json!({});
                }
                &mut place[step[0].replace('\\', "")]
            }
        };
    }
    *place = value;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_and_parameters_combine_as_in_helm() {
        let mut values = json!({"a": {"kept": 1, "gone": 2, "list": [{"b": 1}, {"b": 2}]}});
        merge(&mut values, json!({"a": {"gone": null, "list": [{"b": 3}]}}));
        for (path, text) in [(r"a.list[0].c\.d", "8"), ("e[1]", "08"), ("f", "{x,y}")] {
            set(&mut values, path, typed(text)).unwrap();
        }
        assert_eq!(values, json!({"a": {"kept": 1, "list": [{"b": 3, "c.d": 8}]}, "e": [null, "08"], "f": ["x", "y"]}));
        assert!(set(&mut values, "a[99999999999]", json!(1)).is_err());
    }
}
