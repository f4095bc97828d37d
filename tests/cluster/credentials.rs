//! Credentials, and the Secret with the registration token. The providers' own tests have the cases that need no pod.

use std::time::Instant;

use crate::support::*;

#[test]
fn a_deleted_or_damaged_token_is_replaced() {
    scenario("damage", async |s| {
        s.misbehave(Fault::ColdTokens).await;
        let pool = s.warm_pool("replicas: 1").await;
        assert_eq!(pool.events("CredentialRejected").await, [""; 0]);
        let pod = pool.view().await.one("idle");
        let token =
            async || s.get::<Value>("secret runner-token-build").await.unwrap_or_default()["data"]["token"].take();
        for damage in [
            "delete secret runner-token-build",
            r#"patch secret runner-token-build -p {"data":{"token":"eA=="}}"#,
            r#"patch secret runner-token-build -p {"data":{"token":"eA=="},"immutable":true}"#,
            "annotate secret runner-token-build paddock.dev/expires-at-",
        ] {
            let before = token().await;
            s.kubectl(damage).await;
            let mended = async || {
                Some(token().await)
                    .filter(|now| now.is_string() && *now != before && *now != "eA==")
                    .ok_or(String::new())
            };
            eventually(&format!("the token is mended after {damage}"), mended).await;
        }
        assert_eq!(pool.settled().await.one("idle"), pod, "a new token must not roll the pods");
        pool.run("true").await;
        pool.settled().await;
    });
}

#[test]
fn a_bad_credential_is_named_and_the_pool_heals_with_it() {
    scenario("credential", async |s| {
        let pool = s.pool("build", "credentialSecretName: later").await;
        let message = pool.fault("Ready", "SecretNotFound").await;
        assert!(message.contains("create secret generic") && message.contains("Secret later"), "{message}");
        s.store("later", &json!(s.credentials.secret)).await;
        let fixed = Instant::now();
        pool.until("the pool is ready", View::is_ready).await;
        measured("Ready after the Secret is made", fixed);
    });
}

#[test]
fn a_changed_credential_is_tested_at_once() {
    scenario("rotate", async |s| {
        let pools = [s.pool("token", "replicas: 1").await, s.pool("jit", "registration: JIT").await];
        for pool in &pools {
            pool.settled().await;
        }
        let next: Credentials = s.order(Order::NewApp).await;
        let mismatched =
            json!({"app-id": s.credentials.secret["app-id"], "app-private-key": next.secret["app-private-key"]});
        let stored = Instant::now();
        s.store("github-credentials", &mismatched).await;
        for pool in &pools {
            pool.fault("Authenticated", "CredentialRejected").await;
        }
        measured("a bad credential is reported", stored);
        let before = pools[0].run("true").await.runner.unwrap();
        pools[0]
            .until("the old token registers another pod", |view| view.names("idle").iter().any(|pod| *pod != before))
            .await;

        // As ARC's users have it: its key names, a client id, and a key from Windows.
        let (id, key) = (format!("Iv23li{}\n", next.account.0), next.secret["app-private-key"].replace('\n', "\r\n"));
        let stored = Instant::now();
        s.store("github-credentials", &json!({"github_app_id": id, "github_app_private_key": key})).await;
        for pool in &pools {
            pool.until("the new credential works", |view| view.condition("Authenticated")["status"] == "True").await;
        }
        measured("a new credential is in use", stored);
        // With the old App gone, runners can come only from the new one.
        s.misbehave(Fault::Outage).await;
        for pool in &pools {
            pool.edit("labels: [rotated]").await;
            pool.until("a runner of the new App listens", |view| {
                view.runners
                    .iter()
                    .any(|runner| runner.labels.contains(&"rotated".into()) && runner.status == Presence::Online)
            })
            .await;
        }
    });
}
