//! Pins each of a pool's images to one digest, and notices when a tag has moved.
//!
//! Paddock asks no registry, because only a kubelet has the credentials and the mirrors for that. A trial pod names the
//! tags, and once its runner listens, the digests in its status go into the template of all later pods.

use chrono::{SubsecRound, TimeDelta};
use k8s_openapi::api::core::v1::Container;
use paddock_api::{ConditionType, ImageCheck, Reason, ResolvedImage, Time};
use paddock_protocol::Slot;

use crate::{
    pod::{ContainerImage, RunnerPod},
    pool::snapshot::Snapshot,
    render::{Template, agent},
};

/// The tags are looked up this often while a newer image may be the cure for the pool's problem.
const INTERVAL_WHILE_FAILING: TimeDelta = TimeDelta::minutes(5);

/// The forms of the spec's template.
pub struct Templates {
    /// The template for the pool's pods. It names tags until a pod has resolved them.
    pub asked: Template,
    /// The template for a trial pod, which names the tags.
    pub trial: Template,
    /// What the tags have resolved to. This is known only once the template has produced a listening runner.
    pub images: Option<(ImageCheck, Vec<ResolvedImage>)>,
    /// When a trial pod is to look up the tags again, if any is pinned.
    pub check_at: Option<Time>,
}

impl Templates {
    /// Returns `None` if the spec is not valid.
    pub fn of(snapshot: &Snapshot, now: Time) -> Option<Self> {
        let (tagged, stored) = (snapshot.template.as_ref().ok()?, snapshot.stored());
        let known = stored.image_check.clone().filter(|check| check.revision == tagged.revision);
        let known = known.map(|check| (check, stored.images.clone()));
        let pinned_at = |images: &Option<(ImageCheck, Vec<ResolvedImage>)>| {
            images.as_ref().filter(|(_, all)| all.iter().any(|image| image.pinned)).map(|(check, _)| check.at)
        };
        // Each lookup has its own revision, so that the pod of an earlier one is not taken for its answer.
        let trial_after = |pinned_at: Option<Time>| match (tagged.pulling(&stored.images), pinned_at) {
            (template, Some(at)) => template.distinguished_by(&at.to_string()),
            (template, None) => template,
        };

        let expected = trial_after(pinned_at(&known)).revision;
        let shows_images =
            |pod: &RunnerPod| pod.revision == expected && pod.proves_template() && !pod.start.awaits_images;
        let witness = snapshot.known_pods().filter(|pod| shows_images(pod)).max_by_key(|pod| pod.created_at);
        let images = match witness.map(|pod| resolve(tagged, pod)) {
            // With nothing pinned every new pod is a witness, and the status must not change with each.
            Some(shown) if pinned_at(&known).is_none() && known.as_ref().is_some_and(|(_, all)| *all == shown) => known,
            Some(shown) => Some((ImageCheck { revision: tagged.revision.clone(), at: now.trunc_subsecs(0) }, shown)),
            None => known,
        };
        Some(Self {
            asked: images.as_ref().map_or_else(|| tagged.clone(), |(_, all)| tagged.pinned(all)),
            trial: trial_after(pinned_at(&images)),
            check_at: pinned_at(&images).and_then(|at| at.checked_add_signed(interval(snapshot))),
            images,
        })
    }
}

fn interval(snapshot: &Snapshot) -> TimeDelta {
    let usual = TimeDelta::from_std(snapshot.pool.spec.recreate_deadline()).unwrap_or(TimeDelta::MAX);
    match snapshot.stored().finding(ConditionType::RunnersHealthy, false).map(|problem| problem.reason) {
        Some(Reason::RunnerOutdated | Reason::ImagePullFailed) => usual.min(INTERVAL_WHILE_FAILING),
        _ => usual,
    }
}

/// The agent's own image is left out, because it must follow the controller's. So is the image that a job chooses.
fn resolve(template: &Template, pod: &RunnerPod) -> Vec<ResolvedImage> {
    let mut all: Vec<ResolvedImage> = Vec::new();
    let is_the_pools =
        |container: &&Container| ![agent::VOLUME, Slot::JOB_CONTAINER].contains(&container.name.as_str());
    for container in template.containers().iter().filter(is_the_pools) {
        let shown = pod.start.images.iter().find(|it| it.container == container.name);
        let resolved = shown.and_then(|it| resolve_one(container, it));
        all.extend(resolved.filter(|new| all.iter().all(|known| known.image != new.image)));
    }
    all
}

fn resolve_one(container: &Container, shown: &ContainerImage) -> Option<ResolvedImage> {
    let image = container.image.clone()?;
    let pinned = shown.can_be_pulled && container.image_pull_policy.as_deref() != Some("Never") && !image.contains('@');
    Some(ResolvedImage { container: container.name.clone(), image, digest: shown.digest.clone(), pinned })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tag_that_a_registry_resolved_is_pinned() {
        for (image, id, expected) in [
            ("docker:dind", "docker.io/library/docker@sha256:1", true),
            ("localhost:5000/runner", "localhost:5000/runner@sha256:1", true),
            ("docker.io/acme/runner", "docker.io/acme/runner@sha256:1", true),
            ("ghcr.io/actions/runner:2", "other.example/actions/runner@sha256:1", false),
            ("runner:2", "docker.io/library/import-2026-01-01@sha256:1", false),
            ("runner:2", "sha256:1", false),
            ("runner:2@sha256:1", "docker.io/library/runner@sha256:1", false),
        ] {
            let container = Container { image: Some(image.into()), ..Container::default() };
            let resolved = resolve_one(&container, &ContainerImage::new("runner", image, id)).unwrap();
            assert_eq!((resolved.pinned, &*resolved.digest), (expected, "sha256:1"), "{image} {id}");
        }
    }
}
