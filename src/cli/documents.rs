//! Reads manifests as people save them: YAML or JSON, one or many, from files, folders or standard input.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use paddock_protocol::text::{decoded, one_line};
use serde_json::Value;

const MAX_BYTES: u64 = 8 << 20;
const MAX_DEPTH: usize = 64;
/// This limit also counts the nodes that YAML aliases expand to.
const MAX_NODES: usize = 1_000_000;

pub struct Document {
    pub file: String,
    pub content: Value,
}

pub fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Document>> {
    let mut documents = Vec::new();
    for path in paths.iter().map(|path| files(path)).collect::<anyhow::Result<Vec<_>>>()?.concat() {
        let file = if path == Path::new("-") { "standard input".into() } else { path.display().to_string() };
        let contents = parse(&text(&path)?).with_context(|| format!("{file} cannot be read"))?;
        documents.extend(contents.into_iter().map(|content| Document { file: file.clone(), content }));
    }
    Ok(documents)
}

fn files(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let is_manifest = |path: &PathBuf| {
        path.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|it| end.eq_ignore_ascii_case(it)))
    };
    let mut files: Vec<_> = path.read_dir()?.flatten().map(|entry| entry.path()).filter(is_manifest).collect();
    files.sort();
    Ok(files)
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

pub fn parse(text: &str) -> anyhow::Result<Vec<Value>> {
    // Files that were joined with `cat` can each start with a byte order mark.
    let text = decoded(text.as_bytes()).replace("\n\u{feff}", "\n");
    let as_json = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<Vec<Value>, _>>();
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_documents: 10_000,
            enforce_alias_anchor_ratio: false,
        },
        // Kubernetes reads `defaultMode: 0755` as octal.
        legacy_octal_numbers: true,
        // A snippet could quote a secret.
        with_snippet: false,
    };
    let documents = as_json.or_else(|_| serde_saphyr::from_multiple_with_options(&text, options));
    let documents = documents.map_err(|error| {
        let cause = one_line(&error.to_string(), 300);
        let is_limit = ["budget", "limit"].iter().any(|word| cause.contains(word));
        anyhow::anyhow!(
            "{cause}{}",
            if is_limit {
                format!("; the limits are {MAX_DEPTH} levels and {MAX_NODES} values")
            } else {
                String::new()
            }
        )
    })?;
    ensure!(
        documents.iter().all(|document| depth(document) <= MAX_DEPTH),
        "it is nested more deeply than the limit of {MAX_DEPTH} levels"
    );
    Ok(documents.into_iter().flat_map(unlisted).collect())
}

fn depth(value: &Value) -> usize {
    let inner =
        value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
    inner.map(|inner| depth(inner) + 1).max().unwrap_or(0)
}

fn unlisted(mut document: Value) -> Vec<Value> {
    if document["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) {
        document = document["items"].take();
    }
    match document {
        Value::Array(items) => items.into_iter().flat_map(unlisted).collect(),
        Value::Null => Vec::new(),
        other => vec![other],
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
