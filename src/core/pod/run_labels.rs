//! The labels that say which repository, workflow and run a pod works for.

use paddock_api::names::label;
use paddock_protocol::{Run, text::fingerprint};

const LONGEST_VALUE: usize = 63;
const HASH_LENGTH: usize = 8;

pub fn of(run: &Run) -> impl Iterator<Item = (String, String)> {
    // An owner's name has no dot, so the first dot of the value stands for the slash.
    let repository = run.repository.replacen('/', ".", 1);
    [(label::REPOSITORY, repository), (label::WORKFLOW, run.workflow.clone()), (label::RUN, run.id.to_string())]
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(key, text)| (key.into(), value(&text)))
}

/// A name that loses letters gets a hash, so that the costs of two workflows are not added up as one.
fn value(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '.' | '-'));
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let plain = joined.trim_matches(['_', '.', '-']);
    if text.is_ascii() && (1..=LONGEST_VALUE).contains(&plain.len()) {
        return plain.into();
    }
    let start = &plain[..plain.len().min(LONGEST_VALUE - HASH_LENGTH - 1)];
    format!("{start}-{}", fingerprint(&[text], HASH_LENGTH)).trim_start_matches('-').into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ordinary_names_stay_readable() {
        let run =
            Run { repository: "acme/.github".into(), workflow: "Build & test (PR)".into(), id: 7, ..Run::default() };
        assert_eq!(Vec::from_iter(of(&run).map(|(_, value)| value)), ["acme..github", "Build-test-PR", "7"]);
        assert_ne!(value("CI \u{69cb}\u{7bc9}"), value("CI \u{8a66}\u{9a13}"));
    }

    proptest! {
        /// The API server would refuse the whole report for one bad label.
        #[test]
        fn any_text_gives_a_value_that_kubernetes_accepts(text in "\\PC{0,20}|[a_. /-]{0,90}") {
            let value = value(&text);
            let (is_plain, is_inner) = (|c: char| c.is_ascii_alphanumeric(), |c| "_.-".contains(c));
            prop_assert!(value.len() <= 63 && value.chars().all(|c| is_plain(c) || is_inner(c)), "{}", value);
            prop_assert!(value.starts_with(is_plain) && value.ends_with(is_plain), "{}", value);
        }
    }
}
