//! Drains, and nodes that die or are cut off. These scenarios need `NODES=3`.

use std::{cell::Cell, collections::BTreeSet, time::Instant};

use chrono::{DateTime, TimeDelta, Utc};
use testbed::control::{NodeAction, Runner, State};

use crate::{
    reruns::{ONLY_A_RERUN_ENDS, attempts},
    support::*,
};

const NODES: [&str; 3] = ["node1", "node2", "node3"];

fn node_of(view: &View, pod: &str) -> String {
    view.pod(pod).unwrap().spec.as_ref().unwrap().node_name.clone().unwrap()
}

fn idle_nodes(view: &View) -> BTreeSet<String> {
    view.names("idle").iter().map(|pod| node_of(view, pod)).collect()
}

/// Counts the runners that have listened for at least `seconds`. One whose job has just ended also looks idle.
fn listening(state: &State, seconds: i64) -> usize {
    let since = Utc::now() - TimeDelta::seconds(seconds);
    let is_idle =
        |runner: &&Runner| runner.status == Presence::Online && !runner.busy && runner.online_since <= Some(since);
    let is_unused = |runner: &&Runner| state.jobs.iter().all(|job| job.runner.as_ref() != Some(&runner.name));
    state.runners.iter().filter(is_idle).filter(is_unused).count()
}

