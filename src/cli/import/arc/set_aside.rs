//! Points an AutoscalingRunnerSet at a spare scale set, and back.
//!
//! ARC keeps its set's id in an annotation, and deletes that set with the resource. If the annotation is missing, ARC
//! finds or makes a set by name. So one write that removes the id and changes the name makes ARC close its session and
//! retire its idle runners, and leaves it no way to delete the set.

use serde_json::{Value, json};

/// This annotation has the fields that were changed, as JSON.
const FORMER: &str = "paddock.dev/before-migration";
const ID: &str = "runner-scale-set-id";
/// The spare set must have no other label, or it would draw jobs.
const FIELDS: [&str; 3] = ["runnerScaleSetName", "runnerScaleSetLabels", "minRunners"];

fn former(resource: &Value) -> Option<Value> {
    serde_json::from_str(resource["metadata"]["annotations"][FORMER].as_str()?).ok()
}

pub fn is_set_aside(resource: &Value) -> bool {
    former(resource).is_some()
}

/// The id of the scale set that ARC uses now.
pub fn scale_set_id(resource: &Value) -> Option<u32> {
    resource["metadata"]["annotations"][ID].as_str()?.parse().ok()
}

/// The spec as it was before it was set aside.
pub fn own_spec(resource: &Value) -> Value {
    let mut spec = resource["spec"].clone();
    if let Some((fields, former)) = spec.as_object_mut().zip(former(resource)) {
        fields.extend(FIELDS.map(|field| (field.to_owned(), former[field].clone())));
    }
    spec
}

/// What workflows have in `runs-on`.
pub fn scale_set_name(resource: &Value) -> String {
    let own = own_spec(resource)["runnerScaleSetName"].as_str().filter(|name| !name.is_empty()).map(String::from);
    own.unwrap_or_else(|| resource["metadata"]["name"].as_str().unwrap_or_default().into())
}

pub fn spare_name(resource: &Value) -> String {
    format!("{}-arc", scale_set_name(resource))
}

fn own_fields(resource: &Value) -> Value {
    let spec = own_spec(resource);
    FIELDS.iter().map(|field| (*field, spec[field].clone())).collect()
}

/// A merge patch that sets the resource aside.
pub fn patch(resource: &Value) -> Value {
    json!({
        "metadata": {"annotations": {ID: null, FORMER: own_fields(resource).to_string()}},
        "spec": {"runnerScaleSetName": spare_name(resource), "runnerScaleSetLabels": null, "minRunners": 0},
    })
}

/// A merge patch that undoes [`patch`].
pub fn undoing_patch(resource: &Value) -> Value {
    json!({"metadata": {"annotations": {ID: null, FORMER: null}}, "spec": own_fields(resource)})
}
