//! Keeps the store's Deployment, its Secret and its claim as the controller's flags describe them.

use std::sync::Arc;

use anyhow::Context;
use futures::StreamExt;
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec, Pod, Secret},
    },
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use kube::{
    Api, Client, Resource,
    api::{DeleteParams, Patch, PostParams},
    runtime::{WatchStreamExt, watcher::watch_object},
};
use paddock_api::names::system;
use paddock_core::{
    backoff::Backoff,
    render::store::{self, Bucket, Store},
};
use paddock_runtime::{
    Clock,
    certificates::Authority,
    write::{self, Namespaced},
};
use tokio::time::sleep;
use tracing::warn;

use super::options::StoreOptions;

const BACKOFF: Backoff = Backoff::seconds(1, 60);

pub struct Workload {
    pub client: Client,
    pub namespace: String,
    pub pod_name: String,
    pub options: StoreOptions,
    pub owner: Option<OwnerReference>,
    pub authority: Arc<Authority>,
    pub assigns_uids: bool,
    pub clock: Clock,
}

impl Workload {
    /// Returns a reference to the controller's Deployment, if it runs in one.
    pub async fn owner(client: &Client, namespace: &str) -> anyhow::Result<Option<OwnerReference>> {
        let live = Api::<Deployment>::namespaced(client.clone(), namespace).get_opt(system::DEPLOYMENT).await;
        let live = live.context("cannot read the controller's own Deployment; apply all of the manifests")?;
        Ok(live.and_then(|live| live.owner_ref(&())))
    }

    /// Runs for as long as this replica leads. The store's pod shows a missing claim or Secret in the Deployment's status.
    pub async fn run(&self, watches: &Client) {
        let deployments = Api::<Deployment>::namespaced(watches.clone(), &self.namespace);
        let mut changes = watch_object(deployments, system::STORE).default_backoff().boxed();
        loop {
            for failures in 1.. {
                let Err(error) = self.apply().await else { break };
                warn!("the store cannot be started: {error:#}");
                sleep(BACKOFF.delay(failures)).await;
            }
            while changes.next().await.is_some_and(|change| change.is_err()) {}
        }
    }

    async fn apply(&self) -> anyhow::Result<()> {
        let (options, deployments) = (&self.options, self.api::<Deployment>());
        if !options.is_enabled {
            return Ok(write::delete_with(&deployments, system::STORE, DeleteParams::default()).await.map(drop)?);
        }
        let own = self.api::<Pod>().get(&self.pod_name).await?.spec.unwrap_or_default();
        let container = own.containers.iter().find(|it| it.name == system::CONTAINER);
        let container = container.context("this pod has no container `controller` to take the image from")?;
        let postgres = options.store_postgres_secret.as_deref().map(|secret| (secret, options.store_replicas));
        let claim = if postgres.is_none() { Some(self.create_claim().await?) } else { None };
        let (secret, service_account) = (options.cache_secret.as_deref(), options.cache_service_account.as_deref());
        let store = Store {
            pod: &own,
            container,
            assigns_uids: self.assigns_uids,
            credentials: &self.create_credentials().await?,
            retention_days: options.store_retention_days,
            postgres,
            cache: options.cache_limits(claim.as_ref().and_then(store::requested_bytes)),
            bucket: options.cache_url.as_deref().map(|url| Bucket { url, secret, service_account }),
        };
        let mut wanted = store.deployment();
        wanted.metadata = self.owned(wanted.metadata);
        deployments.patch(system::STORE, &write::as_paddock().force(), &Patch::Apply(wanted)).await?;
        Ok(())
    }

    /// The claim has no owner, so the records outlast an uninstall. One that exists is changed only if it has never
    /// had a StorageClass, which is the one time that Kubernetes lets it be given one.
    async fn create_claim(&self) -> kube::Result<PersistentVolumeClaim> {
        let (claims, class) = (self.api::<PersistentVolumeClaim>(), self.options.store_storage_class.as_deref());
        let is_unassigned =
            |spec: &PersistentVolumeClaimSpec| spec.storage_class_name.is_none() && spec.volume_name.is_none();
        match claims.get_opt(system::STORE).await? {
            None => claims.create(&PostParams::default(), &store::claim(&self.options.store_size, class)).await,
            Some(live) if class.is_some() && live.spec.as_ref().is_some_and(is_unassigned) => {
                let patch = Patch::Merge(serde_json::json!({"spec": {"storageClassName": class}}));
                claims.patch(system::STORE, &write::as_paddock(), &patch).await
            }
            Some(live) => Ok(live),
        }
    }

    /// Returns the Secret's name. It follows the CA, so a new CA restarts the store.
    async fn create_credentials(&self) -> anyhow::Result<String> {
        let (secrets, name) = (self.api::<Secret>(), format!("{}-{}", system::STORE, self.authority.keyed_hash("")));
        if secrets.get_metadata_opt(&name).await?.is_none() {
            let credentials = self.authority.store_credentials(&self.namespace, self.clock.now())?;
            let (metadata, string_data) =
                (self.owned(store::metadata(&name)), Some(credentials.into_variables().collect()));
            let secret = Secret { metadata, string_data, immutable: Some(true), ..Secret::default() };
            secrets.create(&PostParams::default(), &secret).await?;
        }
        Ok(name)
    }

    fn owned(&self, metadata: ObjectMeta) -> ObjectMeta {
        ObjectMeta { owner_references: self.owner.clone().map(|owner| vec![owner]), ..metadata }
    }

    fn api<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }
}
