//! Small helpers for text that is shown to people or compared by hash.

use std::{collections::HashSet, error::Error};

use aws_lc_rs::digest::{SHA256, digest};

/// Makes untrusted text safe to quote: one line, no control characters, at most `limit` bytes.
pub fn one_line(text: &str, limit: usize) -> String {
    const MORE: &str = "...";
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if line.len() > limit {
        line.truncate(line.floor_char_boundary(limit.saturating_sub(MORE.len())));
        line.push_str(MORE);
    }
    line
}

/// The text of a file or of a Secret's value: UTF-8, unless a byte order mark names another encoding.
pub fn decoded(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = one_line(word, 300).to_lowercase();
    let likeness = |candidate: &'a str| {
        let lower = candidate.to_lowercase();
        (
            strsim::normalized_damerau_levenshtein(&word, &lower).max(strsim::jaro_winkler(&word, &lower) - 0.25),
            candidate,
        )
    };
    candidates
        .into_iter()
        .map(likeness)
        .filter(|(score, _)| *score >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, it)| it)
}

/// Removes case-insensitive duplicates from `names`, and keeps their order.
pub fn distinct(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    names.into_iter().filter(|name| seen.insert(name.to_lowercase())).collect()
}

/// The first `length` hex digits (at most 64) of the SHA-256 of `parts`.
pub fn fingerprint(parts: &[&str], length: usize) -> String {
    let mut digits = hex::encode(digest(&SHA256, parts.join("\0").as_bytes()));
    digits.truncate(length);
    digits
}

/// The innermost cause of an error, which for network errors is the one that says what happened.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn one_line_flattens_and_cuts() {
        assert_eq!(one_line(" a\r\n\tb\u{1b}[31m ", 80), "a b [31m");
        assert_eq!(one_line("ééééé", 8), "éé...");
    }

    #[test]
    fn fingerprints_tell_parts_apart() {
        assert_ne!(fingerprint(&["ab", "c"], 16), fingerprint(&["a", "bc"], 16));
    }

    proptest! {
        #[test]
        fn one_line_is_bounded_and_printable(text in any::<String>(), limit in 3usize..40) {
            let line = one_line(&text, limit);
            prop_assert!(line.len() <= limit && !line.contains(char::is_control));
        }
    }
}
