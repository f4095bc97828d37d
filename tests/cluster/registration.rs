//! Every kind of scope and of registration.

use kube::ResourceExt;

use crate::support::*;

#[test]
fn just_in_time_runners_come_and_go_with_no_token() {
    scenario("jit", async |s| {
        let pool = s.warm_pool("{registration: JIT, runnerGroup: last group, labels: [gpu]}").await;
        let runner = pool.view().await.runners.remove(0);
        assert_eq!(runner.group, "Last Group");
        assert_eq!(
            [&runner.labels[..2], &runner.labels[3..5]].concat(),
            ["self-hosted", "Linux", &pool.label(), "gpu"]
        );
        assert_eq!(s.kubectl("get secrets -o name").await, "secret/github-credentials\n");

        // Its configuration is in its files alone, and those are closed to other users.
        let search = "stat -c %a /home/runner/.credentials; cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ 2>/dev/null | grep -ci 'jit[c]onfig' || true";
        assert_eq!(pool.run(search).await.output(), "600\n0\n");

        let (job, _) = pool.start(GATED).await;
        s.kubectl("delete runnerpool build --wait=false").await;
        pool.until("only the job's pod is left", |view| view.pods.len() == 1 && !view.is_ready()).await;
        pool.finish(job).await;
        assert!(pool.gone().await.runners.is_empty());
    });
}

#[test]
fn a_lost_answer_is_not_asked_for_blindly_and_leaves_no_runner_behind() {
    scenario("lost", async |s| {
        s.misbehave(Fault::LostAnswers).await;
        let pool = s.pool("build", "registration: JIT").await;
        assert!(pool.fault("Ready", "GitHubUnavailable").await.contains("502"));
        s.behave().await;
        pool.settled().await;

        let calls = s.requests().await;
        let writes = calls.iter().filter(|call| call.method == "DELETE" || call.path.ends_with("jitconfig"));
        let statuses: Vec<u16> = writes.map(|call| call.status).collect();
        assert!(statuses.ends_with(&[502, 409, 204, 201]), "{statuses:?}");
    });
}

#[test]
fn a_wrong_runner_group_takes_nothing_away() {
    scenario("group", async |s| {
        for kind in ["Token", "JIT"] {
            let pool = s.pool(&kind.to_lowercase(), &format!("{{registration: {kind}, runnerGroup: team-a}}")).await;
            pool.settled().await;
            pool.edit("runnerGroup: taem-b").await;
            assert!(pool.fault("Ready", "RunnerGroupNotFound").await.contains("taem-b"));
            // The second job needs a pod that has registered since the edit.
            for _ in 0..2 {
                assert_eq!(pool.run("true").await.conclusion, Some(Conclusion::Success));
            }
            pool.edit("runnerGroup: team-b").await;
            assert_eq!(pool.settled().await.runners[0].group, "team-b");
        }
    });
}

#[test]
fn pods_of_the_old_template_keep_its_labels() {
    scenario("old-labels", async |s| {
        for kind in ["Token", "JIT"] {
            let pool = s.pool(&kind.to_lowercase(), &format!("{{registration: {kind}, labels: [small]}}")).await;
            let first = pool.settled().await.one("idle");
            pool.edit(&format!("{{labels: [gpu], template: {}}}", gateway::NEVER_RUNS)).await;
            pool.run("true").await;
            let is_refilled =
                |view: &View| view.names("idle").iter().any(|pod| *pod != first) && view.runners.len() == 1;
            let labels = pool.until("the old template has refilled", is_refilled).await.runners.remove(0).labels;
            assert!(labels.contains(&"small".into()) && !labels.contains(&"gpu".into()), "{labels:?}");
        }
    });
}

#[test]
fn a_change_of_registration_rolls_out_under_a_running_job() {
    scenario("re-register", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        let (long, _) = pool.start(GATED).await;
        for (kind, has_token, sets) in [("ScaleSet", false, 1), ("JIT", false, 0), ("Token", true, 0)] {
            pool.edit(&format!("registration: {kind}")).await;
            let is_new = |pod: &k8s_openapi::api::core::v1::Pod| pod.annotations()["paddock.dev/registration"] == kind;
            let has_rolled = |view: &View| {
                let mut warm = view.pods.iter().filter(|pod| pod.state() != "busy");
                view.is_ready() && view.condition("Reconciling").is_null() && warm.all(is_new)
            };
            pool.until("only the new kind is warm", has_rolled).await;
            assert_eq!(pool.run("true").await.conclusion, Some(Conclusion::Success));
            if kind == "ScaleSet" {
                pool.finish(long).await;
            }
            eventually("what the former kind needed is gone", async || {
                let found =
                    (s.get::<Value>("secret runner-token-build").await.is_some(), pool.github().await.scale_sets.len());
                if found == (has_token, sets) { Ok(()) } else { Err(format!("{found:?}")) }
            })
            .await;
        }
        pool.settled().await;
    });
}

#[test]
fn an_enterprise_pool_needs_a_personal_token() {
    scenario("enterprise", async |s| {
        assert!(s.try_pool("token", "enterprise: other-corp").await.unwrap_err().contains("enterpriseRule"));
        let pools = [
            s.pool("token", "enterprise: acme-corp").await,
            s.pool("jit", "{enterprise: acme-corp, registration: JIT, runnerGroup: team-a}").await,
        ];
        assert!(pools[0].fault("Ready", "CredentialUnsuitable").await.contains("manage_runners:enterprise"));

        s.store("github-credentials", &json!(s.order::<Credentials>(Order::NewPersonalToken).await.secret)).await;
        for pool in &pools {
            assert_eq!(pool.settled().await.runners[0].scope, "enterprises/acme-corp");
            assert_eq!(pool.run("true").await.conclusion, Some(Conclusion::Success));
        }
        s.kubectl("delete runnerpools --all").await;
        assert!(pools[0].view().await.runners.is_empty() && pools[1].view().await.runners.is_empty());
    });
}

#[test]
fn a_redirect_is_followed_only_on_the_same_host() {
    scenario("moved", async |s| {
        let pool = s.warm_pool("{repository: acme/old-name, registration: JIT}").await;
        assert_eq!(pool.run("true").await.conclusion, Some(Conclusion::Success));

        s.misbehave(Fault::MovedAway).await;
        s.kubectl("annotate secret github-credentials touched=yes").await;
        assert!(pool.fault("Authenticated", "GitHubUnavailable").await.contains("another host"));
        assert!(s.requests().await.iter().all(|call| call.origin == "http://10.77.0.1"));
    });
}

#[test]
fn a_runner_version_that_is_to_be_cut_off_is_announced() {
    scenario("cut-off", async |s| {
        let version = |number| {
            format!(
                "template: {{spec: {{containers: [{{name: runner, env: [{{name: RUNNER_STAND_IN_VERSION, value: {number}}}]}}]}}}}"
            )
        };
        let pool = s.warm_pool(&version("2.335.0")).await;
        assert!(pool.event("RunnerDeprecated", "2.335.0").await.contains("2099-01-01"));
        pool.until("it is Ready and Expiring", |view| {
            view.is_ready() && view.condition("Expiring")["status"] == "True"
        })
        .await;

        s.misbehave(Fault::NoDeprecations).await;
        pool.edit(&version("2.334.0")).await;
        s.called("a GitHub with no such endpoint is asked", |call| {
            call.path.ends_with("/2.334.0") && call.status == 404
        })
        .await;
        pool.until("that is no fault", |view| view.is_settled() && view.condition("Expiring").is_null()).await;
    });
}
