//! A regular expression that must match a whole name, in any letter case.

use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Option<String>")]
pub struct Rule {
    pub pattern: String,
    whole: Regex,
}

impl Rule {
    pub fn allows(&self, name: &str) -> bool {
        self.whole.is_match(name.as_bytes())
    }
}

impl TryFrom<Option<String>> for Rule {
    type Error = String;

    fn try_from(text: Option<String>) -> Result<Self, String> {
        let pattern = text.as_deref().unwrap_or_default().trim();
        if pattern.is_empty() {
            return Err("a rule is empty; write a pattern, or remove the key".into());
        }
        // With Unicode, `\w` has some 140,000 characters, and takes milliseconds and megabytes to compile.
        let is_unicode = !pattern.is_ascii() || pattern.to_lowercase().contains(r"\p");
        let compile = |pattern: &str| {
            RegexBuilder::new(pattern).unicode(is_unicode).case_insensitive(true).size_limit(1 << 20).build()
        };
        // The pattern is first compiled alone, because otherwise `a)|(b` would escape the anchors.
        let whole = compile(pattern).and_then(|_| compile(&format!("^(?:{pattern})$")));
        // The lines before the error's last only draw the pattern.
        let cause = |error: regex::Error| error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
        let whole = whole.map_err(|error| format!("{pattern:?} is not a regular expression ({})", cause(error)))?;
        Ok(Self { pattern: pattern.into(), whole })
    }
}

/// One level of rules: the policy's own, or those of an entry in `namespaces`. A pool must pass both.
pub struct Rules<'a> {
    pub namespaces: Option<&'a Rule>,
    pub organization: Option<&'a Rule>,
    pub repository: Option<&'a Rule>,
    pub enterprise: Option<&'a Rule>,
    pub queue: Option<&'a Rule>,
    pub label: Option<&'a Rule>,
    pub runner_group: Option<&'a Rule>,
    pub slack_channel: Option<&'a Rule>,
    pub container_image: Option<&'a Rule>,
}
