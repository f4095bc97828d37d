//! A rendered pod template, identified by its hash.

use std::sync::Arc;

use k8s_openapi::{
    api::core::v1::{Container, PodTemplateSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use paddock_api::{RegistrationKind, ResolvedImage, Revision, names::annotation};
use paddock_protocol::text::fingerprint;

#[derive(Clone, Debug)]
pub struct Template {
    pub revision: Revision,
    /// `None` if the template does not say, which leaves it to the pool's spec.
    pub registration: Option<RegistrationKind>,
    json: Arc<str>,
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        self.revision == other.revision
    }
}

impl Template {
    pub fn from_json(json: &str) -> Self {
        #[derive(serde::Deserialize)]
        struct Head {
            metadata: ObjectMeta,
        }
        let annotations = serde_json::from_str(json).ok().and_then(|head: Head| head.metadata.annotations);
        let registration = annotations.and_then(|all| RegistrationKind::named(all.get(annotation::REGISTRATION)?));
        Self { revision: Revision(fingerprint(&[json], 10)), registration, json: json.into() }
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    /// The template's containers, beginning with the runner's.
    pub fn containers(&self) -> Vec<Container> {
        let pod = self.pod().spec.unwrap_or_default();
        pod.containers.into_iter().chain(pod.init_containers.into_iter().flatten()).collect()
    }

    /// The template with each image's digest after its tag, so that all pods run the same image.
    pub fn pinned(&self, images: &[ResolvedImage]) -> Self {
        self.with_each_pinned(images, |container, resolved| {
            container.image = Some(format!("{}@{}", resolved.image, resolved.digest));
            // The default for the tag `latest` would make every pod's start depend on the registry.
            container.image_pull_policy.get_or_insert_with(|| "IfNotPresent".into());
        })
    }

    /// The template for a trial pod, whose kubelet asks the registry what each tag is now. It has the same revision.
    pub fn pulling(&self, images: &[ResolvedImage]) -> Self {
        let pulling = self.with_each_pinned(images, |container, _| container.image_pull_policy = Some("Always".into()));
        Self { revision: self.revision.clone(), ..pulling }
    }

    /// The same template under another revision, so that its pods can be told from others.
    pub fn distinguished_by(self, mark: &str) -> Self {
        Self { revision: Revision(fingerprint(&[&self.revision.0, mark], 10)), ..self }
    }

    fn with_each_pinned(&self, images: &[ResolvedImage], change: impl Fn(&mut Container, &ResolvedImage)) -> Self {
        if images.iter().all(|image| !image.pinned) {
            return self.clone();
        }
        let mut template: PodTemplateSpec = serde_json::from_str(&self.json).unwrap_or_default();
        let pod = template.spec.get_or_insert_default();
        for container in pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten()) {
            let resolved = images.iter().find(|it| it.pinned && Some(&it.image) == container.image.as_ref());
            if let Some(resolved) = resolved.filter(|_| container.image_pull_policy.as_deref() != Some("Never")) {
                change(container, resolved);
            }
        }
        Self::from_json(&serde_json::to_string(&template).expect("a pod template is plain data"))
    }

    /// The template as pods get it, marked with its revision.
    pub fn pod(&self) -> PodTemplateSpec {
        let mut pod: PodTemplateSpec = serde_json::from_str(&self.json).unwrap_or_default();
        let annotations = pod.metadata.get_or_insert_default().annotations.get_or_insert_default();
        annotations.insert(annotation::REVISION.into(), self.revision.to_string());
        pod
    }
}
