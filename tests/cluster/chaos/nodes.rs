//! The soak's access to the nodes, of which one at a time may be away.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use fastrand::Rng;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::ListParams};
use testbed::control::NodeAction;
use tokio::{
    sync::{Mutex, MutexGuard},
    time::sleep,
};

use crate::support::{controllers::HostPod, *};

pub struct Nodes<'a> {
    s: &'a Scenario,
    names: Vec<String>,
    away: RefCell<Option<String>>,
    in_use: Mutex<()>,
}

impl<'a> Nodes<'a> {
    /// A DaemonSet gives each node a pod that sees its processes, and that outlasts drains and restarts.
    pub async fn start(s: &'a Scenario) -> Self {
        let labels = json!({"app": "host"});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": HostPod::spec()}});
        s.apply(
            &json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "host"}, "spec": spec})
                .to_string(),
        )
        .await;
        let names = s.kubectl("get nodes -o jsonpath={..metadata.name}").await;
        Self {
            s,
            names: words(&names).into_iter().map(Into::into).collect(),
            away: RefCell::default(),
            in_use: Mutex::default(),
        }
    }

    pub fn are_several(&self) -> bool {
        self.names.len() > 1
    }

    /// No node goes away until the guard is dropped.
    pub async fn keep(&self) -> MutexGuard<'_, ()> {
        self.in_use.lock().await
    }

    /// The ready pods that have this label and are not on the node that is away, each with its node.
    async fn ready_pods(&self, namespace: &str, label: &str) -> Vec<(String, String)> {
        let columns =
            ":.metadata.name,:.spec.nodeName,:.status.containerStatuses[0].ready,:.metadata.deletionTimestamp";
        let command = format!("get pods -l {label} --no-headers -o custom-columns={columns}");
        let table = kubectl(namespace, &words(&command), "").await.unwrap();
        let is_here = |node: &str| self.away.borrow().as_deref() != Some(node);
        let ready = table.lines().filter_map(|row| match words(row)[..] {
            [pod, node, "true", "<none>"] if is_here(node) => Some((pod.into(), node.into())),
            _ => None,
        });
        ready.collect()
    }

    /// By node, for all that are not away.
    pub async fn hosts(&self) -> BTreeMap<String, HostPod<'a>> {
        let look = async || {
            let pods = self.ready_pods(&self.s.namespace, "app=host").await;
            let are_all = pods.len() + usize::from(self.away.borrow().is_some()) == self.names.len();
            if are_all { Ok(pods) } else { Err(format!("{pods:?}")) }
        };
        let pods = eventually("each node has its pod", look).await;
        pods.into_iter().map(|(pod, node)| (node, HostPod::named(self.s, &pod))).collect()
    }

    /// The controller's replicas that serve, each with its node.
    pub async fn replicas(&self) -> Vec<(String, String)> {
        let look = async || Some(self.ready_pods("paddock-system", controllers::SELECTOR).await);
        eventually("a replica serves", async || look().await.filter(|all| !all.is_empty()).ok_or(String::new())).await
    }

    /// The drain may not end in time, as when the other replica of the controller is on the node that is away.
    /// Returns the pods that had no job when it began. One of those may get a job just as it is evicted.
    pub async fn drain(&self, dice: &mut Rng) -> Vec<String> {
        let node = dice.choice(self.ready_pods(&self.s.namespace, "app=host").await).unwrap().1;
        let unprotected = self.pods_on(&node).await.iter().filter(|pod| has_no_job(pod)).map(Pod::name_any).collect();
        let drain = format!("drain {node} --delete-emptydir-data --ignore-daemonsets --force --timeout=40s");
        let _ = self.s.try_kubectl(&words(&drain), "").await;
        self.s.kubectl(&format!("uncordon {node}")).await;
        unprotected
    }

    async fn pods_on(&self, node: &str) -> Vec<Pod> {
        let on_it = ListParams::default().fields(&format!("spec.nodeName={node}"));
        Api::namespaced(self.s.client.clone(), &self.s.namespace).list(&on_it).await.unwrap().items
    }

    pub async fn cut_off(&self, dice: &mut Rng) {
        self.take_away(NodeAction::Disconnect, NodeAction::Reconnect, dice).await;
    }

    /// Returns the pods that have died with the node.
    pub async fn kill(&self, dice: &mut Rng) -> Vec<Pod> {
        self.take_away(NodeAction::Stop, NodeAction::Start, dice).await
    }

    /// The node comes back at any time from just after Kubernetes has noticed until after Paddock has given its jobs up.
    async fn take_away(&self, going: NodeAction, coming: NodeAction, dice: &mut Rng) -> Vec<Pod> {
        let (s, node) = (self.s, dice.choice(&self.names).unwrap());
        let pods = {
            let _alone = self.keep().await;
            self.away.replace(Some(node.clone()));
            s.act_on_node(going, node).await;
            self.pods_on(node).await
        };
        s.kubectl(&format!("wait node/{node} --for=condition=Ready=Unknown --timeout=100s")).await;
        sleep(Duration::from_secs(dice.u64(..45))).await;
        s.act_on_node(coming, node).await;
        s.kubectl(&format!("wait node/{node} --for=condition=Ready --timeout=100s")).await;
        // Until then the statuses of the node's pods are those from before.
        let answers = async || {
            s.try_kubectl(&words(&format!("get pods -l app=host --field-selector spec.nodeName={node} -o name")), "")
                .await
        };
        let host = eventually("the node's pod is listed", answers).await;
        eventually("the node's pod runs", async || s.try_kubectl(&["exec", host.trim(), "--", "true"], "").await).await;
        self.away.replace(None);
        pods
    }
}

/// Whether it is a runner's pod, of which the controller knows no job.
pub fn has_no_job(pod: &Pod) -> bool {
    pod.labels().get("paddock.dev/state").is_some_and(|state| state == "starting" || state == "idle")
}
