//! Reads a Secret's values, tolerating the variations that editors and tools introduce.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use paddock_protocol::text::decoded;

type Data = BTreeMap<String, ByteString>;

/// Returns the value without the byte order mark, outer whitespace and CRLFs that editors and shells add.
pub fn text(value: &ByteString) -> String {
    decoded(&value.0).trim().replace("\r\n", "\n")
}

/// The keys that are among `names`, in that order and in any letter case, with their values.
/// An empty value counts as none: charts write the keys that they do not use.
pub fn entries<'a>(data: &'a Data, names: &[&str]) -> impl Iterator<Item = (&'a str, String)> {
    let named = names.iter().flat_map(|name| data.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name)));
    named.map(|(key, value)| (key.as_str(), text(value))).filter(|(_, text)| !text.is_empty())
}

pub fn value(data: &Data, names: &[&str]) -> Option<String> {
    entries(data, names).next().map(|(_, text)| text)
}
