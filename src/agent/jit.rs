//! Writes a just-in-time runner's files. If the configuration were passed to the listener instead, it would
//! be visible in `/proc` for as long as the listener runs.

use std::{collections::BTreeMap, fs::File, io::Write, os::unix::fs::OpenOptionsExt, path::Path};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use paddock_protocol::text::decoded;
use serde_json::{Map, Value};

/// Writes the files into `directory`. `work` replaces the work folder that GitHub has set.
pub fn unpack(encoded: &str, directory: &Path, work: Option<&Path>) -> anyhow::Result<()> {
    let mut files = decode(encoded).context("GitHub's just-in-time configuration cannot be read")?;
    if let (Some(work), Some(file)) = (work, files.get_mut(".runner")) {
        let mut settings: Map<String, Value> = serde_json::from_str(&decoded(file))?;
        settings.retain(|key, _| !key.eq_ignore_ascii_case("WorkFolder"));
        settings.insert("WorkFolder".into(), work.to_string_lossy().into());
        *file = serde_json::to_vec(&settings)?;
    }
    for (name, content) in files {
        let path = directory.join(name);
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(&content))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Decodes the configuration: base64 of a JSON object that maps file names to base64 contents.
pub fn decode(encoded: &str) -> Option<BTreeMap<String, Vec<u8>>> {
    let files: BTreeMap<String, String> = serde_json::from_slice(&BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let file = |(name, content): (String, String)| {
        let is_plain = Path::new(&name).file_name().is_some_and(|last| last == name.as_str());
        is_plain.then_some((name, BASE64_STANDARD.decode(content).ok()?))
    };
    files.into_iter().map(file).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_map, prelude::*};

    use super::*;

    proptest! {
        #[test]
        fn files_come_out_as_they_went_in_and_never_outside_the_directory(files in btree_map("[a./]{1,4}", any::<Vec<u8>>(), 0..3)) {
            let inner: BTreeMap<_, _> = files.iter().map(|(name, bytes)| (name, BASE64_STANDARD.encode(bytes))).collect();
            let escapes = files.keys().any(|name| name.contains('/') || name == "." || name == "..");
            let decoded = decode(&BASE64_STANDARD.encode(serde_json::to_vec(&inner).unwrap()));
            prop_assert_eq!(decoded, Some(files).filter(|_| !escapes));
        }
    }
}
