//! Parses manifests as people save them: YAML or JSON, one or many.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, ensure};
use paddock_api::yaml::{self, MAX_DEPTH, MAX_NODES};
use paddock_protocol::text::{decoded, one_line};
use serde_json::Value;

pub const MAX_BYTES: u64 = 8 << 20;

#[derive(Clone, Default)]
pub struct Document {
    /// Where the document is from, for messages.
    pub file: String,
    pub path: Option<PathBuf>,
    /// Whether the user named its file, and not a folder that has it.
    pub is_named: bool,
    pub content: Value,
    pub place: Option<Place>,
}

/// Where a document is in the text of its file.
#[derive(Clone)]
pub struct Place {
    pub text: Arc<str>,
    /// The number of documents before it, not counting empty ones.
    pub index: usize,
    /// Its path in a list of objects, such as `items[2]`.
    pub item: String,
}

#[derive(Debug)]
pub struct SyntaxError {
    pub line: Option<usize>,
    cause: String,
}

impl std::fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for SyntaxError {}

pub fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// Reads a file, or standard input for `-`.
pub fn read(path: &Path) -> anyhow::Result<Vec<Document>> {
    let file = name_of(path);
    let documents = split(&text(path)?).with_context(|| format!("{file} cannot be read"))?;
    let path = Some(path.to_owned()).filter(|path| path != Path::new("-"));
    Ok(documents.into_iter().map(|it| Document { file: file.clone(), path: path.clone(), ..it }).collect())
}

pub fn text(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let read = match path == Path::new("-") {
        true => std::io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes),
        false => File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)),
    };
    read.with_context(|| format!("{} cannot be read", path.display()))?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "{} is larger than 8 MiB; split it", path.display());
    Ok(decoded(&bytes))
}

pub fn parse(text: &str) -> Result<Vec<Value>, SyntaxError> {
    Ok(split(text)?.into_iter().map(|document| document.content).collect())
}

fn split(text: &str) -> Result<Vec<Document>, SyntaxError> {
    // Files that were joined with `cat` can each start with a byte order mark.
    let text: Arc<str> = decoded(text.as_bytes()).replace("\n\u{feff}", "\n").into();
    let as_json = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<Vec<Value>, _>>();
    let values = as_json.or_else(|_| serde_saphyr::from_multiple_with_options(&text, yaml::options()));
    let limits = format!("the limits are {MAX_DEPTH} levels and {MAX_NODES} values");
    let values = values.map_err(|error| {
        let (cause, line) = (one_line(&error.to_string(), 300), error.location().map(|it| it.line() as usize));
        let is_limit = ["budget", "limit"].iter().any(|word| cause.contains(word));
        SyntaxError { line, cause: if is_limit { format!("{cause}; {limits}") } else { cause } }
    })?;
    if values.iter().any(|value| depth(value) > MAX_DEPTH) {
        return Err(SyntaxError { line: None, cause: format!("it is nested too deeply; {limits}") });
    }
    let values = values.into_iter().filter(|value| !value.is_null()).enumerate();
    Ok(values
        .flat_map(|(index, value)| unlisted(value, Place { text: text.clone(), index, item: String::new() }))
        .collect())
}

fn depth(value: &Value) -> usize {
    let inner =
        value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
    inner.map(|inner| depth(inner) + 1).max().unwrap_or(0)
}

fn unlisted(mut content: Value, mut place: Place) -> Vec<Document> {
    if content["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) {
        (content, place.item) = (content["items"].take(), place.item + ".items");
    }
    let at = |index| Place { item: format!("{}[{index}]", place.item), ..place.clone() };
    match content {
        Value::Array(items) => items.into_iter().enumerate().flat_map(|(index, it)| unlisted(it, at(index))).collect(),
        Value::Null => Vec::new(),
        content => vec![Document { content, place: Some(place), ..Document::default() }],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_way_of_saving_two_objects_reads_the_same() {
        let clean = "kind: A\nspec: {mode: 493}\n---\nkind: B\nspec: {mode: 493}\n";
        let wide: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for text in [
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            format!("---\n# nothing\n---\n{}---\n", clean.replace("kind: B", "\u{feff}kind: B")),
            clean.replace("493", "0755"),
            decoded(&wide),
            clean.replace("spec: {mode: 493}", &format!("spec:\n{}  mode: 493", "  # remark\n".repeat(5000))),
            clean.replace("spec: {", "spec: {mode: 1}\nspec: {"),
            clean.replace("493", "!!int 0x1ed"),
            "kind: List\nitems:\n- {kind: A, spec: &shared {mode: 493}}\n- {kind: B, spec: {<<: *shared}}".into(),
            "{\"kind\": \"A\",\n\t\"spec\": {\"mode\": 493}}\n{\"kind\": \"B\", \"spec\": {\"mode\": 493}}".into(),
        ] {
            assert_eq!(
                parse(&text).unwrap(),
                ["A", "B"].map(|kind| json!({"kind": kind, "spec": {"mode": 493}})),
                "{text}"
            );
        }
    }

    #[test]
    fn what_is_past_a_limit_is_refused_and_no_error_quotes_the_file() {
        let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
        for text in ["[".repeat(100) + &"]".repeat(100), "{a: ".repeat(100_000), format!("a0: &a0 x\n{laughs}")] {
            let error = parse(&text).unwrap_err().to_string();
            assert!(error.contains("64 levels"), "{error}");
        }
        assert!(!parse("token: ghp_secret\n  broken: [").unwrap_err().to_string().contains("ghp_"));
    }
}
