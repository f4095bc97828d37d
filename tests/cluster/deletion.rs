//! The finalizer.

use crate::support::*;

#[test]
fn a_deleted_pool_leaves_nothing_and_takes_nothing_else() {
    scenario("delete", async |s| {
        let (pool, neighbour) = (s.pool("build", "replicas: 2").await, s.pool("build-2", "replicas: 1").await);
        let (ours, neighbours) = (pool.settled().await.runners.remove(0), neighbour.settled().await.one("idle"));
        // More than a page of others' runners, and behind them one of ours that has no pod to retire it.
        let elsewhere = format!("{}-elsewhere", s.namespace);
        for index in 0..100 {
            s.order::<()>(Order::AddRunner { name: format!("{elsewhere}-{index}"), labels: vec![elsewhere.clone()] })
                .await;
        }
        let foreign = format!("build-{elsewhere}");
        s.order::<()>(Order::AddRunner {
            name: foreign.clone(),
            labels: vec![pool.label(), "paddock-owner-0123456789abcdef".into()],
        })
        .await;
        s.order::<()>(Order::AddRunner { name: format!("{}-left", s.namespace), labels: ours.labels }).await;

        s.kubectl("delete runnerpool build").await;
        let view = pool.view().await;
        assert_eq!(view.runners.iter().map(|runner| &runner.name).collect::<Vec<_>>(), [&foreign]);
        assert_eq!(s.kubectl("get pods,deployments,replicasets,secrets -l paddock.dev/pool=build -o name").await, "");
        assert_eq!(neighbour.settled().await.one("idle"), neighbours);

        for name in (0..100).map(|index| format!("{elsewhere}-{index}")).chain([foreign]) {
            s.order::<()>(Order::EraseRunner { name, silently: false }).await;
        }
    });
}

#[test]
fn nothing_stays_at_github_whichever_is_deleted_first() {
    scenario("no-key", async |s| {
        let pools = [s.pool("token", "replicas: 1").await, s.pool("set", "registration: ScaleSet").await];
        let left_at_github = async |pool: &Pool<'_>| {
            let state = pool.github().await;
            state.runners.len() + state.scale_sets.len()
        };
        for pool in &pools {
            pool.settled().await;
        }
        s.kubectl("delete secret github-credentials").await;
        pools[0].fault("Authenticated", "SecretNotFound").await;
        s.kubectl("delete runnerpools --all").await;
        assert_eq!([left_at_github(&pools[0]).await, left_at_github(&pools[1]).await], [0, 0]);

        s.store("github-credentials", &json!(s.credentials.secret)).await;
        let pool = s.warm_pool("{registration: ScaleSet, replicas: 0}").await;
        assert_eq!(left_at_github(&pool).await, 1);
        s.kubectl(&format!("delete namespace {} --wait=false", s.namespace)).await;
        pool.gone().await;
        assert_eq!(left_at_github(&pool).await, 0);
    });
}

#[test]
fn a_scale_set_that_was_left_behind_can_be_adopted_or_deleted_unless_it_is_in_use() {
    scenario("left-set", async |s| {
        let (used, left) = (format!("{}-used", s.namespace), format!("{}-left", s.namespace));
        let pool = |name| format!("{{registration: ScaleSet, replicas: 0, scaleSetName: {name}}}");
        s.order::<()>(Order::AddScaleSet { name: left.clone() }).await;
        s.warm_pool(&pool(&used)).await;
        let (rival, heir) = (s.pool("rival", &pool(&used)).await, s.pool("heir", &pool(&left)).await);
        rival.fault("Ready", "NameConflict").await;
        let refusal = s.paddock("runners delete-scale-set rival").await;
        assert!(refusal.code == 3 && refusal.err.contains("may be in use"), "{refusal:?}");

        let message = heir.fault("Ready", "NameConflict").await;
        program("paddock", &words(message.split_once("with: paddock ").unwrap().1), "").await.into_result().unwrap();
        heir.settled().await;

        let sets = async || {
            s.order::<testbed::control::State>(Order::State { label: None, account: Some(s.account()) })
                .await
                .scale_sets
        };
        let id_of = async |name: &str| sets().await.iter().find(|set| set.name == name).map(|set| set.id);
        let (id, is_joined) = (id_of(&used).await, |view: &View| view.condition("Connected")["reason"] == "Joined");
        rival.edit("existingScaleSet: Adopt").await;
        rival.until("it waits for the session", is_joined).await;
        Pool::new(s, "build").edit("existingScaleSet: Join").await;
        rival.until("it has the set", |view| view.condition("Connected")["reason"] == "SessionOpen").await;
        s.kubectl("delete runnerpool build").await;
        assert_eq!(id_of(&used).await, id);
        s.kubectl("delete runnerpool rival").await;
        assert_eq!(id_of(&used).await, None);
    });
}

#[test]
fn deletion_ends_when_the_credential_is_unusable() {
    scenario("bad-key", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        let pod = pool.view().await.one("idle");
        s.store("github-credentials", &json!({"token": "ghp_revoked"})).await;
        s.kubectl("delete runnerpool build --wait=false").await;
        assert!(pool.gone().await.pods.is_empty());
        assert!(pool.event("RunnersRemain", &pod).await.contains("CredentialRejected"));
    });
}

#[test]
fn deletion_ends_when_github_stays_down() {
    scenario_alone("stays-down", async |s| {
        controllers::kubectl("set env deployment/paddock PADDOCK_DEREGISTER_TIMEOUT=8s").await;
        controllers::steady().await;
        // A short drainTimeout spares us the 30 s in which the agent tries to retire.
        let pool = s.warm_pool("drainTimeout: 10s").await;
        let pod = pool.view().await.one("idle");
        s.misbehave(Fault::ApiOutage).await;
        s.kubectl("delete runnerpool build --wait=false").await;
        pool.until("the pool says what it waits for", |view| {
            view.condition("Ready")["message"].to_string().contains("503")
        })
        .await;
        pool.gone().await;
        assert!(pool.event("RunnersRemain", &pod).await.contains("GitHubUnavailable"));
    });
}
