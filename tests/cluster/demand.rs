//! Pools that follow demand: by the ramp, by schedule, by webhook and by scale set.

use std::time::Instant;

use chrono::{FixedOffset, TimeDelta, Timelike, Utc};
use futures::StreamExt;
use kube::{
    ResourceExt,
    api::{WatchEvent, WatchParams},
};

use crate::support::{controllers::HostPod, *};

/// A pool for each source of demand.
async fn pools<'a>(s: &'a Scenario, spec: &str) -> [Pool<'a>; 2] {
    let pools = [
        s.pool("hook", &format!("{{{spec}}}")).await,
        s.pool("set", &format!("{{registration: ScaleSet, {spec}}}")).await,
    ];
    deliveries::subscribe(s, &pools[0], false).await;
    for pool in &pools {
        // A pool whose pods never run is never Ready.
        let is_connected = |view: &View| view.condition("Connected")["status"] != "False";
        pool.until("it can hear of jobs", |view| {
            view.condition("Authenticated")["status"] == "True" && is_connected(view)
        })
        .await;
    }
    pools
}

#[test]
fn a_job_wakes_a_pool_from_zero_and_it_goes_back() {
    scenario("zero-one", async |s| {
        for pool in pools(s, "replicas: 0, scaleDownDelay: 10m").await {
            pool.settled().await;
            let ours = WatchParams::default().labels(&format!("paddock.dev/pool={}", pool.name));
            let version = pool.pods().list(&Default::default()).await.unwrap().metadata.resource_version.unwrap();
            let mut changes = pool.pods().watch(&ours, &version).await.unwrap().boxed();
            let queued = Instant::now();
            let job = pool.queue("sleep 2", 1).await[0];
            while !matches!(changes.next().await.unwrap().unwrap(), WatchEvent::Added(_)) {}
            report(
                &format!("from a queued job to its pod, by {}", pool.name),
                &format!("{} ms", queued.elapsed().as_millis()),
            );
            assert_eq!(pool.ended(job).await.conclusion, Some(Conclusion::Success));
            assert_eq!(pool.settled().await.status("waitingJobs"), 0);
        }
    });
}

#[test]
fn a_burst_asks_for_the_whole_cap_with_no_runner_to_prove_it() {
    scenario("burst", async |s| {
        let spec = format!("replicas: 0, maxRunnerPods: 30, template: {}", gateway::NEVER_RUNS);
        // GitHub gives a scale set only as many jobs as it has room for.
        for (pool, waiting) in pools(s, &spec).await.into_iter().zip([50, 30]) {
            let queued = Instant::now();
            let jobs = pool.queue("true", 50).await;
            pool.until("it asks for the cap", |view| *view.status("desired") == 30).await;
            measured(&format!("from 50 queued jobs to asking for 30 pods, by {}", pool.name), queued);
            let view = pool
                .until("all are counted", |view| *view.status("waitingJobs") == waiting && view.pods.len() == 30)
                .await;
            assert_eq!(view.condition("Saturated")["status"], "True", "{view}");
            for job in jobs {
                s.order::<()>(Order::Cancel { job }).await;
            }
            let view = pool
                .until("only a trial pod is left", |view| *view.status("desired") == 0 && view.pods.len() == 1)
                .await;
            assert!(view.condition("Saturated").is_null());
        }
    });
}

#[test]
fn a_full_scale_set_does_not_claim_that_no_job_waits() {
    scenario("unknown-wait", async |s| {
        let pool = s.warm_pool("{registration: ScaleSet, maxRunnerPods: 1}").await;
        let (running, _) = pool.start(GATED).await;
        let waiting = pool.queue("true", 3).await;
        pool.until("it says so", |view| {
            *view.status("moreJobsMayWait") == true && view.status("waitingJobs").is_null()
        })
        .await;
        assert!(s.paddock("status").await.out.contains(" unknown "));
        for job in waiting {
            s.order::<()>(Order::Cancel { job }).await;
        }
        pool.finish(running).await;
        pool.until("it knows again", |view| {
            *view.status("waitingJobs") == 0 && view.status("moreJobsMayWait").is_null()
        })
        .await;
    });
}

