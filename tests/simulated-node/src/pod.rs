//! One pod, from its binding until it is gone.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use futures::{FutureExt, future::OptionFuture};
use k8s_openapi::{
    api::{
        authentication::v1::{BoundObjectReference, TokenRequest, TokenRequestSpec},
        core::v1::{self, Pod, ServiceAccount},
    },
    jiff::Timestamp,
};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use paddock_runtime::write;
use tokio::{sync::watch, time::sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::warn;

use crate::{
    Node, agent, controller,
    network::Address,
    status::{self, Life},
    store,
};

/// A job that waits for a file goes on once its pod has this annotation, with the file's path.
const TOUCHED: &str = "testbed.invalid/touched";
const KILLED: i32 = 137;

/// What others have said of a pod since it was made.
#[derive(Clone)]
pub struct Wanted {
    deadline: Option<Timestamp>,
    gates_are_open: bool,
    pub touched: Option<String>,
}

impl Wanted {
    pub fn of(pod: &Pod) -> Self {
        let conditions = || pod.status.iter().flat_map(|status| &status.conditions).flatten();
        let mut gates = pod.spec.iter().flat_map(|spec| &spec.readiness_gates).flatten();
        Self {
            deadline: pod.metadata.deletion_timestamp.as_ref().map(|at| at.0),
            gates_are_open: gates
                .all(|gate| conditions().any(|it| it.type_ == gate.condition_type && it.status == "True")),
            touched: pod.annotations().get(TOUCHED).cloned(),
        }
    }
}

/// All that a pod's first container has to run with.
pub struct Sandbox {
    pub node: Arc<Node>,
    pub pod: Pod,
    pub container: v1::Container,
    pub address: Address,
    pub wanted: watch::Receiver<Wanted>,
    pub terminating: CancellationToken,
    pub life: watch::Sender<Life>,
}

impl Sandbox {
    pub fn variables(&self) -> impl Iterator<Item = (&str, String)> {
        self.container.env.iter().flatten().filter_map(|variable| {
            let field = || match variable.value_from.as_ref()?.field_ref.as_ref()?.field_path.as_str() {
                "metadata.name" => Some(self.pod.name_any()),
                "metadata.namespace" => self.pod.namespace(),
                "metadata.uid" => self.pod.uid(),
                _ => None,
            };
            Some((variable.name.as_str(), variable.value.clone().or_else(field)?))
        })
    }

    /// A token of the pod's service account, bound to the pod.
    pub async fn token(&self, audience: Option<&str>) -> anyhow::Result<String> {
        let (name, uid) = (Some(self.pod.name_any()), self.pod.uid());
        let spec = TokenRequestSpec {
            audiences: audience.map(String::from).into_iter().collect(),
            bound_object_ref: Some(BoundObjectReference {
                api_version: Some("v1".into()),
                kind: Some("Pod".into()),
                name,
                uid,
            }),
            // It is never renewed.
            expiration_seconds: Some(30 * 24 * 3600),
        };
        let account = self.pod.spec.as_ref().and_then(|spec| spec.service_account_name.as_deref()).unwrap_or("default");
        let accounts =
            Api::<ServiceAccount>::namespaced(self.node.client.clone(), &self.pod.namespace().unwrap_or_default());
        let request = TokenRequest { spec, ..TokenRequest::default() };
        let granted = accounts.create_token_request(account, &PostParams::default(), &request).await?;
        Ok(granted.status.context("no token was granted")?.token)
    }

    fn api(&self) -> Api<Pod> {
        Api::namespaced(self.node.client.clone(), &self.pod.namespace().unwrap_or_default())
    }

    async fn publish(&self, life: Life, gates_are_open: bool) {
        let patch = Patch::Strategic(status::patch(&self.pod, self.address.in_cluster(), life, gates_are_open));
        let (pods, name, params) = (self.api(), self.pod.name_any(), PatchParams::default());
        persist(|| pods.patch_status(&name, &params, &patch)).await;
    }
}

pub async fn run(mut pod: Pod, wanted: watch::Receiver<Wanted>, node: Arc<Node>) {
    (pod.metadata.managed_fields, pod.status) = (None, None);
    let container = pod.spec.as_ref().and_then(|spec| spec.containers.first()).cloned().unwrap_or_default();
    let Ok(address) = node.network.lease().inspect_err(|error| warn!("{error}")) else { return };
    let (terminating, life) = (CancellationToken::new(), watch::Sender::new(Life::Creating));
    let _when_killed = terminating.clone().drop_guard();
    let sandbox = Arc::new(Sandbox { node, pod, container, address, wanted, terminating, life });

    let code = supervise(&sandbox).await;
    sandbox.publish(Life::Exited(code), false).await;
    let (name, at_once) =
        (sandbox.pod.name_any(), write::only(&sandbox.pod.uid().unwrap_or_default(), None).grace_period(0));
    let pods = sandbox.api();
    persist(|| pods.delete(&name, &at_once)).await;
}

/// Keeps the status true until the pod has been told to go and its container has ended.
async fn supervise(sandbox: &Arc<Sandbox>) -> i32 {
    let mut container = AbortOnDropHandle::new(tokio::spawn(keep_running(sandbox.clone())));
    let (mut wanted, mut life, mut published) =
        (sandbox.wanted.clone(), sandbox.life.subscribe(), (Life::Creating, false));
    loop {
        let Wanted { deadline, gates_are_open, .. } = *wanted.borrow_and_update();
        deadline.inspect(|_| sandbox.terminating.cancel());
        let now = *life.borrow_and_update();
        if now != Life::Creating && published != (now, gates_are_open) {
            published = (now, gates_are_open);
            sandbox.publish(now, gates_are_open).await;
        }
        let grace = deadline.map(|at| sleep(Timestamp::now().duration_until(at).try_into().unwrap_or_default()));
        tokio::select! {
            _ = &mut container => return 0,
            Some(()) = OptionFuture::from(grace) => return KILLED,
            Ok(()) = wanted.changed() => {}
            Ok(()) = life.changed() => {}
        }
    }
}

async fn keep_running(sandbox: Arc<Sandbox>) {
    let image = sandbox.container.image.clone().unwrap_or_default();
    let has_agent = sandbox.container.command.iter().flatten().any(|word| word.ends_with("/paddock-agent"));
    while !sandbox.terminating.is_cancelled() {
        let container = match image.split(':').next() {
            Some("testbed.invalid/paddock") if sandbox.container.name == "store" => store::run(&sandbox).boxed(),
            Some("testbed.invalid/paddock") => controller::run(&sandbox).boxed(),
            Some("testbed.invalid/runner") if has_agent => agent::live(&sandbox).boxed(),
            _ => {
                sandbox.life.send_replace(Life::NoSuchImage);
                return sandbox.terminating.cancelled().await;
            }
        };
        if let Err(error) = container.await {
            warn!(pod = sandbox.pod.name_any(), "the container failed: {error:#}");
        }
        sandbox.terminating.run_until_cancelled(sleep(Duration::from_secs(1))).await;
    }
}

async fn persist<T, F: Future<Output = kube::Result<T>>>(write: impl Fn() -> F) {
    while write().await.is_err_and(|error| !write::is_conflict(&error)) {
        sleep(Duration::from_secs(1)).await;
    }
}
