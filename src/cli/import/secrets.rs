//! Keeps secrets that were written into a manifest out of the output.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)token|secret|passw(or)?d|passphrase|credential|(^|_)(pat|pass|pwd|auth)(_|$)|(api|access|private|license|_)key(_|$)").expect("it is fixed")
});
/// Matches tokens of GitHub, Buildkite, GitLab and Slack, private keys, and a password in a flag or an address.
static SECRET_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"\b(gh[pousr]_|github_pat_|bk(ct|ua|ar)_|xox[a-z]-|xapp-|glpat-)[\w.-]{6,}|hooks\.slack\.com/\S+|(?s)-----BEGIN [A-Z ]*PRIVATE KEY.*",
        r"|--[\w-]*(password|token|secret)[= ][^\s$/]\S*|[^\s/:@]*:[^\s/@$][^\s/@]*@[\w.-]+(?:[:/\s]|$)",
    )).expect("it is fixed")
});

/// Whether the variable holds only the name or path of a secret, or a boolean.
fn is_harmless(name: &str, value: &Value) -> bool {
    let is_plain = |text: &str| {
        text.starts_with('/') && text.len() < 200 && text[1..].contains(['/', '.']) || matches!(text, "true" | "false")
    };
    ["_FILE", "_PATH", "_NAME", "_DIR", "_BUCKET", "_JWKS_KEY_ID"].iter().any(|end| name.ends_with(end))
        || value.as_str().is_some_and(is_plain)
}

/// Points secret variables at Secret `holder`, redacts other secrets, and returns what the user must do about each.
pub fn withhold(value: &mut Value, holder: &str) -> Vec<String> {
    let is_secret = |text: &str| SECRET_TEXT.find_iter(text).any(|found| !found.as_str().contains("@sha256"));
    let variable = value["name"].as_str().zip(
        value.get("value").filter(|it| it.as_str() != Some("") && it.as_str().is_none_or(|it| !it.starts_with("$("))),
    );
    if let Some((name, _)) = variable.filter(|(name, text)| {
        SECRET_NAME.is_match(name) && !is_harmless(name, text) || text.as_str().is_some_and(is_secret)
    }) {
        let note = format!(
            "variable {name} seems to be a secret, and is not printed; store it under that key in Secret {holder}"
        );
        *value = json!({"name": name, "valueFrom": {"secretKeyRef": {"name": holder, "key": name}}});
        return vec![note];
    }
    match value {
        Value::String(text) if is_secret(text) => {
            *text = SECRET_TEXT.replace_all(text, "REDACTED").into();
            vec!["a secret has been replaced with REDACTED; move it into a Secret".into()]
        }
        Value::Array(items) => items.iter_mut().flat_map(|item| withhold(item, holder)).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(|field| withhold(field, holder)).collect(),
        _ => Vec::new(),
    }
}