#[test]
fn a_backlog_grows_a_pool_with_no_source_and_a_trickle_does_not() {
    scenario("ramp", async |s| {
        let pool = s.warm_pool("{replicas: 1, scaleDownDelay: 10m}").await;
        for _ in 0..3 {
            pool.run("true").await;
            assert_eq!(pool.view().await.status("demand")["extra"], 0);
        }
        let jobs = pool.queue(GATED, 7).await;
        pool.until("it ramps up", |view| {
            view.status("demand")["cause"] == "Ramp" && view.status("desired").as_u64() > Some(2)
        })
        .await;
        pool.until("every job runs", |view| view.count_jobs(Status::InProgress) == 7).await;
        // How many listen before it stops is up to the node.
        pool.until("the ramp stops, and only what is idle stays", |view| {
            let demand = view.status("demand");
            demand["earned"] == 0
                && view.names("starting").is_empty()
                && demand["extra"].as_u64().map(|extra| extra + 1) == view.status("idle").as_u64()
        })
        .await;
        pool.edit("scaleDownDelay: 5s").await;
        for job in jobs {
            pool.finish(job).await;
        }
        pool.settled().await;
    });
}

#[test]
fn a_schedule_holds_until_its_end_with_no_write_to_the_spec() {
    scenario("schedule", async |s| {
        let now = Utc::now().with_timezone(&FixedOffset::east_opt(5 * 3600 + 1800).unwrap());
        let [start, end] = [-3600, 80]
            .map(|seconds| now + TimeDelta::seconds(seconds))
            .map(|at| format!("{} {} * * *", at.minute(), at.hour()));
        let schedule = |zone| {
            format!(
                "{{replicas: 1, schedules: [{{name: day, start: '{start}', end: '{end}', timeZone: {zone}, replicas: 3}}]}}"
            )
        };
        assert!(s.try_pool("build", &schedule("India")).await.unwrap_err().contains("spec.schedules[0].timeZone"));

        let pool = s.pool("build", &schedule("Asia/Kolkata")).await;
        pool.until("it is in force", |view| view.status("demand")["schedule"] == "day" && *view.status("desired") == 3)
            .await;
        let view = pool.settled().await;
        assert!(view.pool["metadata"]["generation"] == 1 && view.status("demand")["cause"] == "Replicas", "{view}");
    });
}

#[test]
fn deliveries_that_are_lost_repeated_or_late_strand_no_job_and_no_pod() {
    scenario("unreliable", async |s| {
        let pool = s.warm_pool("{replicas: 1, maxRunnerPods: 6}").await;
        deliveries::subscribe(s, &pool, true).await;
        pool.queue("true", 20).await;
        // As if every later word of this one were lost.
        assert_eq!(deliveries::send(s, Some(deliveries::SECRET), &deliveries::queued(&pool, 1)).await, 200);
        let view = pool.until("every job has run", |view| view.count_jobs(Status::Completed) == 20).await;
        assert!(view.jobs.iter().all(|job| job.conclusion == Some(Conclusion::Success)));
        pool.until("it is back at its floor", |view| view.is_settled() && *view.status("waitingJobs") == 0).await;
    });
}

#[test]
fn only_a_signed_delivery_counts_and_the_secret_can_be_rotated() {
    scenario_alone("signed", async |s| {
        controllers::kubectl("delete secret paddock-github-webhook --ignore-not-found").await;
        let spec = format!("{{replicas: 0, template: {}}}", gateway::NEVER_RUNS);
        let pool = s.pool("build", &spec).await;
        pool.until("it has no source of demand", |view| view.condition("NoDemandSource")["status"] == "True").await;
        assert!(s.try_pool("other", &spec).await.unwrap().contains("Warning: spec.replicas"));
        assert_eq!(deliveries::send(s, Some(""), &deliveries::queued(&pool, 1)).await, 404);

        controllers::store("Secret", "paddock-github-webhook", json!({"old": "first\r\n", "new": "second"})).await;
        let form = |id| format!("payload={}", deliveries::queued(&pool, id).replace('"', "%22"));
        for (secret, body) in [("first", deliveries::queued(&pool, 2)), ("second", form(3))] {
            let taken = async || Some(deliveries::send(s, Some(secret), &body).await).filter(|status| *status == 200);
            eventually("it is taken", async || taken().await.ok_or(String::new())).await;
        }
        for secret in [None, Some("forged")] {
            assert_ne!(deliveries::send(s, secret, &deliveries::queued(&pool, 4)).await, 200);
        }
        let view = pool
            .until("two jobs wait", |view| {
                *view.status("waitingJobs") == 2 && view.condition("NoDemandSource").is_null()
            })
            .await;
        let stored = format!(
            "get configmap paddock-jobs-{} -o jsonpath={{.data}}",
            view.pool["metadata"]["uid"].as_str().unwrap()
        );
        let stored: Value = serde_json::from_str(&controllers::kubectl(&stored).await).unwrap();
        assert_eq!(stored.as_object().unwrap().keys().collect::<Vec<_>>(), ["2.queued", "3.queued", "pool", "poolUid"]);
        controllers::kubectl("delete secret paddock-github-webhook").await;

        s.misbehave(Fault::NoActionsPermission).await;
        let blind = Pool::new(s, "other");
        assert!(blind.fault("Ready", "NoDemandSource").await.contains("Actions (read)"));
        assert_eq!(
            blind
                .until("it starts a runner to find out", |view| *view.status("desired") == 1)
                .await
                .status("waitingJobs"),
            0
        );
    });
}