/// Waits until Kubernetes has noticed that the node is silent, and returns when it did.
async fn noticed(s: &Scenario, node: &str) -> DateTime<Utc> {
    s.kubectl(&format!("wait node/{node} --for=condition=Ready=Unknown --timeout=2m")).await;
    let time = format!(r#"get node {node} -o jsonpath={{.status.conditions[?(@.type=="Ready")].lastTransitionTime}}"#);
    s.kubectl(&time).await.parse().unwrap()
}

async fn bring_back(s: &Scenario, action: NodeAction, node: &str) {
    s.act_on_node(action, node).await;
    s.kubectl(&format!("wait node/{node} --for=condition=Ready --timeout=2m")).await;
}

/// `DRAIN_JOBS` sets the number of jobs.
#[test]
fn draining_each_node_in_turn_loses_no_job_and_leaves_no_pool_without_a_runner() {
    scenario_alone("drains", async |s| {
        let (pool, lone) = (s.warm_pool("replicas: 6").await, s.pool("lone", "replicas: 1").await);
        assert_eq!(idle_nodes(&pool.view().await).len(), 3, "warm pods are spread over the nodes");
        lone.settled().await;
        let (jobs, queued, looks, are_drained) =
            (setting("DRAIN_JOBS", 200), Cell::new(0), Cell::new(0), Cell::new(false));

        // No job is given the last runner, so only a drain can leave a pool without one. A runner that has just
        // started is not relied on, because the pool may have stopped wanting it before it had reported.
        let load = async {
            while queued.get() < jobs || !are_drained.get() {
                let (state, of_lone) = (pool.github().await, lone.github().await);
                assert!(
                    listening(&state, 0) > 0 && listening(&of_lone, 0) > 0,
                    "{:#?} {:#?}",
                    state.runners,
                    of_lone.runners
                );
                looks.set(looks.get() + 1);
                if queued.get() < jobs && listening(&state, 2) >= 2 && state.jobs.iter().all(|job| job.runner.is_some())
                {
                    pool.queue("sleep 5", 1).await;
                    queued.set(queued.get() + 1);
                }
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
        };
        let drains = async {
            for (number, node) in (1..).zip(NODES) {
                let is_due = async || (queued.get() >= jobs * number / 5).then_some(()).ok_or(String::new());
                eventually("jobs are flowing", is_due).await;
                let began = Instant::now();
                s.kubectl(&format!("drain {node} --delete-emptydir-data")).await;
                measured(&format!("draining {node}"), began);
                s.kubectl(&format!("uncordon {node}")).await;
            }
            are_drained.set(true);
        };
        tokio::join!(load, drains);

        let view = pool.until("every job has ended", |view| view.count_jobs(Status::Completed) == jobs as usize).await;
        assert!(view.all_jobs_passed(), "{view}");
        assert_eq!(pool.events("JobInterrupted").await, [""; 0]);
        report(
            "jobs that passed through three drains, and looks that each found a listening runner",
            &format!("{jobs}, {}", looks.get()),
        );
        pool.settled().await;
    });
}

#[test]
fn the_jobs_of_a_node_that_dies_are_reported_and_rerun() {
    scenario_alone("dead-node", async |s| {
        let pool = s.warm_pool("{replicas: 3, rerunInterrupted: true}").await;
        let (job, pod) = pool.start(ONLY_A_RERUN_ENDS).await;
        let view = pool
            .until("the run is known", |view| {
                json!(view.pod(&pod)).to_string().contains("gitRef") && view.names("idle").len() == 3
            })
            .await;
        let node = node_of(&view, &pod);
        s.act_on_node(NodeAction::Stop, &node).await;

        let noticed_at = noticed(s, &node).await;
        let since = |what: &str| report(what, &format!("{} s", (Utc::now() - noticed_at).num_seconds()));
        pool.until("the warm pods are elsewhere", |view| {
            view.names("idle").len() == 3 && !idle_nodes(view).contains(&node)
        })
        .await;
        since("from Kubernetes noticing a dead node until its warm pods are replaced");
        assert!(pool.event("JobInterrupted", &pod).await.contains("its node stopped answering"));
        since("from Kubernetes noticing a dead node until its job is reported");
        pool.until("the job has run again", |view| attempts(view, job) == "Cancelled Success").await;
        since("from Kubernetes noticing a dead node until its job's re-run has ended");

        bring_back(s, NodeAction::Start, &node).await;
        pool.settled().await;
    });
}

#[test]
fn a_job_outlives_the_time_in_which_its_node_is_cut_off_from_the_api_server() {
    scenario_alone("cut-off", async |s| {
        let pool = s.warm_pool("{replicas: 3, rerunInterrupted: true}").await;
        let (job, pod) = pool.start(GATED).await;
        let node = node_of(&pool.until("it is refilled", |view| view.names("idle").len() == 3).await, &pod);
        s.act_on_node(NodeAction::Disconnect, &node).await;

        let noticed_at = noticed(s, &node).await;
        pool.until("the warm pods are elsewhere", |view| {
            view.names("idle").len() == 3 && !idle_nodes(view).contains(&node)
        })
        .await;
        assert_eq!(pool.run("true").await.conclusion, Some(Conclusion::Success));
        let is_late =
            |call: &Request| call.path.ends_with("/actions/runners") && (call.at - noticed_at).num_seconds() > 45;
        s.called("the runner has been looked up after a dead node would have been given up", is_late).await;

        bring_back(s, NodeAction::Reconnect, &node).await;
        pool.finish(job).await;
        pool.event("JobSucceeded", &pod).await;
        assert_eq!(
            (attempts(&pool.settled().await, job), pool.events("JobInterrupted").await),
            ("Success".into(), vec![])
        );
    });
}

/// The agent gives up on the gateway and is run again, and the kubelet can tell nobody how its first run ended.
#[test]
fn a_result_outlives_a_pod_that_is_deleted_while_its_node_is_cut_off() {
    scenario_alone("cut-off-result", async |s| {
        let pool = s.warm_pool("{replicas: 1, maxRunnerPods: 1}").await;
        let pod = pool.rested().await.one("idle");
        let node = node_of(&pool.view().await, &pod);
        controllers::stop().await;
        s.act_on_node(NodeAction::Disconnect, &node).await;
        pool.ended(pool.queue("true", 1).await[0]).await;
        noticed(s, &node).await;
        s.kubectl(&format!("delete pod {pod} --grace-period=5 --wait=false")).await;
        bring_back(s, NodeAction::Reconnect, &node).await;
        let ended = "--for=jsonpath={.status.containerStatuses[0].state.terminated} --timeout=2m";
        s.kubectl(&format!("wait pod/{pod} {ended}")).await;
        controllers::restore().await;
        pool.event("JobSucceeded", &pod).await;
    });
}

#[test]
fn jobs_go_on_when_the_leaders_node_dies() {
    scenario_alone("dead-leader", async |s| {
        // Drains can have left both replicas on one node.
        controllers::on_replicas("delete pods").await;
        controllers::steady().await;
        let pool = s.warm_pool("replicas: 3").await;
        let leader = controllers::leader().await;
        let node = controllers::kubectl(&format!("get pod {leader} -o jsonpath={{.spec.nodeName}}")).await;
        let died = Instant::now();
        s.act_on_node(NodeAction::Stop, &node).await;
        eventually("the other replica leads", async || {
            Some(controllers::leader().await).filter(|now| *now != leader).ok_or(String::new())
        })
        .await;
        measured("from the death of the leader's node until the other replica leads", died);

        // A job that GitHub offers to a dead runner is queued again a minute later.
        pool.queue("true", 6).await;
        noticed(s, &node).await;
        pool.until("every job has passed", View::all_jobs_passed).await;
        measured("from the death of the leader's node until six new jobs have passed", died);
        bring_back(s, NodeAction::Start, &node).await;
        pool.settled().await;
    });
}
