//! Many pools or many pods, on the simulated node, and what can be done to them.

use std::{
    collections::BTreeSet,
    ops::Range,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
};
use testbed::control::Census;

use crate::support::*;

const POOLS_IN_A_NAMESPACE: usize = 10;
const PADDOCK: &str = "paddock.dev/v1alpha1";

pub struct Fleet<'a> {
    pub s: &'a Scenario,
    /// Each pool's `replicas`.
    pools: Vec<usize>,
    has_every_feature: bool,
}

fn address(pool: usize) -> (String, String) {
    (format!("team-{}", pool / POOLS_IN_A_NAMESPACE), format!("pool-{}", pool % POOLS_IN_A_NAMESPACE))
}

fn usual_spec() -> Value {
    serde_saphyr::from_str(include_str!("pool.yaml")).unwrap()
}

impl<'a> Fleet<'a> {
    pub fn new(s: &'a Scenario) -> Self {
        Self { s, pools: Vec::new(), has_every_feature: false }
    }

    /// The pools get their spec from a class that has `autoWarm` and the cache, and share a quota that has room for all.
    pub async fn with_every_feature(s: &'a Scenario) -> Self {
        let (fleet, mut class) = (Self { has_every_feature: true, ..Self::new(s) }, usual_spec());
        (class["autoWarm"], class["cache"]) = (json!({}), json!({}));
        fleet.apply(PADDOCK, "RunnerClass", "", "large", json!({"spec": class})).await;
        let quota = json!({"namespaceSelector": {}, "hard": {"pods": 30_000, "cpu": 100_000}});
        fleet.apply(PADDOCK, "RunnerQuota", "", "ci", json!({"spec": quota})).await;
        fleet
    }

    pub fn pools(&self) -> usize {
        self.pools.len()
    }

    /// Adds pools all at once, as a sync from git would, until there are so many, with so many idle pods.
    pub async fn grow(&mut self, pools: usize, pods: usize) {
        let (new, missing) = (self.pools.len()..pools, pods - self.pools.iter().sum::<usize>());
        for first in new.clone().filter(|pool| pool % POOLS_IN_A_NAMESPACE == 0) {
            let (namespace, _) = address(first);
            self.apply("v1", "Namespace", "", &namespace, json!({})).await;
            let credential = json!({"stringData": self.s.credentials.secret});
            self.apply("v1", "Secret", &namespace, "github-credentials", credential).await;
        }
        self.pools.extend((0..new.len()).map(|index| (missing + index) / new.len()));
        self.declare(new).await;
    }

    pub async fn scale_its_one_pool(&mut self, pods: usize) {
        self.pools[0] = pods;
        self.declare(0..1).await;
    }

    async fn declare(&self, pools: Range<usize>) {
        let mut spec = if self.has_every_feature { json!({"class": "large"}) } else { usual_spec() };
        spec["organization"] = "acme".into();
        for pool in pools {
            let ((namespace, name), replicas) = (address(pool), self.pools[pool]);
            (spec["replicas"], spec["maxRunnerPods"]) = (replicas.into(), (2 * replicas).into());
            self.apply(PADDOCK, "RunnerPool", &namespace, &name, json!({"spec": spec})).await;
        }
        self.rested().await;
    }

    /// Pods that are never scheduled, and Secrets, of which none is Paddock's.
    pub async fn add_strangers(&self, count: usize) {
        self.apply("v1", "Namespace", "", "strangers", json!({})).await;
        let account = async || kubectl("strangers", &words("get serviceaccount default"), "").await;
        eventually("the namespace takes pods", account).await;
        let containers = json!([{"name": "web", "image": "testbed.invalid/busybox:1"}]);
        let add = async |index: usize| {
            let pod = json!({"spec": {"schedulerName": "nobody", "containers": containers}});
            self.apply("v1", "Pod", "strangers", &format!("web-{index}"), pod).await;
            let secret = json!({"stringData": {"key": "k".repeat(2048)}});
            self.apply("v1", "Secret", "strangers", &format!("web-{index}"), secret).await;
        };
        stream::iter(0..count).for_each_concurrent(4, add).await;
    }

    async fn apply(&self, version: &str, kind: &str, namespace: &str, name: &str, mut object: Value) {
        let (group, number) = version.split_once('/').unwrap_or(("", version));
        let (resource, client) =
            (ApiResource::from_gvk(&GroupVersionKind::gvk(group, number, kind)), self.s.client.clone());
        let api: Api<DynamicObject> = if namespace.is_empty() {
            Api::all_with(client, &resource)
        } else {
            Api::namespaced_with(client, namespace, &resource)
        };
        (object["apiVersion"], object["kind"], object["metadata"]) =
            (version.into(), kind.into(), json!({"name": name}));
        let (params, patch) = (PatchParams::apply("bench"), Patch::Apply(object));
        // A control plane that is short of CPU can give up on the webhook.
        eventually("it is applied", async || api.patch(name, &params, &patch).await.map_err(|it| it.to_string())).await;
    }

