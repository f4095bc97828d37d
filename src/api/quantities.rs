//! Checks the amounts in a pod template, such as `4Gi`. The API server refuses a wrong one without saying where it is.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::review::Review;

/// Checks every quantity in `part`, which is the value of `field`.
pub(super) fn check(field: &str, part: &Value, review: &mut Review) {
    static QUANTITY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$")
            .expect("the pattern is valid")
    });
    match part {
        Value::Object(map) => map.iter().for_each(|(key, inner)| check(&format!("{field}.{key}"), inner, review)),
        Value::Array(list) => {
            list.iter().enumerate().for_each(|(index, inner)| check(&format!("{field}[{index}]"), inner, review))
        }
        Value::String(text) if is_quantity(field) && !QUANTITY.is_match(text.trim()) => {
            review.refuse(
                field,
                format!("{text:?} is not a quantity; write a number with a unit such as 500m, 512Mi or 4Gi"),
            );
        }
        _ => {}
    }
}

fn is_quantity(field: &str) -> bool {
    [".resources.requests.", ".resources.limits.", ".spec.overhead."].iter().any(|map| field.contains(map))
        || [".emptyDir.sizeLimit", ".resourceFieldRef.divisor"].iter().any(|name| field.ends_with(name))
}