#[test]
fn killing_the_leader_in_a_burst_loses_no_demand() {
    scenario_alone("mid-burst", async |s| {
        // With pods that cannot start, the ramp cannot make up for what is forgotten.
        let (host_pod, pools) =
            (HostPod::start(s).await, pools(s, &format!("replicas: 0, template: {}", gateway::NEVER_RUNS)).await);
        let mut early = Vec::new();
        for pool in &pools {
            pool.queue("true", 3).await;
            early.push(
                pool.until("three pods are asked for", |view| view.pods.len() == 3 && *view.status("waitingJobs") == 3)
                    .await
                    .names("starting"),
            );
        }
        host_pod.kill(&[controllers::leader().await]).await;
        // Sent until a replica takes it, which GitHub would not do. No leader is there to see it.
        let late = deliveries::queued(&pools[0], 1);
        eventually("it is taken", async || {
            Some(deliveries::send(s, Some(deliveries::SECRET), &late).await)
                .filter(|status| *status == 200)
                .ok_or(String::new())
        })
        .await;
        pools[1].queue("true", 1).await;

        for (pool, early) in pools.iter().zip(early) {
            let view = pool
                .until("the new leader knows of four", |view| *view.status("waitingJobs") == 4 && view.pods.len() == 4)
                .await;
            assert!(view.names("starting").is_superset(&early), "{view}");
        }
    });
}

#[test]
fn a_scale_set_is_kept_as_the_spec_says_through_every_mishap() {
    scenario("scale-set", async |s| {
        let name = format!("{}-build", s.namespace);
        s.order::<()>(Order::AddScaleSet { name: name.clone() }).await;
        s.misbehave(Fault::ShortTokens).await;
        let pool = s.pool("build", "{registration: ScaleSet, maxRunnerPods: 5}").await;
        assert!(pool.fault("Ready", "NameConflict").await.contains(&name));
        pool.edit(&format!("scaleSetName: {name}-2")).await;
        let before = pool.settled().await;
        let ours = async || pool.github().await.scale_sets.pop();
        let shows = async |what, test: &dyn Fn(&ScaleSet) -> bool| {
            eventually(what, async || ours().await.filter(test).ok_or(format!("{:?}", ours().await))).await
        };

        // An edit of its limits keeps the session and the idle pod.
        pool.edit("maxRunnerPods: 3").await;
        shows("its capacity follows", &|set| set.capacity == 3).await;
        let after = pool.settled().await;
        assert_eq!(
            (after.status("scaleSet"), after.pods[0].name_any()),
            (before.status("scaleSet"), before.pods[0].name_any())
        );

        pool.edit("runnerGroup: nowhere").await;
        pool.fault("Connected", "RunnerGroupNotFound").await;
        assert_eq!(pool.run("true").await.conclusion, Some(Conclusion::Success), "it serves on as it was");
        pool.edit("runnerGroup: team-a").await;
        let set = shows("its group follows", &|set| set.group == "team-a").await;

        s.order::<()>(Order::TakeSession { set: set.id, lasting: std::time::Duration::from_secs(5) }).await;
        pool.fault("Connected", "GitHubUnavailable").await;
        pool.settled().await;
        s.order::<()>(Order::EraseScaleSet { set: set.id }).await;
        shows("it is made again", &|again| again.id != set.id).await;
        pool.settled().await;

        let (job, _) = pool.start(GATED).await;
        s.kubectl("delete runnerpool build --wait=false").await;
        pool.until("only the job's pod is left", |view| view.pods.len() == 1 && !view.is_ready()).await;
        pool.finish(job).await;
        assert!(pool.gone().await.runners.is_empty() && ours().await.is_none());
        let others =
            s.order::<testbed::control::State>(Order::State { label: Some(name), account: Some(s.account()) }).await;
        assert_eq!(others.scale_sets.len(), 1, "the set that was not ours stays");
    });
}

