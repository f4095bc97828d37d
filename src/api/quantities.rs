//! Checks the amounts in a pod template, such as `4Gi`. The API server refuses a wrong one without saying where it is.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::review::Review;

/// The number that a quantity stands for, in bytes or cores.
pub fn amount(text: &str) -> Option<f64> {
    static QUANTITY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+|)$")
            .expect("the pattern is valid")
    });
    let [number, unit] = QUANTITY.captures(text.trim())?.extract().1;
    if let Some(power) = unit.strip_suffix('i').and_then(|letter| " KMGTPE".find(letter)) {
        return Some(number.parse::<f64>().ok()? * 1024f64.powi(power as i32));
    }
    // An exponent is parsed exactly, whereas a product would make 100m differ from 0.1.
    match "num kMGTPE".find(unit).filter(|_| unit.len() == 1) {
        Some(position) => format!("{number}e{}", 3 * position as i32 - 9).parse().ok(),
        None => format!("{number}{unit}").parse().ok(),
    }
}

/// Checks every quantity in `part`, which is the value of `field`.
pub(super) fn check(field: &str, part: &Value, review: &mut Review) {
    match part {
        Value::Object(map) => map.iter().for_each(|(key, inner)| check(&format!("{field}.{key}"), inner, review)),
        Value::Array(list) => {
            list.iter().enumerate().for_each(|(index, inner)| check(&format!("{field}[{index}]"), inner, review))
        }
        Value::String(text) if is_quantity(field) && amount(text).is_none() => {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_unit_has_its_amount() {
        let amounts = ["100m", "2", "1.5Ki", "1k", "1e3", "2G", "1E", "4GB", "m", ""].map(amount);
        assert_eq!(amounts[..7], [0.1, 2.0, 1536.0, 1e3, 1e3, 2e9, 1e18].map(Some));
        assert_eq!(amounts[7..], [None; 3]);
    }
}
