//! Publishes Kubernetes Events. They are best effort: an Event that cannot be created is not retried, and is no error.

use k8s_openapi::{api::events::v1::Event, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, Client, Resource, ResourceExt, api::PostParams};
use paddock_api::{Explanation, time::to_kubernetes_micro};
use paddock_core::notice::Notice;
use tracing::{info, warn};

use crate::clock::Clock;

#[derive(Clone)]
pub struct Events {
    pub client: Client,
    /// The name of this replica.
    pub instance: String,
    pub clock: Clock,
}

impl Events {
    pub async fn publish(&self, on: &impl Resource<DynamicType = ()>, notice: &Notice) {
        self.publish_once(on, notice, &format!("{:016x}", fastrand::u64(..)), Event::default()).await;
    }

    /// Publishes at most one Event for each `id`, whichever replica asks. `extra` gives the Event's
    /// annotations and its related object. kube's own recorder would merge different jobs' Events into one.
    pub async fn publish_once(&self, on: &impl Resource<DynamicType = ()>, notice: &Notice, id: &str, extra: Event) {
        let (kind, Explanation { reason, message }) = match notice {
            Notice::Normal(what) => ("Normal", what),
            Notice::Warning(what) => ("Warning", what),
        };
        let event = Event {
            metadata: ObjectMeta { name: Some(format!("{}.{id}", on.name_any())), ..extra.metadata },
            type_: Some(kind.into()),
            reason: Some(reason.to_string()),
            note: Some(message.clone()),
            action: Some("Reconcile".into()),
            regarding: Some(on.object_ref(&())),
            event_time: Some(to_kubernetes_micro(self.clock.now())),
            reporting_controller: Some("paddock.dev/controller".into()),
            reporting_instance: Some(self.instance.clone()),
            ..extra
        };
        // Kubernetes keeps the Events of a cluster-scoped object in `default`.
        let events = Api::namespaced(self.client.clone(), &on.namespace().unwrap_or("default".into()));
        // A namespace that is being deleted accepts no Events, so each Event is also logged.
        match (events.create(&PostParams::default(), &event).await, notice) {
            (Err(kube::Error::Api(status)), _) if status.is_already_exists() => {}
            (_, Notice::Normal(_)) => info!(%reason, "{message}"),
            (_, Notice::Warning(_)) => warn!(%reason, "{message}"),
        }
    }
}
