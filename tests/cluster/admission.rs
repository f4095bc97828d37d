//! The webhook, the CRD's own rules, and the policy in the reconciler.

use crate::support::*;

#[test]
fn the_webhook_enforces_the_policy() {
    scenario("policy", async |s| {
        for (spec, field) in
            [("organization: acme-evil", "spec.organization"), ("repository: evil/acme", "spec.repository")]
        {
            let refusal = s.try_pool("build", spec).await.unwrap_err();
            assert!(refusal.contains(field) && refusal.contains(r#"organizationRule "acme""#), "{refusal}");
        }
        let refusal = s
            .try_pool("build", "{organization: evil, githubUrl: 'https://evil.invalid', labels: ['a,b']}")
            .await
            .unwrap_err();
        for field in ["spec.organization:", "spec.githubUrl:", "spec.labels[0]:"] {
            assert!(refusal.contains(field), "{refusal}");
        }

        let said = s.try_pool("build", "{organization: ACME, template: {spec: {restartPolicy: Never}}}").await.unwrap();
        assert!(said.contains("Warning: spec.template.spec.restartPolicy"), "{said}");
        Pool::new(s, "build").settled().await;
    });
}

#[test]
fn the_crd_holds_its_shape_by_itself() {
    scenario("shape", async |s| {
        let pool = s.pool("build", "replicas: 0").await;
        for (refusal, words) in [
            (s.try_pool("both", "{organization: acme, repository: acme/app}").await, "exactly one"),
            (s.try_pool(&"x".repeat(47), "replicas: 0").await, "at most 46"),
            (pool.try_edit("organization: ACME").await, "organization is immutable"),
            (pool.try_edit("githubUrl: http://10.77.0.1").await, "githubUrl is immutable"),
            (pool.try_edit("sharedCredential: app").await, "needs registration: JIT"),
            (s.try_pool("group", "{repository: acme/app, runnerGroup: a}").await, "no runner groups"),
            (pool.try_edit("drainTimeout: 1d").await, "such as 90s"),
            (pool.try_edit("maxRunnerPods: 0").await, "greater than or equal to 1"),
        ] {
            let refusal = refusal.unwrap_err();
            assert!(refusal.contains(words) && !refusal.contains("admission webhook"), "{refusal}");
        }
        s.kubectl("apply --dry-run=server -f crds").await;
    });
}

#[test]
fn a_pool_that_the_policy_now_forbids_is_drained() {
    scenario_alone("tighten", async |s| {
        let pool = s.warm_pool("replicas: 2").await;
        let (job, _) = pool.start(GATED).await;

        controllers::set_policy("githubUrls: [http://10.77.0.1]\norganisationRule: other").await;
        let warned = async || {
            s.try_pool("other", "replicas: 0")
                .await
                .and_then(|said| if said.contains("organisationRule") { Ok(said) } else { Err(said) })
        };
        eventually("the typo is reported", async || {
            s.kubectl("delete runnerpool other --ignore-not-found").await;
            warned().await
        })
        .await;
        eventually("and on the ConfigMap", async || {
            let events = controllers::kubectl("get events --field-selector reason=PolicyInvalid").await;
            if events.contains("organisationRule") { Ok(()) } else { Err(events) }
        })
        .await;
        assert!(pool.view().await.is_ready(), "a broken policy changes nothing");

        controllers::set_policy("githubUrls: [http://10.77.0.1]\norganizationRule: other").await;
        assert!(pool.fault("Ready", "PolicyDenied").await.contains("organizationRule"));
        let view =
            pool.until("only the job's runner is left", |view| view.pods.len() == 1 && view.runners.len() == 1).await;
        assert_eq!(view.condition("Stalled")["status"], "True");
        pool.finish(job).await;

        controllers::restore().await;
        pool.settled().await;
    });
}

#[test]
fn the_certificates_mend_themselves() {
    scenario_alone("certs", async |_| {
        let ca = async || {
            controllers::kubectl(r"get secret paddock-ca --ignore-not-found -o jsonpath={.data.tls\.crt}").await
        };
        let bundle = async || {
            controllers::kubectl(
                "get validatingwebhookconfiguration paddock -o jsonpath={.webhooks[0].clientConfig.caBundle}",
            )
            .await
        };
        let before = ca().await;
        controllers::kubectl("delete secret paddock-ca").await;
        controllers::kubectl(r#"patch validatingwebhookconfiguration paddock --type=json -p [{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]"#).await;
        eventually("both are back", async || {
            Some([ca().await, bundle().await]).filter(|both| *both == [&*before; 2]).ok_or(String::new())
        })
        .await;
    });
}
