//! The token updater.

use std::time::Instant;

use crate::support::*;

pub async fn tokens_minted(s: &Scenario) -> usize {
    s.requests()
        .await
        .iter()
        .filter(|request| request.path.ends_with("/registration-token") && request.status == 201)
        .count()
}

#[test]
fn pods_register_after_many_tokens_have_expired() {
    scenario("expiry", async |s| {
        for fault in [Fault::ShortTokens, Fault::ClockSkew] {
            s.misbehave(fault).await;
        }
        let pool = s.warm_pool("replicas: 1").await;
        let pod = pool.view().await.one("idle");
        // Each lasts 8 s and is replaced after about 4, so by now at least three have expired.
        eventually("six tokens are minted", async || {
            Some(tokens_minted(s).await).filter(|count| *count >= 6).ok_or(String::new())
        })
        .await;
        assert_eq!(pool.settled().await.one("idle"), pod, "a refresh must not roll the pods");

        s.kubectl("scale runnerpool build --replicas=3").await;
        pool.settled().await;
        assert_eq!(pool.events("RegistrationFailed").await, [""; 0]);
    });
}

#[test]
fn a_deleted_or_damaged_token_is_replaced() {
    scenario("damage", async |s| {
        s.misbehave(Fault::ColdTokens).await;
        let pool = s.warm_pool("replicas: 1").await;
        assert_eq!(pool.events("CredentialRejected").await, [""; 0]);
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
        pool.run("true").await;
        pool.settled().await;
    });
}

#[test]
fn each_bad_credential_has_its_reason_and_heals() {
    scenario("credential", async |s| {
        let good = json!(s.credentials.secret);
        let anothers_key = &s.order::<Credentials>(Order::NewApp).await.secret["app-private-key"];
        let secrets = [
            ("SecretNotFound", "create secret generic", None),
            ("SecretKeyMissing", "add the .pem file", Some(json!({"app-id": good["app-id"]}))),
            (
                "CredentialRejected",
                "a current key of that App",
                Some(json!({"app-id": good["app-id"], "app-private-key": anothers_key})),
            ),
        ];
        for (index, (reason, cure, values)) in secrets.into_iter().enumerate() {
            let name = format!("pool-{index}");
            if let Some(values) = values {
                s.store(&name, &values).await;
            }
            let pool = s.pool(&name, &format!("credentialSecretName: {name}")).await;
            let message = pool.fault("Ready", reason).await;
            assert!(message.contains(cure) && message.contains(&format!("Secret {name}")), "{message}");
            s.store(&name, &good).await;
            recovers(&pool, reason).await;
        }

        for (fault, reason, cure) in [
            (Fault::Uninstalled, "AppNotInstalled", "install the App"),
            (Fault::NoPermission, "PermissionDenied", "Self-hosted runners (write)"),
        ] {
            s.misbehave(fault).await;
            let pool = s.pool(&reason.to_lowercase(), "replicas: 1").await;
            assert!(pool.fault("Ready", reason).await.contains(cure));
            s.behave().await;
            recovers(&pool, reason).await;
        }
    });
}

async fn recovers(pool: &Pool<'_>, from: &str) {
    let fixed = Instant::now();
    pool.until("the credential works", |view| view.condition("Authenticated")["status"] == "True").await;
    measured(&format!("Authenticated after mending {from}"), fixed);
    pool.until("the pool is ready", |view| view.is_ready()).await;
    measured(&format!("Ready after mending {from}"), fixed);
}

#[test]
fn an_unknown_organization_is_named_as_such() {
    scenario_alone("unknown", async |s| {
        controllers::set_policy("githubUrls: [http://10.77.0.1]").await;
        eventually("the policy is loaded", async || s.try_pool("build", "organization: amce").await).await;
        let pool = Pool::new(s, "build");
        assert!(
            pool.fault("Ready", "OrganizationNotFound").await.contains("no account named amce; check the spelling")
        );

        // The scope is immutable, so the cure is another pool.
        s.kubectl("delete runnerpool build").await;
        recovers(&s.pool("build", "organization: acme").await, "OrganizationNotFound").await;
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

#[test]
fn pools_with_copies_of_a_credential_share_its_tokens() {
    scenario("copies", async |s| {
        s.store("copy", &json!({"github_app_id": s.credentials.secret["app-id"], "github_app_private_key": s.credentials.secret["app-private-key"]})).await;
        s.misbehave(Fault::ShortTokens).await;
        for (name, secret) in [("a", "github-credentials"), ("b", "copy"), ("c", "copy"), ("d", "copy")] {
            s.pool(name, &format!("{{replicas: 0, credentialSecretName: {secret}}}")).await.settled().await;
        }
        let shared = async || {
            let tokens = s.kubectl("get secrets -l paddock.dev/pool -o jsonpath={..data.token}").await;
            let tokens = words(&tokens);
            if tokens.len() == 4 && tokens.iter().all(|token| *token == tokens[0]) {
                Ok(())
            } else {
                Err(String::new())
            }
        };
        eventually("they have come to renew together", shared).await;
        assert_eq!(s.requests().await.iter().filter(|request| request.path.ends_with("/installation")).count(), 1);
    });
}
