//! What a check of a spec finds, and the checks that pools and tasks share.

use std::fmt;

use crate::Lenient;

/// The template is kept in an annotation of the Deployment, and those may total 256 KiB.
const MAX_SPEC_BYTES: usize = 128 * 1024;

/// An error in one field. The message gives the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldError {
    pub field: String,
    pub message: String,
}

impl FieldError {
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }

    pub fn join(errors: &[Self]) -> String {
        errors.iter().map(ToString::to_string).collect::<Vec<_>>().join(". ")
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// The errors in a spec, and warnings about what Paddock accepts but changes.
#[derive(Debug, Default)]
pub struct Review {
    pub errors: Vec<FieldError>,
    pub warnings: Vec<FieldError>,
}

impl Review {
    pub(super) fn refuse(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.errors.push(FieldError::new(field, message));
    }

    pub(super) fn warn(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.warnings.push(FieldError::new(field, message));
    }

    /// Returns the value of an optional field, and records an error if the field cannot be parsed.
    pub(super) fn read<'a, T>(&mut self, field: &str, value: &'a Option<Lenient<T>>) -> Option<&'a T> {
        if let Some(Lenient::Unreadable { error, .. }) = value {
            self.refuse(field, error.as_str());
        }
        value.as_ref()?.get()
    }
}

pub fn oversize(spec_json: &str) -> Option<FieldError> {
    let cure = "is larger than 128 KiB; move scripts and data into a ConfigMap or the image";
    (spec_json.len() > MAX_SPEC_BYTES).then(|| FieldError::new("spec", cure))
}

pub fn is_object_name(text: &str) -> bool {
    text.split('.').all(is_dns_label)
}

pub fn is_dns_label(text: &str) -> bool {
    let inner = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(inner) && !text.starts_with('-') && !text.ends_with('-')
}
