//! What happens when the controller itself stops, dies or changes.

use std::{future::ready, time::Instant};

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, ResourceExt,
    api::{WatchEvent, WatchParams},
};

use crate::{
    disruption::Exposed,
    support::{controllers::HostPod, *},
};

/// Scales the pool, which needs no webhook, and waits until a leader has seen that.
async fn reconciles(s: &Scenario, pool: &Pool<'_>, replicas: u32) {
    s.kubectl(&format!("scale runnerpool build --replicas={replicas}")).await;
    pool.until("a leader reconciles", |view| *view.status("desired") == replicas).await;
}

#[test]
fn the_other_replica_takes_over() {
    scenario_alone("failover", async |s| {
        let (pool, host_pod) = (s.warm_pool("replicas: 1").await, HostPod::start(s).await);
        let (pod, calls) = (pool.view().await.one("idle"), s.requests().await.len());

        let leases = Api::<Lease>::namespaced(s.client.clone(), "paddock-system");
        let version = leases.get("paddock").await.unwrap().resource_version().unwrap();
        let changes = leases.watch(&WatchParams::default().timeout(120), &version).await.unwrap();
        let (leader, stopped) = (controllers::leader().await, Instant::now());
        controllers::kubectl(&format!("delete pod {leader} --wait=false")).await;
        let holders = changes.filter_map(async |change| match change.unwrap() {
            WatchEvent::Modified(lease) => Some(lease.spec?.holder_identity),
            _ => None,
        });
        let next = holders
            .boxed()
            .skip_while(|holder| ready(holder.as_ref().is_some_and(|name| name.starts_with(&leader))))
            .next()
            .await;
        assert_eq!(next, Some(None), "the Lease must be released, and not left to run out");
        reconciles(s, &pool, 2).await;
        measured("reconciling after a clean shutdown", stopped);
        controllers::steady().await;

        let (leader, killed) = (controllers::leader().await, Instant::now());
        host_pod.kill(&[leader]).await;
        reconciles(s, &pool, 3).await;
        measured("reconciling after the leader is killed", killed);

        assert!(pool.settled().await.names("idle").contains(&pod), "no runner is touched");
        assert!(
            s.requests().await[calls..].iter().all(|request| !request.path.ends_with("registration-token")),
            "the token in hand is still good"
        );
    });
}

#[test]
fn a_leader_that_cannot_renew_stops_writing() {
    scenario_alone("no-lease", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        let times_lost = async || controllers::log().await.unwrap().matches("no longer leading").count();
        let before = times_lost().await;
        controllers::kubectl(r#"patch role paddock --type=json -p [{"op":"replace","path":"/rules/1/verbs","value":["get","list","watch"]}]"#).await;
        eventually("the leader steps down", async || {
            Some(times_lost().await).filter(|now| *now > before).ok_or(String::new())
        })
        .await;

        // Admission and the gateway need no leader. A whole job is ample time for a write that must not come.
        pool.edit("replicas: 2").await;
        let pod = pool.run("true").await.runner.unwrap();
        let view = pool.until("the gateway has the report", |view| view.names("finished").contains(&pod)).await;
        assert!(view.pods.len() == 1 && *view.status("desired") == 1, "{view}");

        controllers::restore().await;
        pool.settled().await;
    });
}

#[test]
fn jobs_survive_the_killing_and_the_upgrade_of_both_replicas() {
    scenario_alone("upgrade", async |s| {
        let host_pod = HostPod::start(s).await;
        let jobs = Exposed::new(s).await;
        host_pod.kill(&controllers::replicas().await).await;
        controllers::kubectl("set image deployment/paddock controller=testbed.invalid/paddock:next").await;
        // The new agent image is a new template, so the pod that seems idle is to be retired.
        jobs.survive().await;
        controllers::steady().await;
        let pod = jobs.pool.settled().await.pods.remove(0);
        assert_eq!(
            pod.spec.unwrap().init_containers.unwrap()[0].image.as_deref(),
            Some("testbed.invalid/paddock:next")
        );
    });
}

#[test]
fn what_happens_with_no_controller_is_mended_afterwards() {
    scenario_alone("absent", async |s| {
        s.misbehave(Fault::ShortLocks).await;
        let pool = s.warm_pool("replicas: 4").await;
        let (running, _) = pool.start(GATED).await;
        let (_, doomed) = pool.start(GATED).await;
        let before = pool.until("the pool has refilled", |view| view.names("idle").len() == 4).await;
        controllers::stop().await;
        assert_eq!(pool.view().await.names("idle"), before.names("idle"));

        pool.finish(running).await;
        let unattended = pool.run("true").await;
        assert_eq!(unattended.conclusion, Some(Conclusion::Success));
        let mut idle = before.names("idle").into_iter().filter(|pod| Some(pod) != unattended.runner.as_ref());
        let [forced, erased, kept] = [(); 3].map(|()| idle.next().unwrap());
        pool.freeze(&doomed).await;
        s.kubectl(&format!("delete pod {forced} {doomed} --force --grace-period=0 --wait=false")).await;
        s.order::<()>(Order::EraseRunner { name: erased.clone(), silently: true }).await;
        // The same namespace and pool name in another cluster.
        let foreign = format!("build-{}-elsewhere", s.namespace);
        s.order::<()>(Order::AddRunner {
            name: foreign.clone(),
            labels: vec![pool.label(), "paddock-owner-0123456789abcdef".into()],
        })
        .await;

        controllers::restore().await;
        pool.event("JobSucceeded", &unattended.runner.unwrap()).await;
        pool.event("JobInterrupted", &doomed).await;
        pool.until("the sweep has been", |view| {
            view.pod(&erased).is_none() && view.runners.iter().all(|runner| runner.name != forced)
        })
        .await;
        // Erasing it fails if the sweep has taken it.
        s.order::<()>(Order::EraseRunner { name: foreign, silently: false }).await;
        assert!(pool.settled().await.pods.iter().any(|pod| pod.name_any() == kept));
    });
}

#[test]
fn a_malformed_or_failing_pool_holds_up_no_other() {
    scenario_alone("malformed", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        controllers::kubectl("delete validatingwebhookconfiguration paddock").await;
        // Quantities have no schema, so the API server stores what we cannot read.
        let unreadable = "template: {spec: {containers: [{name: runner, resources: {limits: {cpu: [1]}}}]}}";
        eventually("the webhook is off", async || pool.try_edit(unreadable).await).await;
        assert!(pool.fault("Ready", "InvalidSpec").await.contains("resources.limits.cpu"));
        let stuck = s.pool("stuck", "credentialSecretName: slow").await;
        let slow: Credentials = s.order(Order::NewApp).await;
        for fault in [Fault::Latency, Fault::ApiOutage] {
            s.order::<()>(Order::Misbehave { fault, account: Some(slow.account), lasting: None }).await;
        }
        s.store("slow", &json!(slow.secret)).await;
        stuck.fault("Ready", "GitHubUnavailable").await;

        s.pool("other", "replicas: 1").await.settled().await;
        for _ in 0..2 {
            assert_eq!(
                pool.run("true").await.conclusion,
                Some(Conclusion::Success),
                "the last good template still serves"
            );
        }
        s.kubectl("delete runnerpool build").await;
    });
}
