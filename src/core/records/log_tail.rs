//! Prepares the end of a pod's logs to be kept: it finds the Secrets that the pod has, and masks secrets.

use std::{cmp::Reverse, collections::BTreeSet, sync::LazyLock};

use k8s_openapi::api::core::v1::PodSpec;
use regex::Regex;

use crate::render::parts::containers;

pub const MOST_BYTES: usize = 16 << 10;
const MASK: &str = "***";
/// A shorter value, such as `true`, would mask ordinary words.
const SHORTEST_SECRET: usize = 6;

/// These find secrets that no Secret of the pod has. What the groups `kept` and `after` match stays.
const PATTERNS: [&str; 7] = [
    r"\b(?:gh[pousr]_|github_pat_|bk[a-z]{1,4}_|xox[a-z]-|xapp-|glpat-|npm_|pypi-)[[:word:].-]{16,}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\beyJ[[:word:]-]{8,}(?:\.[[:word:]-]+){0,2}",
    r"(?P<kept>://[^/\s:@]*:)[^/\s]+(?P<after>@)",
    r#"(?P<kept>(?i:\b(?:bearer|basic|token) +))[[:word:]+/=.~-]{16,}"#,
    r#"(?P<kept>(?i:pass(?:word|wd)|secret|token|credential|signature|\bsig|(?:api|access|private)[_-]?key)[[:word:]-]*["']? *[:=] *)(?:"[^"\n]*"|'[^'\n]*'|[^\s&]+)"#,
    // The lines of a key are masked one by one, because the log's end can begin in the middle of one.
    r"(?m)^[A-Za-z0-9+/]{60,}=*$(?:\n[A-Za-z0-9+/]+=*$)*",
];

/// The names of the Secrets that the pod's containers can read, and whether the pod can start without each.
pub fn secrets_of(pod: &PodSpec) -> BTreeSet<(&str, bool)> {
    let variables = containers(pod).flat_map(|it| it.env.iter().flatten());
    let variables = variables.filter_map(|it| it.value_from.as_ref()?.secret_key_ref.as_ref());
    let sources = containers(pod).flat_map(|it| it.env_from.iter().flatten()).filter_map(|it| it.secret_ref.as_ref());
    let volumes = || pod.volumes.iter().flatten();
    let mounted = volumes().filter_map(|it| it.secret.as_ref());
    let projected = volumes().filter_map(|it| it.projected.as_ref()?.sources.as_ref()).flatten();
    (variables.map(|it| (&it.name, it.optional)))
        .chain(sources.map(|it| (&it.name, it.optional)))
        .chain(mounted.filter_map(|it| Some((it.secret_name.as_ref()?, it.optional))))
        .chain(projected.filter_map(|it| it.secret.as_ref()).map(|it| (&it.name, it.optional)))
        .map(|(name, optional)| (name.as_str(), optional == Some(true)))
        .collect()
}

/// Whether a line is worth its room. GitHub's image prints thousands of lines of the runner's trace, with the whole
/// event that started the run. Of those, only the warnings, the errors and each step's start and result are kept.
pub fn is_kept(line: &str) -> bool {
    let trace = line.strip_prefix("[WORKER ").or(line.strip_prefix("[RUNNER ")).and_then(|rest| rest.split_once("] "));
    trace.is_none_or(|(head, text)| {
        !head.contains(" INFO ") && !head.contains(" VERB ")
            || text.starts_with("Processing step:")
            || text.starts_with("Step result:")
    })
}

/// Returns the last whole lines of `log` that fit into `limit` bytes, with no secrets and no control characters.
pub fn masked(log: &str, secrets: &[String], limit: usize) -> String {
    static COMPILED: LazyLock<[Regex; 7]> =
        LazyLock::new(|| PATTERNS.map(|pattern| Regex::new(pattern).expect("it is valid")));
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*[a-zA-Z]").expect("it is valid"));
    let mut text =
        COLOUR.replace_all(end(log, limit), "").replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
    let mut lines: Vec<&str> = secrets.iter().flat_map(|secret| secret.lines()).map(str::trim).collect();
    lines.retain(|line| line.len() >= SHORTEST_SECRET);
    // The longest comes first, because one secret can be a part of another.
    lines.sort_by_key(|line| Reverse(line.len()));
    for line in lines {
        if text.contains(line) {
            text = text.replace(line, MASK);
        }
    }
    for pattern in &*COMPILED {
        text = pattern.replace_all(&text, format!("${{kept}}{MASK}${{after}}")).into_owned();
    }
    end(&text, limit).into()
}

