//! Finds the Helm releases that make runners, and works out each one's values as the tool that installs it would.

mod argo;
mod bare;
mod described;
mod flux;
pub(super) mod values;

use self::described::Described;
pub use self::described::{Chart, Release};
use super::{
    fields::text,
    sources::{self, Sources},
};

/// `release` is the name for bare values.
pub fn find<'a>(sources: &Sources<'a>, release: Option<&str>) -> Vec<Release<'a>> {
    let mut described = Vec::new();
    for document in sources.all() {
        match text(&document.content["kind"]) {
            "HelmRelease" => described.push(flux::describe(document, sources)),
            "Application" | "ApplicationSet" => described.extend(argo::describe(document, sources)),
            _ if sources::is_kustomization(document) => described.extend(bare::of_kustomization(document, sources)),
            _ => {}
        }
    }
    // This comes last, because the others may have used some of the files.
    described.extend(bare::describe(sources, release));
    let releases: Vec<_> = described.into_iter().flat_map(Described::releases).collect();
    releases.iter().for_each(|release| sources.mark_used(release.document));
    releases
}
