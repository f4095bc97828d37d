//! Pools that share their settings through a class.

use std::{collections::BTreeSet, time::Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::ListParams};

use crate::support::*;

fn runner(fields: &str) -> String {
    format!("template: {{spec: {{containers: [{{name: runner, {fields}}}]}}}}")
}

async fn class_reports(s: &Scenario, name: &str, reason: &str) -> Value {
    let look = async || {
        let class: Value = s.get(&format!("runnerclass {name}")).await.unwrap();
        let status = &class["status"];
        let is_it = status["observedGeneration"] == class["metadata"]["generation"]
            && status["conditions"][0]["reason"] == reason;
        if is_it { Ok(status.clone()) } else { Err(status["conditions"].to_string()) }
    };
    eventually(&format!("the class reports {reason}"), look).await
}

fn has_one_idle_pod(view: &View) -> bool {
    view.is_ready() && view.condition("Reconciling").is_null() && view.pods.len() == 1 && view.names("idle").len() == 1
}

#[test]
fn a_pool_merges_over_its_class_obeys_its_locks_and_outlives_it() {
    scenario("class", async |s| {
        let (base, small) = (format!("{}-base", s.namespace), format!("{}-small", s.namespace));
        let pool = s.warm_pool("replicas: 1").await;
        assert_eq!(s.kubectl("get runnerpool build -o jsonpath={.spec.registration}").await, "Token");
        let of_base = runner("env: [{name: A, value: base}, {name: B, value: base}, {name: C, value: base}]");
        let lock = "'template.spec.containers[runner].env[A]'";
        s.try_for_the_cluster("RunnerClass", &base, &format!("{{registration: JIT, locked: [{lock}], {of_base}}}"))
            .await
            .unwrap();
        let of_small = format!("extends: {base}, namespaceSelector: {{matchLabels: {{size: small}}}}");
        let class = async |fields: &str| {
            s.try_for_the_cluster("RunnerClass", &small, &format!("{{{of_small}, {fields}}}")).await
        };
        class_reports(s, &base, "RolledOut").await;
        for (fields, words) in [
            (runner("env: [{name: A, value: x}]"), "locks this"),
            ("organization: acme".into(), "organization"),
            ("drainTimeout: 1d".into(), "spec.drainTimeout"),
        ] {
            let refusal = class(&fields).await.unwrap_err();
            assert!(refusal.contains(words), "{fields}: {refusal}");
        }
        class(&runner("env: [{name: B, value: small}]")).await.unwrap();
        class_reports(s, &small, "RolledOut").await;

        let join = async |env: &str| s.try_pool("build", &format!("{{class: {small}, {}}}", runner(env))).await;
        assert!(join("env: []").await.unwrap_err().contains("is not for namespace"));
        s.kubectl(&format!("label namespace {} size=small", s.namespace)).await;
        eventually("the namespace may use the class", async || join("env: [{name: C, value: pool}]").await).await;
        assert!(join("env: [{name: A, value: pool}]").await.unwrap_err().contains(&format!("class {base} locks this")));
        pool.until("the class serves", |view| {
            has_one_idle_pod(view) && *view.status("registrations") == json!(["JIT"])
        })
        .await;
        let job = r#"[ "$A $B $C" = "base small pool" ]"#;
        assert_eq!(pool.run(job).await.conclusion, Some(Conclusion::Success));
        let rendered = s.paddock("render build").await.into_result().unwrap();
        for (field, origin) in
            [("env[A]", base.as_str()), ("env[B]", &small), ("env[C]", "pool"), ("replicas", "default")]
        {
            assert!(rendered.lines().any(|line| line.contains(field) && line.ends_with(origin)), "{field}: {rendered}");
        }

        s.kubectl(&format!("delete runnerclass {small}")).await;
        pool.until("the pool misses its class", |view| {
            view.condition("ClassUnavailable")["status"] == "True" && view.is_ready()
        })
        .await;
        assert_eq!(pool.run(job).await.conclusion, Some(Conclusion::Success));
        let late = s.pool("late", &format!("class: {small}")).await;
        late.fault("Ready", "ClassUnavailable").await;
        class(&runner("env: [{name: B, value: small}]")).await.unwrap();
        late.until("the new pool starts", has_one_idle_pod).await;
        pool.until("the pool has its class again", |view| view.condition("ClassUnavailable").is_null()).await;
    });
}

