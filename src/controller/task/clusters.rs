//! Connects to and watches the namespace of a task's Jobs, which is the task's own or one in another cluster.

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
};

use futures::{StreamExt, stream::BoxStream};
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        batch::v1::{CronJob, Job},
        core::v1::{Pod, Secret},
    },
};
use kube::{
    Api, Client, Config, Resource, ResourceExt,
    config::{KubeConfigOptions, Kubeconfig},
    core::PartialObjectMeta,
    runtime::{WatchStreamExt, watcher},
};
use paddock_api::{PoolKey, Reason, names::label, policy::PolicyInForce, task::RunnerTask};
use paddock_core::secret;
use paddock_protocol::text::root_cause;
use paddock_runtime::{
    Bus, Error, Live, clients,
    trimmed::Trimmed,
    watch::{self, WatchScope},
};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::state::Change;

#[derive(Clone)]
pub struct TargetCluster {
    client: Client,
    namespace: String,
    /// The cluster's name in the policy, or `None` for the controller's own cluster.
    cluster: Option<String>,
}

impl TargetCluster {
    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub fn explain(&self, error: kube::Error) -> Error {
        let Some(name) = &self.cluster else { return error.into() };
        let cause = if let kube::Error::Api(status) = &error { status.message.clone() } else { root_cause(&error) };
        unreachable(name, &cause)
    }
}

fn unreachable(cluster: &str, cause: &str) -> Error {
    let message = format!(
        "cluster {cluster} cannot be used, and Paddock keeps trying; an administrator should check its kubeconfig: {cause}"
    );
    Error::new(Reason::ClusterUnreachable, message)
}

pub struct Clusters {
    client: Client,
    /// The controller's namespace, which holds the kubeconfigs.
    namespace: String,
    policy: Live<PolicyInForce>,
    bus: Bus<Change>,
    /// The connections to other clusters, by cluster name and namespace.
    remote: Mutex<HashMap<(String, String), Remote>>,
}

struct Remote {
    cluster: TargetCluster,
    kubeconfig_version: String,
    /// The UIDs of the tasks that use this connection.
    users: HashSet<String>,
    _watch: AbortOnDropHandle<()>,
}

impl Clusters {
    pub fn new(client: Client, namespace: &str, policy: Live<PolicyInForce>, bus: Bus<Change>) -> Self {
        Self { client, namespace: namespace.into(), policy, bus, remote: Mutex::default() }
    }

    /// Returns `None` for a task in another cluster until its status has the remote namespace.
    pub async fn of(&self, task: &RunnerTask) -> Result<Option<TargetCluster>, Error> {
        let Some(name) = &task.spec.cluster else {
            return Ok(Some(TargetCluster {
                client: self.client.clone(),
                namespace: task.key().namespace,
                cluster: None,
            }));
        };
        let Some(namespace) = task.status.as_ref().and_then(|status| status.remote_namespace.clone()) else {
            return Ok(None);
        };
        // The policy's rules are not checked here, so that a task which they deny can still be stopped and cleaned up.
        let in_force = self.policy.load_full();
        let declared = in_force.policy.iter().flat_map(|policy| &policy.clusters).find(|cluster| cluster.name == *name);
        let secret_name = &declared.ok_or_else(|| unreachable(name, "the policy does not declare it"))?.secret_name;
        let secret = Api::<Secret>::namespaced(self.client.clone(), &self.namespace).get_opt(secret_name).await?;
        let secret = secret.ok_or_else(|| unreachable(name, &format!("Secret {secret_name} does not exist")))?;

        let (key, kubeconfig_version) =
            ((name.clone(), namespace.clone()), secret.resource_version().unwrap_or_default());
        if let Some(known) =
            self.remote.lock().get_mut(&key).filter(|known| known.kubeconfig_version == kubeconfig_version)
        {
            known.users.insert(task.id().into());
            return Ok(Some(known.cluster.clone()));
        }
        // The parser's error is not shown, because it could quote a token.
        let unusable = || {
            unreachable(
                name,
                &format!(
                    "Secret {secret_name} needs, under the key kubeconfig, one with its token and certificates in it"
                ),
            )
        };
        let (client, watches) = clients(&secret).await.ok_or_else(unusable)?;
        let _watch = watch_children(&WatchScope::Namespace(namespace.clone()), &watches, self.bus.clone());
        let cluster = TargetCluster { client, namespace, cluster: Some(name.clone()) };
        let mut all = self.remote.lock();
        let users = all.remove(&key).into_iter().flat_map(|old| old.users).chain([task.id().into()]).collect();
        all.insert(key, Remote { cluster: cluster.clone(), kubeconfig_version, users, _watch });
        Ok(Some(cluster))
    }

    pub fn leave(&self, task: &RunnerTask) {
        self.remote.lock().retain(|_, remote| {
            remote.users.remove(task.id());
            !remote.users.is_empty()
        });
    }
}

async fn clients(secret: &Secret) -> Option<(Client, Client)> {
    let kubeconfig = Kubeconfig::from_yaml(&secret::value(secret.data.as_ref()?, &["kubeconfig"])?).ok()?;
    // A kubeconfig could make the controller run a program, or send a file such as its own token, so those are refused.
    let mut users = kubeconfig.auth_infos.iter().filter_map(|user| user.auth_info.as_ref());
    if users.any(|user| user.exec.is_some() || user.auth_provider.is_some() || user.token_file.is_some()) {
        return None;
    }
    let names_a_proxy =
        kubeconfig.clusters.iter().any(|it| it.cluster.as_ref().is_some_and(|it| it.proxy_url.is_some()));
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.ok()?;
    config.proxy_url.take_if(|_| !names_a_proxy);
    clients::for_calls(&config).ok().zip(clients::for_watches(&config).ok())
}

pub fn watch_children(scope: &WatchScope, client: &Client, bus: Bus<Change>) -> AbortOnDropHandle<()> {
    let all = [owners::<Job>(scope, client), owners::<CronJob>(scope, client), owners::<Pod>(scope, client)];
    AbortOnDropHandle::new(tokio::spawn(futures::stream::select_all(all).for_each(move |task| {
        bus.publish(Change::TaskChild(task));
        async {}
    })))
}

/// Yields the task of each object that changes. Watch errors are dropped, because the tasks' own reads report them.
fn owners<K>(scope: &WatchScope, client: &Client) -> BoxStream<'static, PoolKey>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + Send + 'static,
{
    let changes = watcher(scope.api::<Trimmed<PartialObjectMeta<K>>>(client), watch::all().labels(label::TASK_UID));
    let owner = |object: Trimmed<PartialObjectMeta<K>>| {
        Some(PoolKey::new(object.labels().get(label::TASK_NAMESPACE)?, object.labels().get(label::TASK)?))
    };
    changes
        .default_backoff()
        .touched_objects()
        .filter_map(move |object| std::future::ready(object.ok().and_then(owner)))
        .boxed()
}
