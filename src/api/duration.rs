//! Durations written as in Go: `90s`, `1h30m`.

use std::{borrow::Cow, str::FromStr, sync::LazyLock, time::Duration};

use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::Lenient;

/// Bounds the digits, so that no accepted text can overflow the arithmetic done with it.
const PATTERN: &str = r"^([0-9]{1,6}(\.[0-9]{1,6})?(ms|s|m|h)){1,4}$";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct GoDuration {
    text: String,
    length: Duration,
}

impl GoDuration {
    pub fn length(&self) -> Duration {
        self.length
    }
}

pub(super) fn duration_or(field: &Option<Lenient<GoDuration>>, default: Duration) -> Duration {
    field.as_ref().and_then(Lenient::get).map_or(default, GoDuration::length)
}

/// Formats `length` to the second, as in `1h30m`.
pub fn go_text(length: Duration) -> String {
    let seconds = length.as_secs();
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let written: Vec<_> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect();
    if written.is_empty() { "0s".into() } else { written.concat() }
}

impl TryFrom<String> for GoDuration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        static SHAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(PATTERN).expect("the pattern is valid"));
        match SHAPE.is_match(&text).then(|| kube::core::Duration::from_str(&text)) {
            Some(Ok(length)) => Ok(Self { length: length.into(), text }),
            _ => Err(format!("{text:?} is not a duration; write it like 90s, 30m or 1h30m")),
        }
    }
}

impl From<GoDuration> for String {
    fn from(duration: GoDuration) -> Self {
        duration.text
    }
}

impl JsonSchema for GoDuration {
    fn schema_name() -> Cow<'static, str> {
        "GoDuration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 60,
            "x-kubernetes-validations": [{
                "rule": format!("self.matches(r'{PATTERN}')"),
                "message": "must be a duration such as 90s, 30m or 1h30m",
            }],
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn seconds(text: &str) -> Option<f64> {
        GoDuration::try_from(text.to_owned()).ok().map(|duration| duration.length().as_secs_f64())
    }

    #[test]
    fn reads_go_durations() {
        for (text, expected) in [("90s", 90.0), ("1h30m", 5400.0), ("1.5h", 5400.0), ("500ms", 0.5)] {
            assert_eq!(seconds(text), Some(expected), "{text}");
        }
        for text in ["", "5", "1d", "-1s", "1 h", "99999999999999999999h"] {
            assert_eq!(seconds(text), None, "{text}");
        }
    }

    proptest! {
        #[test]
        fn all_that_the_schema_admits_can_be_read(text in PATTERN.trim_matches(['^', '$'])) {
            prop_assert!(seconds(&text).is_some());
        }
    }
}
