//! The CEL rules that the API server applies to a pool.

use kube::core::Rule;

use crate::{Capabilities, RegistrationKind};

pub fn immutable(field: &str) -> Rule {
    let unchanged =
        format!("has(self.{field}) ? has(oldSelf.{field}) && self.{field} == oldSelf.{field} : !has(oldSelf.{field})");
    let message = format!("{field} is immutable, because the pool's runners are registered there; create another pool");
    Rule::new(unchanged).message(message.as_str())
}

pub fn immutable_in_buildkite(field: &str) -> Rule {
    let value = |object| {
        format!("(has({object}.buildkite) && has({object}.buildkite.{field}) ? {object}.buildkite.{field} : '')")
    };
    let message =
        format!("buildkite.{field} is immutable, because the pool's jobs are reserved there; create another pool");
    Rule::new(format!("{} == {}", value("self"), value("oldSelf"))).message(message.as_str())
}

/// Allows `field` only with the kinds of registration that have a capability. The webhook checks a class's kind.
pub fn needs_registration(field: &str, has: fn(Capabilities) -> bool, reason: &str) -> Rule {
    let kinds = RegistrationKind::names_with(has);
    let message = format!("{field} needs registration: {}{reason}", kinds.join(" or "));
    let or_buildkite = if has(RegistrationKind::of_a_queue().capabilities()) { " || has(self.buildkite)" } else { "" };
    let rule = format!("!has(self.{field}) || !has(self.registration) || self.registration in {kinds:?}{or_buildkite}");
    Rule::new(rule).message(message.as_str())
}
