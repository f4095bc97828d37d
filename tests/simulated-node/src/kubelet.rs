//! Keeps the Node alive, and gives each pod that is bound to it a task.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use serde_json::json;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use crate::{
    Node,
    pod::{self, Wanted},
};

const NAME: &str = "node1";
const HEARTBEAT: Duration = Duration::from_secs(10);

pub async fn stay_registered(client: Client) -> anyhow::Result<()> {
    let (nodes, as_us) = (Api::<v1::Node>::all(client.clone()), PatchParams::apply("simulated-node").force());
    let labels = json!({"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", "kubernetes.io/hostname": NAME});
    let room = json!({"cpu": "1M", "memory": "1Pi", "ephemeral-storage": "1Pi", "pods": "60k"});
    let node = Patch::Apply(json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": NAME, "labels": labels},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    }));
    nodes.patch(NAME, &as_us, &node).await?;
    nodes.patch_status(NAME, &as_us, &node).await?;
    loop {
        let spec =
            json!({"holderIdentity": NAME, "leaseDurationSeconds": 40, "renewTime": MicroTime(Timestamp::now())});
        let lease = Patch::Apply(
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": NAME}, "spec": spec}),
        );
        if let Err(error) =
            Api::<Lease>::namespaced(client.clone(), "kube-node-lease").patch(NAME, &as_us, &lease).await
        {
            warn!("the heartbeat failed: {error}");
        }
        tokio::time::sleep(HEARTBEAT).await;
    }
}

pub async fn run_pods(node: Arc<Node>, client: Client) -> anyhow::Result<()> {
    let ours = watcher::Config::default().fields(&format!("spec.nodeName={NAME}"));
    let mut events = watcher(Api::<v1::Pod>::all(client), ours).default_backoff().boxed();
    let (mut pods, mut relisted) = (HashMap::new(), HashSet::new());
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(pod)) => follow(&mut pods, pod, &node),
            Ok(Event::Delete(pod)) => drop(pods.remove(&pod.uid())),
            Ok(Event::Init) => relisted.clear(),
            Ok(Event::InitApply(pod)) => {
                relisted.insert(pod.uid());
                follow(&mut pods, pod, &node);
            }
            Ok(Event::InitDone) => pods.retain(|uid, _| relisted.contains(uid)),
            Err(error) => warn!("the watch of pods failed and will resume: {error}"),
        }
    }
    anyhow::bail!("the watch of pods has ended")
}

/// By UID. A pod that is dropped from here is killed.
type Pods = HashMap<Option<String>, (watch::Sender<Wanted>, AbortOnDropHandle<()>)>;

fn follow(pods: &mut Pods, pod: v1::Pod, node: &Arc<Node>) {
    let wanted = Wanted::of(&pod);
    let (news, _) = pods.entry(pod.uid()).or_insert_with(|| {
        let (news, heard) = watch::channel(wanted.clone());
        (news, AbortOnDropHandle::new(tokio::spawn(pod::run(pod, heard, node.clone()))))
    });
    news.send_replace(wanted);
}
