//! Many teams on one installation.

use kube::ResourceExt;

use crate::support::*;

fn policy(s: &Scenario, lent: &str) -> String {
    let rules = "organizationRule: acme, repositoryRule: acme/a-.*, labelRule: a-.*, runnerGroupRule: team-a";
    let entry = format!("{{match: {}, {rules}, maxRunnerPods: 2, sharedCredentials: [{lent}]}}", s.namespace);
    format!("githubUrls: [http://10.77.0.1]\nnamespaces: [{entry}]")
}

const BORROWER: &str = "registration: JIT, sharedCredential: acme-app, defaultLabels: false";

#[test]
fn a_tenant_on_a_shared_credential_gets_runners_and_nothing_else() {
    scenario_alone("tenant", async |s| {
        s.kubectl("delete secret github-credentials").await;
        controllers::enforce(&policy(s, "acme-app")).await;
        for (spec, words) in [
            (format!("{{{BORROWER}, repository: acme/b-app}}"), "spec.repository"),
            (format!("{{{BORROWER}, runnerGroup: team-a, labels: [b-gpu]}}"), "spec.labels[0]"),
            (format!("{{{BORROWER}, runnerGroup: team-a, labels: [team-b/build]}}"), "reserved"),
            (format!("{{{BORROWER}, runnerGroup: team-b}}"), "spec.runnerGroup"),
            (format!("{{{BORROWER}}}"), "spec.runnerGroup"),
            ("{registration: JIT, sharedCredential: paddock-ca}".into(), "spec.sharedCredential"),
            ("{sharedCredential: acme-app}".into(), "needs registration: JIT"),
        ] {
            let refusal = s.try_pool("build", &spec).await.unwrap_err();
            assert!(refusal.contains(words), "{spec}: {refusal}");
        }
        let elsewhere = kubectl("default", &words("apply --dry-run=server -f config/samples/minimal.yaml"), "").await;
        assert!(elsewhere.unwrap_err().contains("metadata.namespace"));

        let said = s.try_pool("build", &format!("{{{BORROWER}, runnerGroup: team-a, replicas: 3}}")).await.unwrap();
        assert!(said.contains("only 2 pods"), "{said}");
        let pool = Pool::new(s, "build");
        pool.fault("Ready", "SecretNotFound").await;
        controllers::store("Secret", "acme-app", json!(s.credentials.secret)).await;
        let view = pool
            .until("the pool is at the policy's limit", |view| view.is_ready() && view.names("idle").len() == 2)
            .await;
        assert!(view.pods.len() == 2 && view.condition("Clamped")["reason"] == "PolicyLimit", "{view}");
        assert_eq!(s.kubectl("get secrets -o name").await, "");

        // The tenant can speak for its own pods, and edit them.
        let spec = format!("{{{BORROWER}, runnerGroup: team-a, template: {}}}", gateway::NEVER_RUNS);
        let puppets = s.pool("puppet", &spec).await;
        let puppet = puppets.until("there is a pod", |view| view.pods.len() == 1).await.pods.remove(0);
        let in_group =
            |group| format!("annotate --overwrite pod {} paddock.dev/runner-group{group}", puppet.name_any());
        s.kubectl(&in_group("=team-b")).await;
        gateway::greet(s, &puppet).await;
        gateway::until(s, "register", &puppet, gateway::register_request(), 403).await;
        assert!(puppets.view().await.runners.is_empty());
        s.kubectl(&in_group("=team-a")).await;
        let given = gateway::until(s, "register", &puppet, gateway::register_request(), 200).await;
        assert_eq!(given.as_object().unwrap().keys().collect::<Vec<_>>(), ["jitConfig"]);
        // Nor can it spend the quota by asking again and again.
        gateway::until(s, "register", &puppet, gateway::register_request(), 503).await;
        assert!(s.requests().await.iter().filter(|call| call.status == 409).count() < 10);
        s.kubectl("delete runnerpool puppet").await;

        // A loan that is withdrawn still serves to retire the runners.
        let (job, _) = pool.start(GATED).await;
        controllers::enforce(&policy(s, "")).await;
        assert!(pool.fault("Ready", "PolicyDenied").await.contains("sharedCredentials"));
        pool.until("only the job's runner is left", |view| view.pods.len() == 1 && view.runners.len() == 1).await;
        pool.finish(job).await;
        s.kubectl("delete runnerpool build").await;
        pool.event("Deregistered", "").await;
    });
}

async fn may(s: &Scenario, who: &str, action: &str) -> bool {
    s.try_kubectl(&words(&format!("auth can-i {action} --as {who}")), "").await.is_ok()
}

#[test]
fn the_usual_roles_cover_pools() {
    scenario("roles", async |s| {
        for (role, user) in [("view", "viewer"), ("edit", "editor")] {
            s.kubectl(&format!("create rolebinding {role} --clusterrole={role} --user={user}")).await;
        }
        eventually("the bindings hold", async || {
            may(s, "editor", "create runnerpools").await.then_some(()).ok_or(String::new())
        })
        .await;
        for (who, action, allowed) in [
            ("viewer", "list runnerpools", true),
            ("viewer", "create runnerpools", false),
            ("editor", "patch runnerpools --subresource=scale", true),
            ("editor", "patch runnerpools --subresource=status", false),
        ] {
            assert_eq!(may(s, who, action).await, allowed, "{who}: {action}");
        }
    });
}

#[test]
fn it_runs_with_rights_in_named_namespaces_only() {
    scenario_alone("narrow", async |s| {
        for namespace in [&s.namespace, "default"] {
            kubectl(namespace, &words("apply -f config/namespaced/grant.yaml"), "").await.unwrap();
        }
        let overlay = checkout().join(".testbed-namespaced");
        std::fs::create_dir_all(&overlay).unwrap();
        std::fs::write(
            overlay.join("kustomization.yaml"),
            format!("{{resources: [../.testbed{}], components: [../config/namespaced]}}", testbed::suffix()),
        )
        .unwrap();
        let manifests = controllers::kubectl("kustomize .testbed-namespaced").await;
        std::fs::remove_dir_all(overlay).unwrap();
        let prune = "--prune -l app.kubernetes.io/part-of=paddock --prune-allowlist=rbac.authorization.k8s.io/v1/ClusterRoleBinding";
        kubectl("paddock-system", &words(&format!("apply -f - {prune}")), &manifests).await.unwrap();
        controllers::kubectl(&format!("set env deployment/paddock PADDOCK_NAMESPACES=default,{}", s.namespace)).await;
        controllers::steady().await;

        let controller = "system:serviceaccount:paddock-system:paddock";
        for action in [
            "list secrets --all-namespaces",
            "get secrets --namespace kube-system",
            "create pods --namespace paddock-system",
        ] {
            assert!(!may(s, controller, action).await, "{action}");
        }
        let outside = kubectl("kube-public", &words("apply --dry-run=server -f config/samples/minimal.yaml"), "").await;
        assert!(outside.unwrap_err().contains("--namespaces"));

        let pool = s.warm_pool("replicas: 1").await;
        pool.event("JobSucceeded", &pool.run("true").await.runner.unwrap()).await;
        s.kubectl("delete secret github-credentials").await;
        pool.fault("Authenticated", "SecretNotFound").await;
        s.store("github-credentials", &json!(s.credentials.secret)).await;
        s.kubectl("delete runnerpool build").await;
        assert!(pool.view().await.runners.is_empty());
        for pod in controllers::replicas().await {
            assert!(!controllers::kubectl(&format!("logs {pod}")).await.contains("forbidden"));
        }
    });
}
