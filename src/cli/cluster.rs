//! Reaches the cluster as kubectl would, with the user's own rights.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, Config,
    api::ListParams,
    config::{KubeConfigOptions, Kubeconfig},
};
use paddock_api::{
    RunnerPool,
    names::system,
    policy::PolicyInForce,
    review::{is_dns_label, is_object_name},
};
use paddock_protocol::text::root_cause;
use paddock_runtime::write::Namespaced;

pub const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Flags {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Where Paddock is installed
    #[arg(long, global = true, value_name = "NAMESPACE", default_value = system::NAMESPACE)]
    controller_namespace: String,
}

impl Flags {
    pub async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => {
                Config::infer().await.ok().context("no cluster is configured; set KUBECONFIG, or pass --kubeconfig")?
            }
        };
        (config.connect_timeout, config.default_retry) = (Some(Duration::from_secs(5)), false);
        Ok(config)
    }

    pub async fn connect(&self) -> anyhow::Result<Cluster> {
        let mut config = self.config().await?;
        config.read_timeout = None;
        let streams = config.clone().try_into()?;
        (config.read_timeout, config.reset_reader_on_write) = (Some(TIMEOUT), true);
        let namespace = self.namespace.clone().unwrap_or(config.default_namespace.clone());
        Ok(Cluster {
            client: config.try_into()?,
            streams,
            namespace,
            namespace_was_given: self.namespace.is_some(),
            controller_namespace: self.controller_namespace.clone(),
        })
    }
}

pub struct Cluster {
    pub client: Client,
    /// A client with no read timeout, because watches, logs and shells may be silent for any length of time.
    pub streams: Client,
    pub namespace: String,
    pub namespace_was_given: bool,
    pub controller_namespace: String,
}

impl Cluster {
    /// Works in the namespace of `NAMESPACE/NAME`, as if `-n` had named it.
    pub fn at(mut self, pool: Option<&str>) -> Self {
        if let Some((namespace, _)) = pool.and_then(|it| it.trim().split_once('/')).filter(|it| is_dns_label(it.0)) {
            (self.namespace, self.namespace_was_given) = (namespace.into(), true);
        }
        self
    }

    pub fn api<K: Namespaced>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// Reads the pool `NAME` or `NAMESPACE/NAME`, merged with its class.
    pub async fn pool(&self, text: &str) -> anyhow::Result<RunnerPool> {
        let (namespace, name) = text.trim().split_once('/').unwrap_or((&self.namespace, text.trim()));
        let is_name = is_object_name(name) && is_dns_label(namespace);
        let pool = if is_name { self.api(namespace).get_opt(name).await? } else { None };
        pool.map(RunnerPool::resolved)
            .with_context(|| format!("namespace {namespace} has no pool {name}; see paddock status -A"))
    }

    /// Reads the policy as a newly started controller would, with no earlier policy to fall back on.
    pub async fn policy(&self) -> kube::Result<PolicyInForce> {
        let map = self.api::<ConfigMap>(&self.controller_namespace).get_opt(system::POLICY_CONFIG_MAP).await?;
        let text = map.and_then(|map| map.data?.remove(system::POLICY_KEY));
        Ok(PolicyInForce::default().after(text.as_deref()))
    }

    /// Lists the objects in `namespace`, or in every namespace for `None`.
    pub async fn list<K: Namespaced>(&self, namespace: Option<&str>, params: &ListParams) -> kube::Result<Vec<K>> {
        Ok(namespace.map_or(Api::all(self.client.clone()), |name| self.api(name)).list(params).await?.items)
    }

    /// Lists objects in all namespaces, or only in the current one if `-n` was given or the wider list is forbidden.
    pub async fn search<K: Namespaced>(&self, params: &ListParams) -> kube::Result<Vec<K>> {
        if !self.namespace_was_given {
            match self.list(None, params).await {
                Err(kube::Error::Api(status)) if status.is_forbidden() => {}
                outcome => return outcome,
            }
        }
        self.list(Some(&self.namespace), params).await
    }
}

/// Merges each pool with its class.
pub fn resolved(pools: Vec<RunnerPool>) -> Vec<RunnerPool> {
    pools.into_iter().map(RunnerPool::resolved).collect()
}

/// Words an error for the user, because kube's own text repeats itself and prints a whole `Status`.
pub fn explain(error: &anyhow::Error) -> String {
    match error.downcast_ref::<kube::Error>() {
        Some(kube::Error::Api(status)) if status.message.contains("404 page not found") => {
            "this cluster does not have Paddock's resources; check --context, or install Paddock".into()
        }
        Some(kube::Error::Api(status)) => status.message.clone(),
        Some(other) => format!("the cluster does not answer ({}); check --context", root_cause(other)),
        None => format!("{error:#}"),
    }
}
