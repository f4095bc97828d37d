//! Label selectors for namespaces.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use crate::review::FieldError;

/// A selector that cannot be read matches nothing.
pub fn matches(selector: &LabelSelector, labels: &BTreeMap<String, String>) -> bool {
    Selector::try_from(selector.clone()).is_ok_and(|selector| selector.matches(labels))
}

pub fn error(selector: &LabelSelector) -> Option<FieldError> {
    let cure = |error| format!("{error}; an operator is In or NotIn with values, or Exists or DoesNotExist");
    Selector::try_from(selector.clone()).err().map(|error| FieldError::new("spec.namespaceSelector", cure(error)))
}
