//! Teams and pools that share a limited number of pods.

use std::time::Instant;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::ListParams};

use crate::support::*;

async fn quota(s: &Scenario, over: &[&Scenario], rest: &str) -> Result<String, String> {
    let names: Vec<_> = over.iter().map(|team| &team.namespace).collect();
    let selector =
        json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]});
    s.try_for_the_cluster("RunnerQuota", &s.namespace, &format!("{{namespaceSelector: {selector}, {rest}}}")).await
}

#[test]
fn three_teams_with_backlogs_get_room_by_their_weights() {
    scenario_heavy("weights", async |s| {
        s.with_teams(async |[second, third]| {
            let teams = [s, second, third];
            let shares = format!("hard: {{pods: 20}}, shares: [{{namespace: {}, weight: 2}}]", s.namespace);
            quota(s, &teams, &shares).await.unwrap();
            let pools = [
                s.pool("build", "{registration: ScaleSet, replicas: 0, maxRunnerPods: 30}").await,
                second.pool("build", "{registration: JIT, replicas: 0, maxRunnerPods: 30}").await,
                third.buildkite_pool("build", "{replicas: 0, maxRunnerPods: 30}").await,
            ];
            deliveries::subscribe(second, &pools[1], false).await;
            join_all(pools.iter().map(Pool::settled)).await;

            let began = Instant::now();
            join_all(pools.iter().map(|pool| pool.queue("sleep 25", 80))).await;
            let is_fair = async || {
                let all = Api::<Pod>::all(s.client.clone())
                    .list(&ListParams::default().labels("paddock.dev/pool"))
                    .await
                    .unwrap();
                let lives =
                    |pod: &&Pod| !matches!(pod.status.as_ref().unwrap().phase.as_deref(), Some("Succeeded" | "Failed"));
                let pods = teams.map(|team| {
                    all.iter()
                        .filter(|pod| pod.namespace().unwrap() == team.namespace)
                        .filter(lives)
                        .collect::<Vec<_>>()
                });
                assert!(pods.iter().flatten().count() <= 20, "{:?}", pods.each_ref().map(Vec::len));
                let busy = pods.map(|pods| pods.iter().filter(|pod| pod.state() == "busy").count());
                let is_close = busy.iter().zip([10, 5, 5]).all(|(busy, share)| busy.abs_diff(share) <= 1);
                if is_close { Ok(busy) } else { Err(format!("{busy:?}")) }
            };
            let busy = eventually("the teams run their shares", is_fair).await;
            measured(&format!("from three backlogs to {busy:?} running jobs"), began);

            let shares = format!("get runnerquota {} -o jsonpath={{.status.namespaces[*].share}}", s.namespace);
            let is_reported = async || Some(s.kubectl(&shares).await).filter(|it| it == "10 5 5").ok_or(String::new());
            eventually("the quota's status has the shares", is_reported).await;
            for view in join_all(pools.iter().map(Pool::view)).await {
                assert!(
                    view.is_ready()
                        && view.jobs.iter().all(|job| job.conclusion.is_none_or(|it| it == Conclusion::Success)),
                    "{view}"
                );
            }
        })
        .await;
    });
}

/// There is room for two pods. `holder` is how the one that has them is named.
async fn idle_pods_yield_and_jobs_do_not(idle: &Scenario, waiting: &Scenario, holder: &str) {
    let second = waiting.pool("second", "{registration: ScaleSet, replicas: 0}").await;
    second.settled().await;
    let first = idle.warm_pool("replicas: 2").await;
    let (began, job) = (Instant::now(), second.queue("true", 1).await[0]);
    first
        .until("an idle pod yields", |view| {
            view.names("idle").len() < 2
                || view.pods.iter().any(|pod| pod.annotations().contains_key("paddock.dev/retired-at"))
        })
        .await;
    measured(&format!("from a job to an idle pod of {holder} yielding"), began);
    second.until("the job has a pod", |view| !view.pods.is_empty() || view.job(job).runner.is_some()).await;
    measured(&format!("from a job to its pod, in the room of {holder}"), began);
    assert_eq!(second.ended(job).await.conclusion, Some(Conclusion::Success));

    first.settled().await;
    let running = first.queue(GATED, 2).await;
    first.until("both pods are busy", |view| view.names("busy").len() == 2).await;
    let job = second.queue("true", 1).await[0];
    let view =
        second.until("the pool is at its share", |view| view.condition("Saturated")["reason"] == "AtShare").await;
    assert!(view.is_ready() && view.pods.is_empty(), "{view}");
    let names_the_holder = async || {
        let why = waiting.paddock("why second").await;
        if why.code == 0 && why.out.contains(&format!("2 pods to {holder}")) { Ok(()) } else { Err(format!("{why:?}")) }
    };
    eventually("why says who has the room", names_the_holder).await;
    let status = waiting.paddock("status second").await;
    assert!(status.code == 0 && status.out.contains(" 0/0 ") && status.out.contains("AtShare"), "{status:?}");
    first.finish(running[0]).await;
    assert_eq!(second.ended(job).await.conclusion, Some(Conclusion::Success));
    first.finish(running[1]).await;
    first.settled().await;
}

