//! What a job, or a pod that only looks like the pool's, can get hold of.

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;

use crate::support::*;

async fn gateway(s: &Scenario, route: &str, pod: &Pod, secret: &str, body: Value) -> u16 {
    gateway::call(s, route, pod, secret, body).await.0
}

async fn identity_of(s: &Scenario, pod: &str) -> Value {
    let token = eventually("the pod runs", async || {
        s.try_kubectl(&["exec", pod, "-c", "runner", "--", "cat", "/paddock-identity/token"], "").await
    })
    .await;
    json!({"serviceAccountToken": token})
}

#[test]
fn a_job_finds_no_credential_and_cannot_register_again() {
    scenario("secrets", async |s| {
        // The canary shows that the search would find a token that was there.
        let pool = s.warm_pool("template: {spec: {containers: [{name: runner, env: [{name: CANARY, value: AREGCANARYCANARYCANARYCANARYX}]}]}}").await;
        let search = r#"
            pattern='AREG[A-Z]{25}|ghs_[0-9]+_|BEGIN [A-Z ]*PRIVATE KE[Y]'
            find / -type f ! -path '/proc/*' ! -path '/sys/*' ! -path '/dev/*' -size -1000k -exec grep -hoE "$pattern" {} + 2>/dev/null || true
            for file in /proc/[0-9]*/environ /proc/[0-9]*/cmdline; do tr '\0' '\n' 2>/dev/null <$file | grep -oE "$pattern" || true; done 2>/dev/null
            for file in environ mem maps; do ! head -c1 /proc/1/$file >/dev/null 2>&1 || echo "the agent's $file is open"; done
            [ ! -e /var/run/secrets/kubernetes.io ] || echo 'an API token is mounted'
            ! grep -E '^ *[0-9]+: [0-9A-F:]+ [0-9A-F:]+ 0A' /proc/net/tcp || echo 'a port is open'
        "#;
        let job = pool.run(search).await;
        let output = job.output();
        let mut found: Vec<&str> = output.lines().collect();
        found.dedup();
        assert_eq!((job.conclusion, found), (Some(Conclusion::Success), vec!["AREGCANARYCANARYCANARYCANARYX"]));

        // All that a job has: its pod's token, and the digest that anyone who reads pods can see.
        let (job, name) = pool.start(GATED).await;
        let pod = pool.pods().get(&name).await.unwrap();
        for secret in ["invented", &pod.annotations()["paddock.dev/agent"]] {
            assert_eq!(gateway(s, "hello", &pod, secret, identity_of(s, &name).await).await, 409);
            assert_eq!(gateway(s, "register", &pod, secret, gateway::register_request()).await, 401);
            assert_eq!(gateway(s, "retire", &pod, secret, Value::Null).await, 401);
        }
        assert_eq!(gateway(s, "report", &pod, "x", json!({"runnerVersion": "x".repeat(20_000)})).await, 413);
        pool.finish(job).await;

        let token =
            s.get::<Secret>("secret runner-token-build").await.unwrap().data.unwrap().remove("token").unwrap().0;
        let token = String::from_utf8(token).unwrap();
        let public =
            s.kubectl("get runnerpools,deployments,pods,events -o yaml").await + &controllers::log().await.unwrap();
        assert!(
            token.starts_with("AREG")
                && !public.contains(&token)
                && !public.contains("ghs_")
                && !public.contains("PRIVATE KEY")
        );
    });
}

#[test]
fn only_a_starting_pod_of_the_pool_gets_a_registration() {
    scenario("strangers", async |s| {
        // Its agent can reach no gateway, so this test can speak for the pod.
        let aliases = "[{ip: 127.0.0.1, hostnames: [paddock-gateway.paddock-system.svc]}]";
        let pool = s.pool("build", &format!("template: {{spec: {{hostAliases: {aliases}}}}}")).await;
        let member = pool
            .until("there is a pod and a token", |view| {
                view.pods.len() == 1 && view.status("tokenExpiresAt").is_string()
            })
            .await
            .pods
            .remove(0);

        // The best copy that can be made: the same labels, annotations and spec, under a name of the right form.
        let mut template = s.get::<Value>("deployment build").await.unwrap()["spec"]["template"].take();
        template["metadata"]["labels"]["pod-template-hash"] = "copy".into();
        let spec = json!({"selector": {"matchLabels": {"pod-template-hash": "copy"}}, "template": template});
        s.apply(
            &json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "build-copy"}, "spec": spec})
                .to_string(),
        )
        .await;
        let is_copy = |pod: &Pod| pod.name_any().starts_with("build-copy");
        let copy = pool
            .until("the copy exists", |view| view.pods.iter().any(is_copy))
            .await
            .pods
            .into_iter()
            .find(is_copy)
            .unwrap();

        let (members_token, copys_token) =
            (identity_of(s, &member.name_any()).await, identity_of(s, &copy.name_any()).await);
        assert_eq!(gateway(s, "hello", &copy, "secret", copys_token.clone()).await, 401);
        assert_eq!(gateway(s, "register", &copy, "secret", gateway::register_request()).await, 401);
        assert_eq!(gateway(s, "hello", &member, "secret", copys_token).await, 401);

        let answers = async |route, body: Value, wanted: u16| {
            let ask = async || {
                Some(gateway(s, route, &member, "secret", body.clone()).await)
                    .filter(|status| *status == wanted)
                    .ok_or(String::new())
            };
            eventually(&format!("{route} answers {wanted}"), ask).await
        };
        answers("hello", members_token, 200).await;
        answers("register", gateway::register_request(), 200).await;
        answers("report", json!({"listened": true}), 200).await;
        answers("register", gateway::register_request(), 403).await;
    });
}
