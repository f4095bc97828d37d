//! Junk at the two servers that jobs can reach.

use std::time::Instant;

use k8s_openapi::api::core::v1::EnvVar;

use crate::support::{controllers::HostPod, *};

#[test]
fn a_flood_from_a_job_holds_up_no_other_pool() {
    // Alone, so that the times that it reports are the flood's doing.
    scenario_alone("flood", async |s| {
        let (noisy, quiet) =
            (s.warm_pool("{replicas: 1, maxRunnerPods: 1}").await, s.pool("quiet", "replicas: 0").await);
        let (host_pod, listening) = (HostPod::start(s).await, |view: &View| view.names("idle").len() == 1);
        let register = async |when: &str| {
            let mut times = Vec::new();
            for _ in 0..3 {
                quiet.edit("replicas: 1").await;
                let asked = Instant::now();
                quiet.until("a runner listens", listening).await;
                times.push(format!("{:.1} s", asked.elapsed().as_secs_f64()));
                quiet.edit("replicas: 0").await;
                quiet.until("it has retired", |view| view.pods.is_empty() && view.runners.is_empty()).await;
            }
            report(&format!("from scaling up to a listening runner, {when}"), &times.join(", "));
            report(&format!("the controller's peak memory, {when}"), &format!("{} MiB", host_pod.peak_memory().await));
        };
        register("before the flood").await;
        let began = Instant::now();
        // A job has none of the agent's variables, but none of them is a secret.
        let pod = noisy.settled().await.pods.remove(0);
        let variables = pod.spec.unwrap().containers.remove(0).env.unwrap().into_iter();
        let assign = |it: EnvVar| format!("{}='{}' ", it.name, it.value.or(pod.metadata.uid.clone()).unwrap());
        let (job, _) =
            noisy.start(&format!("{} flood; echo passed the gate", variables.map(assign).collect::<String>())).await;
        register("during the flood").await;
        noisy.finish(job).await;

        let tally: Value = serde_json::from_str(noisy.ended(job).await.log.lines().next().unwrap()).unwrap();
        report("the flood's calls", &tally.to_string());
        // Each replica takes 100 pieces of junk, then 10 a second, and has 64 connections' worth under way.
        let allowed = 2 * (100 + 10 * (began.elapsed().as_secs() + 1) + 64);
        let count = |key| tally[key].as_u64().unwrap();
        assert!(count("answered") <= allowed && count("turnedAway") > 0, "{tally}, where {allowed} are allowed");
        assert_eq!(controllers::on_replicas("get pods -o jsonpath={..restartCount}").await.replace(['0', ' '], ""), "");
    });
}

#[test]
fn the_webhook_refuses_what_is_too_large_to_read() {
    scenario("huge", async |s| {
        let ask = async |containers| {
            let spec =
                json!({"organization": "acme", "template": {"spec": {"containers": vec![json!({}); containers]}}});
            let review =
                json!({"request": {"uid": "1", "object": {"metadata": {"name": "a", "namespace": "b"}, "spec": spec}}});
            gateway::post(s, "paddock-webhook", "validate/runnerpools", review.to_string()).await
        };
        // Parsed, these three megabytes would take more memory than the controller may have.
        let (status, answer) = ask(1_000_000).await;
        assert!(status == 200 && answer["response"]["status"]["message"].to_string().contains("128 KiB"), "{status}");
    });
}
