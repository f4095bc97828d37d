//! Checks a manifest against its schema offline, as the API server would: unknown fields, types and ranges.

use std::collections::HashMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use paddock_api::review::FieldError;
use paddock_protocol::text::{nearest, one_line};
use serde_json::Value;

pub fn item(schema: &JSONSchemaProps) -> Option<&JSONSchemaProps> {
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &schema.items { Some(item) } else { None }
}

/// Checks `value` and, like the API server, drops its nulls. No message quotes a value, which could be a secret.
pub fn check(path: &str, value: &mut Value, schema: &JSONSchemaProps, errors: &mut Vec<FieldError>) {
    errors.extend(mismatch(value, schema).map(|message| FieldError::new(path, message)));
    match value {
        Value::Array(values) => {
            let Some(item) = item(schema) else { return };
            for key in schema.x_kubernetes_list_map_keys.iter().flatten() {
                let mut first = HashMap::new();
                for (index, id) in values.iter().enumerate().filter_map(|(index, it)| Some((index, it[key].as_str()?)))
                {
                    let earlier = *first.entry(id).or_insert(index);
                    let cure = format!("repeats that of item {earlier}; remove one of the two");
                    errors.extend((earlier != index).then(|| FieldError::new(format!("{path}[{index}].{key}"), cure)));
                }
            }
            values
                .iter_mut()
                .enumerate()
                .for_each(|(index, value)| check(&format!("{path}[{index}]"), value, item, errors));
        }
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            let missing = schema.required.iter().flatten().filter(|name| !fields.contains_key(*name));
            errors.extend(missing.map(|name| FieldError::new(format!("{path}.{name}"), "is required; add it")));
            for (name, value) in fields {
                let path = format!("{path}.{}", one_line(name, 100));
                match (&schema.properties, &schema.additional_properties) {
                    (Some(known), _) if known.contains_key(name) => check(&path, value, &known[name], errors),
                    (_, Some(JSONSchemaPropsOrBool::Schema(each))) => check(&path, value, each, errors),
                    (Some(known), _) => errors.push(unknown(&path, name, known.keys().map(String::as_str))),
                    (None, _) => {}
                }
            }
        }
        _ => {}
    }
}

pub fn unknown<'a>(path: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> FieldError {
    let cure = nearest(name, known)
        .map_or("remove it, or check its indentation".into(), |near| format!("did you mean {near}?"));
    FieldError::new(path, format!("is not a field; {cure}"))
}

fn mismatch(value: &Value, schema: &JSONSchemaProps) -> Option<String> {
    let (fits, wanted) = match schema.type_.as_deref()? {
        "object" => (value.is_object(), "a map"),
        "array" => (value.is_array(), "a list"),
        "string" => (value.is_string(), "text; put it in quotes"),
        "boolean" => (value.is_boolean(), "true or false, with no quotes"),
        "integer" => (value.is_i64(), "a whole number, with no quotes"),
        _ => (value.is_number(), "a number"),
    };
    let choices: Vec<&str> = schema.enum_.iter().flatten().filter_map(|choice| choice.0.as_str()).collect();
    let (size, least, most, unit) = match value {
        _ if !fits => return Some(format!("must be {wanted}")),
        Value::String(text) if !choices.is_empty() && !choices.contains(&text.as_str()) => {
            return Some(format!("must be one of {}", choices.join(", ")));
        }
        Value::String(text) => (text.chars().count() as i64, schema.min_length, schema.max_length, " characters"),
        Value::Array(items) => (items.len() as i64, schema.min_items, schema.max_items, " items"),
        _ => (value.as_i64()?, schema.minimum.map(|it| it as i64), schema.maximum.map(|it| it as i64), ""),
    };
    let verb = if unit.is_empty() { "be" } else { "have" };
    let too_small = least.filter(|least| size < *least).map(|least| format!("must {verb} at least {least}{unit}"));
    too_small.or(most.filter(|most| size > *most).map(|most| format!("must {verb} at most {most}{unit}")))
}
