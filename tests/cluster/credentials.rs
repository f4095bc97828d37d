//! The token updater.

use std::time::{Duration, Instant};

use testbed::control::Credentials;

use crate::support::*;

async fn tokens_minted(s: &Scenario) -> usize {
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
fn no_call_comes_before_a_rate_limit_ends() {
    scenario("limited", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        for fault in [Fault::SecondaryRateLimit, Fault::RateLimit] {
            let (earlier, minted) = (s.requests().await.len(), tokens_minted(s).await);
            s.misbehave_for(fault, Duration::from_secs(10)).await;
            s.kubectl("delete secret runner-token-build").await;
            assert!(pool.fault("Authenticated", "RateLimited").await.contains("resumes at"));
            eventually("work resumes", async || {
                Some(tokens_minted(s).await).filter(|count| *count > minted).ok_or(String::new())
            })
            .await;
            let statuses: Vec<u16> = s.requests().await[earlier..].iter().map(|request| request.status).collect();
            assert_eq!(statuses.iter().filter(|status| **status >= 400).count(), 1, "{statuses:?}");
        }
    });
}
