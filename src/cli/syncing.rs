//! Recognizes the tools that keep objects as a repository has them, and so undo other edits.

use kube::ResourceExt;

/// The prefix of the labels, annotations or field managers by which each tool marks an object that it keeps in sync.
const SYNCING_TOOLS: [(&str, &str); 6] = [
    ("argocd", "Argo CD"),
    ("kustomize.toolkit.fluxcd.io/", "Flux"),
    ("helm.toolkit.fluxcd.io/", "Flux"),
    ("kustomize-controller", "Flux"),
    ("meta.helm.sh/", "Helm"),
    ("config.k8s.io/owning-inventory", "Config Sync"),
];

pub fn tool(object: &impl ResourceExt) -> Option<&'static str> {
    let managers = object.managed_fields().iter().filter_map(|entry| entry.manager.as_ref());
    let marks: Vec<_> = object.labels().keys().chain(object.annotations().keys()).chain(managers).collect();
    SYNCING_TOOLS
        .into_iter()
        .find(|(prefix, _)| marks.iter().any(|mark| mark.starts_with(prefix)))
        .map(|(_, tool)| tool)
}
