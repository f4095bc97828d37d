//! How Paddock reads YAML: as Helm and kubectl do, within limits.

use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Options};

pub const MAX_DEPTH: usize = 64;
/// This limit also counts the nodes that YAML aliases expand to.
pub const MAX_NODES: usize = 1_000_000;

pub fn options() -> Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_documents: 10_000,
            max_aliases: MAX_NODES,
            max_anchors: MAX_NODES,
            max_merge_keys: MAX_NODES,
            enforce_alias_anchor_ratio: false,
        },
        // The parser would otherwise keep the comments, and refuse a long run of them.
        emit_comments: false,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        // Kubernetes reads `defaultMode: 0755` as octal.
        legacy_octal_numbers: true,
        // A snippet could quote a secret.
        with_snippet: false,
    }
}