#[test]
fn a_scale_set_with_no_owner_label_is_still_known_once_the_status_is_lost() {
    scenario("unmarked", async |s| {
        s.misbehave(Fault::OldEnterpriseServer).await;
        let pool = s.warm_pool("registration: ScaleSet").await;
        let set = pool.github().await.scale_sets.remove(0);
        assert_eq!(set.labels.len(), 1, "{set:?}");

        // As after a restore from a backup: another object, with no status.
        let gone = async || {
            let _ = s.try_kubectl(&words("delete runnerpool build --wait=false"), "").await;
            let strip = r#"patch runnerpool build --type=merge -p {"metadata":{"finalizers":null}}"#;
            let _ = s.try_kubectl(&words(strip), "").await;
            s.get::<Value>("runnerpool build").await.map_or(Ok(()), |pool| Err(pool.to_string()))
        };
        s.misbehave(Fault::Outage).await;
        eventually("the pool has gone with no clean-up", gone).await;
        s.behave().await;
        s.misbehave(Fault::OldEnterpriseServer).await;
        assert_eq!(pool.github().await.scale_sets.len(), 1);

        let pool = s.pool("build", "registration: ScaleSet").await;
        pool.until("it has its set again", |view| view.is_ready() && view.status("scaleSet")["id"] == set.id).await;
        s.kubectl("delete runnerpool build").await;
        assert!(pool.github().await.scale_sets.is_empty());
    });
}

#[test]
fn limits_can_be_edited_under_load() {
    scenario("limits", async |s| {
        for pool in pools(s, "replicas: 2, maxRunnerPods: 8, scaleDownDelay: 10m").await {
            // An operator that drains a pool before it takes an edit would wait for this one.
            let (long, _) = pool.start(GATED).await;
            let before = pool.until("it is refilled", |view| view.names("idle").len() == 2).await;
            let mut were_idle = before.names("idle");
            for limits in ["maxRunnerPods: 12", "{replicas: 3, maxRunnerPods: 9}", "maxRunnerPods: 20"] {
                let earlier = pool.queue("sleep 1", 1).await[0];
                pool.edit(limits).await;
                for job in [pool.queue("true", 1).await[0], earlier] {
                    assert_eq!(pool.ended(job).await.conclusion, Some(Conclusion::Success));
                }
                were_idle.extend(pool.view().await.names("idle"));
            }
            let after = pool.view().await;
            let worked = |pod: &String| after.jobs.iter().any(|job| job.runner.as_ref() == Some(pod));
            assert!(were_idle.iter().all(|pod| worked(pod) || after.names("idle").contains(pod)), "{after}");
            assert!(
                after.pods.iter().all(|pod| pod.revision() == before.pods[0].revision()),
                "a rollout has begun: {after}"
            );
            assert_eq!(after.status("scaleSet"), before.status("scaleSet"), "the session is the same");
            pool.finish(long).await;
            s.kubectl(&format!("delete runnerpool {} --wait=false", pool.name)).await;
        }
    });
}

#[test]
fn statistics_that_are_stuck_too_high_do_not_keep_pods() {
    scenario("phantoms", async |s| {
        s.misbehave(Fault::WrongStatistics).await;
        let pool = s.pool("build", "{registration: ScaleSet, replicas: 0}").await;
        pool.until("they are believed at first", |view| view.names("idle").len() == 2).await;
        pool.settled().await;
        let job = pool.queue("true", 1).await[0];
        assert_eq!(pool.ended(job).await.conclusion, Some(Conclusion::Success));
    });
}

#[test]
fn an_hpa_can_set_the_floor() {
    scenario("hpa", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        // With no metric to read, it still raises the pool to its minimum.
        s.kubectl("apply -f config/autoscaling/hpa.yaml").await;
        pool.until("it has two runners", |view| view.is_settled() && view.pods.len() == 2).await;
    });
}