    pub async fn queue(&self, pool: usize, script: &str, count: u32) {
        let (namespace, name) = address(pool % self.pools.len());
        let (labels, script) = (vec![format!("{namespace}/{name}")], script.into());
        self.s.order::<Vec<u64>>(Order::Queue { repository: "acme/app".into(), labels, script, count }).await;
    }

    /// Queues jobs of 3 s at even intervals, for each pool in turn.
    pub async fn offer(&self, jobs: usize, interval: Duration) {
        let mut clock = tokio::time::interval(interval);
        for job in 0..jobs {
            clock.tick().await;
            self.queue(job, "sleep 3", 1).await;
        }
    }

    /// Waits for as long as runners or jobs are seen to move.
    pub async fn until(&self, what: &str, test: impl Fn(Census) -> bool) {
        let mut last = None;
        while !last.is_some_and(&test) {
            let moved = async || {
                let now: Census = self.s.order(Order::Census).await;
                assert_eq!(now.lost, 0, "jobs were lost");
                let counts = |it: Census| (it.idle_runners, it.passed);
                if test(now) || Some(counts(now)) != last.map(counts) { Ok(now) } else { Err(format!("{now:?}")) }
            };
            last = Some(eventually(what, moved).await);
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// Waits until no job is left, and every pool's status shows it at full strength.
    pub async fn rested(&self) {
        let wanted: usize = self.pools.iter().sum();
        self.until("all runners are idle", |now| now.unfinished == 0 && now.idle_runners == wanted).await;
        let columns = "get runnerpools --all-namespaces --no-headers -o custom-columns=:.spec.replicas,:.status.idle,:.status.busy";
        let look = async || {
            let table = self.s.kubectl(columns).await;
            let behind = table.lines().find(|row| !matches!(words(row)[..], [wanted, idle, "0"] if wanted == idle));
            behind.map_or(Ok(()), |row| Err(row.to_owned()))
        };
        eventually("every status shows it", look).await;
    }

    /// One in each of so many pools.
    pub async fn replace_pods(&self, pools: usize) {
        for (namespace, name) in (0..pools).map(address) {
            let pods =
                kubectl(&namespace, &words(&format!("get pods -o name -l paddock.dev/pool={name}")), "").await.unwrap();
            kubectl(&namespace, &["delete", words(&pods)[0]], "").await.unwrap();
        }
        self.rested().await;
    }

    /// Stops both replicas, and returns how long new ones take until every pool has had a pass and is Ready.
    pub async fn restart(&self) -> Duration {
        let before = self.pod_uids().await;
        controllers::stop().await;
        let (began, since) = (Instant::now(), chrono::Utc::now());
        controllers::kubectl("scale deployment paddock --replicas=2").await;
        let look = async || {
            let ready = self
                .scrape()
                .await
                .lines()
                .filter(|it| it.starts_with("paddock_pool_ready") && it.ends_with(" 1"))
                .count();
            (ready == self.pools.len()).then(|| began.elapsed()).ok_or(format!("{ready} pools"))
        };
        let took = eventually("every pool is reconciled", look).await;

        controllers::steady().await;
        let pages = before.len().div_ceil(100);
        let swept = async || {
            let listed = self
                .s
                .requests()
                .await
                .iter()
                .filter(|call| call.at > since && call.path.ends_with("/runners"))
                .count();
            (listed >= pages).then_some(()).ok_or(format!("{listed} pages"))
        };
        eventually("the new leader has swept", swept).await;
        assert!(self.pod_uids().await == before, "the restart replaced pods");
        took
    }

    /// Both replicas' metrics, of which a starting one has none.
    pub async fn scrape(&self) -> String {
        let (mut text, client) = (String::new(), &self.s.client);
        let replicas = kube::api::ListParams::default().labels(controllers::SELECTOR);
        for pod in Api::<Pod>::namespaced(client.clone(), "paddock-system").list_metadata(&replicas).await.unwrap() {
            let url = format!("/api/v1/namespaces/paddock-system/pods/{}:8080/proxy/metrics", pod.name_any());
            text += &client.request_text(http::Request::get(url).body(Vec::new()).unwrap()).await.unwrap_or_default();
        }
        text
    }

    /// Of the pods that are idle and have not been told to go.
    async fn pod_uids(&self) -> BTreeSet<Option<String>> {
        let idle = ListParams::default().labels("paddock.dev/state=idle").match_any();
        let pods = Api::<Pod>::all(self.s.client.clone()).list_metadata(&idle).await.unwrap();
        pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).map(ResourceExt::uid).collect()
    }
}
