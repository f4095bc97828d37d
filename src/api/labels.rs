//! The labels that workflows can ask a pool for.

use super::{RegistrationKind, RunnerPool, names::SELF_HOSTED};
use crate::{protocol::Architecture, text::distinct};

impl RunnerPool {
    pub fn scale_set_name(&self) -> String {
        self.spec.scale_set_name.clone().unwrap_or_else(|| self.key().to_string().replace('/', "-"))
    }

    /// The label that reaches this pool and no other.
    pub fn runs_on(&self) -> String {
        if self.spec.registration == RegistrationKind::ScaleSet {
            self.scale_set_name()
        } else {
            self.key().to_string()
        }
    }

    /// Without the runner's own defaults.
    pub fn runner_labels(&self) -> Vec<String> {
        std::iter::once(self.key().to_string()).chain(self.spec.labels.iter().cloned()).collect()
    }

    /// All of them, on a runner of `architecture`.
    pub fn labels_on(&self, architecture: Architecture) -> Vec<String> {
        let first = match self.spec.registration {
            RegistrationKind::ScaleSet => vec![self.scale_set_name()],
            _ if self.spec.default_labels => [SELF_HOSTED, "Linux", architecture.label()].map(String::from).into(),
            _ => Vec::new(),
        };
        distinct(first.into_iter().chain(self.runner_labels()))
    }

    /// Those of `wanted` that the pool's runners do not have. With no runner to ask, the template's
    /// node selector must tell their architecture, or else it is taken to be `usual`.
    pub fn lacks<'a>(&self, wanted: &'a [String], usual: Architecture) -> Vec<&'a str> {
        let selected =
            || self.spec.template.as_ref()?.get()?.spec.as_ref()?.node_selector.as_ref()?.get("kubernetes.io/arch");
        let has = self.labels_on(selected().map_or(usual, |name| Architecture::named(name)));
        wanted
            .iter()
            .map(String::as_str)
            .filter(|label| has.iter().all(|own| own.to_lowercase() != label.to_lowercase()))
            .collect()
    }
}