/// `CLASS_POOLS` sets the number of pools.
#[test]
fn a_bad_edit_of_a_class_stops_at_its_first_wave_and_a_good_one_reaches_all() {
    scenario("waves", async |s| {
        let (count, name) = (setting("CLASS_POOLS", 6) as usize, &s.namespace);
        let edit = async |fields: &str| {
            s.try_for_the_cluster("RunnerClass", name, &format!("{{waveDelay: 1s, {}}}", runner(fields))).await.unwrap()
        };
        edit("env: [{name: A, value: old}]").await;
        for number in 0..count {
            s.pool(&format!("pool-{number}"), &format!("class: {name}")).await;
        }
        let pods =
            async || Api::<Pod>::namespaced(s.client.clone(), name).list(&ListParams::default()).await.unwrap().items;
        let pools_of = |pods: &[Pod], test: &dyn Fn(&Pod) -> bool| -> BTreeSet<String> {
            pods.iter().filter(|pod| test(pod)).map(|pod| pod.labels()["paddock.dev/pool"].clone()).collect()
        };
        let has = |pod: &Pod, text: &str| json!(pod.spec).to_string().contains(text);
        let all_serve = async |value: &str| {
            // The deadline is for each pool, because a large fleet is rolled at a pace.
            let mut serving = 0;
            while serving < count {
                let look = async || {
                    let now = pools_of(&pods().await, &|pod| pod.state() == "idle" && has(pod, value)).len();
                    if now > serving { Ok(now) } else { Err(format!("{now} do")) }
                };
                serving = eventually("another pool serves", look).await;
            }
        };
        all_serve("\"old\"").await;
        s.kubectl("wait runnerpools --all --for=condition=Ready --timeout=2m").await;

        let (began, before, mut tried) = (Instant::now(), pods().await, BTreeSet::new());
        edit("image: testbed.invalid/nowhere:1").await;
        let has_stopped = async || {
            let now = pods().await;
            tried.extend(pools_of(&now, &|pod| has(pod, "nowhere")));
            assert_eq!(pools_of(&now, &|pod| pod.state() == "idle" && !pod.is_terminating()).len(), count);
            let reason =
                s.kubectl(&format!("get runnerclass {name} -o jsonpath={{.status.conditions[0].reason}}")).await;
            (reason == "RolloutFailed" && now.len() == count).then_some(()).ok_or(reason)
        };
        eventually("the edit is taken back", has_stopped).await;
        measured(&format!("until a bad image was taken back, which {} of {count} pools tried", tried.len()), began);
        assert!((1..=5).contains(&tried.len()), "{tried:?}");
        assert!(class_reports(s, name, "RolloutFailed").await["conditions"].to_string().contains("nowhere"));
        let uids = |pods: &[Pod]| pods.iter().map(ResourceExt::uid).collect::<BTreeSet<_>>();
        assert_eq!(uids(&pods().await), uids(&before));

        let began = Instant::now();
        edit("env: [{name: A, value: new}]").await;
        all_serve("\"new\"").await;
        assert_eq!(class_reports(s, name, "RolledOut").await["pools"], count);
        measured(&format!("until a good edit reached {count} pools"), began);
    });
}

#[test]
fn the_policy_gives_a_class_to_pools_that_name_none_or_requires_one() {
    scenario_alone("default-class", async |s| {
        let (pool, name) = (s.warm_pool("replicas: 1").await, &s.namespace);
        s.try_for_the_cluster("RunnerClass", name, &format!("{{{}}}", runner("env: [{name: A, value: class}]")))
            .await
            .unwrap();
        let entries = format!("[{{match: {name}, defaultClass: {name}}}, {{match: '.*'}}]");
        controllers::enforce(&format!("{{githubUrls: [http://10.77.0.1], requireClass: true, namespaces: {entries}}}"))
            .await;
        let elsewhere = kubectl("default", &words("apply --dry-run=server -f config/samples/minimal.yaml"), "").await;
        assert!(elsewhere.unwrap_err().contains("requires a class"));
        pool.until("the pool has the class", |view| {
            has_one_idle_pod(view) && !view.status("class")["provenAt"].is_null()
        })
        .await;
        assert_eq!(pool.run("[ $A = class ]").await.conclusion, Some(Conclusion::Success));
    });
}