#[test]
fn under_a_runner_quota_a_job_or_a_task_outranks_another_teams_idle_pods() {
    scenario("yields", async |s| {
        s.with_teams(async |[other]| {
            let refusal = quota(s, &[s], "hard: {pods: 2, memroy: 1Gi}").await.unwrap_err();
            assert!(refusal.contains("spec.hard.memroy"), "{refusal}");
            let warning = quota(s, &[s], "hard: {pods: 2}, shares: [{namespace: misspelt}]").await.unwrap();
            assert!(warning.contains("no such namespace"), "{warning}");
            quota(s, &[s, other], "hard: {pods: 2}").await.unwrap();
            idle_pods_yield_and_jobs_do_not(s, other, &format!("namespace {}", s.namespace)).await;

            let first = Pool::new(s, "build");
            let running = first.queue(GATED, 2).await;
            first.until("both pods are busy", |view| view.names("busy").len() == 2).await;
            let task = other.task("once", "command: [echo, done]").await;
            // The first team may count as having a backlog too, because its runners were taken at once.
            let of_other = format!(r#".status.namespaces[?(@.namespace=="{}")].waitingJobs"#, other.namespace);
            let waiting = format!("get runnerquota {} -o jsonpath={{{of_other}}}", s.namespace);
            eventually("the task waits", async || {
                Some(s.kubectl(&waiting).await).filter(|it| it == "1").ok_or(String::new())
            })
            .await;
            task.reaches("Pending", "RunnerQuota").await;
            first.finish(running[0]).await;
            task.reaches("Succeeded", "Completed").await;

            quota(s, &[s, other], "hard: {cpu: 1m}").await.unwrap();
            first
                .until("the quota is named as too small", |view| {
                    view.condition("RunnersHealthy")["message"].to_string().contains("too small")
                })
                .await;
            first.finish(running[1]).await;
            s.kubectl(&format!("delete runnerquota {}", s.namespace)).await;
            assert!(first.settled().await.status("share").is_null());
        })
        .await;
    });
}

#[test]
fn so_does_a_job_among_the_pools_under_a_resource_quota() {
    scenario("budget", async |s| {
        s.kubectl("create quota pods --hard=pods=2").await;
        idle_pods_yield_and_jobs_do_not(s, s, "pool build").await;
    });
}

#[test]
fn a_scale_set_whose_pods_find_no_node_leaves_jobs_to_one_with_room() {
    scenario("elsewhere", async |s| {
        let spec =
            |template| format!("{{registration: ScaleSet, labels: [{}], template: {{spec: {template}}}}}", s.namespace);
        let full = s.pool("full", &spec("{nodeSelector: {has: room}}")).await;
        let roomy = s.warm_pool(&spec("{}")).await;
        full.fault("RunnersHealthy", "Unschedulable").await;
        let takes_none = async || {
            let sets = full.github().await.scale_sets;
            sets.iter()
                .any(|set| set.labels.contains(&full.label()) && set.capacity == 0)
                .then_some(())
                .ok_or(format!("{sets:?}"))
        };
        eventually("the set takes no jobs", takes_none).await;
        let (labels, script) = (vec![s.namespace.clone()], "true".into());
        s.order::<Vec<u64>>(Order::Queue { repository: "acme/app".into(), labels, script, count: 3 }).await;
        let have_passed = async || {
            let state: testbed::control::State =
                s.order(Order::State { label: Some(s.namespace.clone()), account: Some(s.account()) }).await;
            state
                .jobs
                .iter()
                .all(|job| job.conclusion == Some(Conclusion::Success))
                .then_some(state.jobs.len())
                .ok_or(format!("{:?}", state.jobs))
        };
        assert_eq!(eventually("the jobs have passed", have_passed).await, 3);
        roomy.settled().await;
    });
}