fn end(text: &str, limit: usize) -> &str {
    let Some(excess) = text.len().checked_sub(limit + 1) else { return text };
    text[text.ceil_char_boundary(excess)..].split_once('\n').map_or("", |(_, whole_lines)| whole_lines)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn masks_the_pods_secrets_and_what_looks_like_one() {
        let secrets = ["hunter2\n", "hunter2 and more", "first line\r\nsecond line", "true"].map(String::from);
        let key = format!("{}\n{}\nAbC=\n-----END PRIVATE KEY-----", "A1".repeat(32), "b+".repeat(32));
        for (line, expected) in [
            ("it is true that hunter2 and more, or hunter2", "it is true that ***, or ***"),
            ("\x1b[31mhun\x1b[0mter2\r\0", "***"),
            ("only the second line", "only the ***"),
            ("with ghs_16C7e42F292c6912E7710c838347Ae178B4a.", "with ***"),
            ("AKIAIOSFODNN7EXAMPLE eyJhbGciOiJIUzI1NiJ9.e30.c2ln", "*** ***"),
            ("proxy http://ci:p@ss@proxy:3128/", "proxy http://ci:***@proxy:3128/"),
            ("Authorization: Bearer 0123456789abcdef", "Authorization: Bearer ***"),
            (
                r#"{"clientSecret": "a b", "id": 1} DB_PASSWORD=é1 ?sig=abc&x=1"#,
                r#"{"clientSecret": ***, "id": 1} DB_PASSWORD=*** ?sig=***&x=1"#,
            ),
            (&key, "***\n-----END PRIVATE KEY-----"),
            (
                "the token has expired at https://example.com:8443/a",
                "the token has expired at https://example.com:8443/a",
            ),
        ] {
            assert_eq!(masked(line, &secrets, MOST_BYTES), expected);
        }
    }

    #[test]
    fn most_of_the_runners_trace_is_left_out() {
        for (line, expected) in [
            (r#"[WORKER 2026-01-20 16:15:40Z INFO Worker]   "k": "ref","#, false),
            ("[WORKER 2026-01-20 16:15:40Z INFO StepsRunner] Processing step: DisplayName='Run make'", true),
            ("[RUNNER 2026-01-20 16:15:40Z ERR  JobDispatcher] no INFO here", true),
            ("2026-01-20 16:15:40Z: Running job: build", true),
        ] {
            assert_eq!(is_kept(line), expected, "{line}");
        }
    }

    #[test]
    fn finds_each_way_of_giving_a_pod_a_secret() {
        let pod = "
initContainers: [{name: a, envFrom: [{secretRef: {name: whole}}, {configMapRef: {name: plain}}]}]
containers: [{name: b, env: [{name: A, valueFrom: {secretKeyRef: {name: key, key: a}}}]}]
volumes: [{name: a, secret: {secretName: mounted, optional: true}}, {name: b, projected: {sources: [{secret: {name: projected}}]}}]";
        assert_eq!(
            secrets_of(&serde_saphyr::from_str(pod).unwrap()),
            [("key", false), ("mounted", true), ("projected", false), ("whole", false)].into()
        );
    }

    proptest! {
        #[test]
        fn the_end_is_whole_lines_within_the_limit(lines in prop::collection::vec("[a-cé ]{0,9}\n", 0..9), limit in 0usize..60) {
            let end = masked(&lines.concat(), &[], limit);
            let longest = (0..=lines.len()).map(|from| lines[from..].concat()).find(|it| it.len() <= limit);
            prop_assert_eq!(Some(end), longest);
        }
    }
}
