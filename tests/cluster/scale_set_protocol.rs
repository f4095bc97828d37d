//! What Paddock says to the Actions service, and what comes of it.

use testbed::{
    control::{Job, RequestShape, State},
    scaleset_client,
};

use crate::support::*;

async fn queue(s: &Scenario, label: &str) {
    let job =
        Order::Queue { repository: "acme/app".into(), labels: vec![label.into()], script: "true".into(), count: 1 };
    s.order::<Vec<u64>>(job).await;
}

/// The latest job that asks for `label`.
async fn job(s: &Scenario, label: &str) -> Job {
    s.order::<State>(Order::State { label: Some(label.into()), account: Some(s.account()) }).await.jobs.pop().unwrap()
}

async fn run(s: &Scenario, label: &str) {
    queue(s, label).await;
    let passed = async || {
        let job = job(s, label).await;
        if job.conclusion == Some(Conclusion::Success) { Ok(()) } else { Err(format!("{job:?}")) }
    };
    eventually(&format!("a job for {label} has passed"), passed).await;
}

async fn set_shows(pool: &Pool<'_>, what: &str, test: impl Fn(&ScaleSet) -> bool) -> ScaleSet {
    let look = async || {
        let set = pool.github().await.scale_sets.pop();
        set.clone().filter(&test).ok_or(format!("{set:?}"))
    };
    eventually(what, look).await
}

#[test]
fn an_edit_of_the_labels_routes_jobs_by_the_new_one_and_not_the_old() {
    scenario("relabel", async |s| {
        let [old, new] = ["old", "new"].map(|label| format!("{}-{label}", s.namespace));
        let pool = s.warm_pool(&format!("{{registration: ScaleSet, labels: [{old}]}}")).await;
        run(s, &old).await;
        let before = set_shows(&pool, "it has the old label", |set| set.labels.contains(&old)).await;

        pool.edit(&format!("labels: [{new}]")).await;
        let after = set_shows(&pool, "it has the new label", |set| set.labels.contains(&new)).await;
        assert!(after.id == before.id && !after.labels.contains(&old), "{after:?}");
        queue(s, &old).await;
        run(s, &new).await;
        let stranded = job(s, &old).await;
        assert_eq!(stranded.status, Status::Queued, "the earlier job would have run first");
        s.order::<()>(Order::Cancel { job: stranded.id }).await;
    });
}

#[test]
fn paddocks_requests_are_those_of_githubs_own_client() {
    scenario("protocol", async |s| {
        // With these, jobs must be acquired and the session must be refreshed.
        s.misbehave(Fault::OldEnterpriseServer).await;
        s.misbehave(Fault::ShortTokens).await;
        let shapes = async || s.order::<Vec<RequestShape>>(Order::RequestShapes { account: s.account() }).await;
        let pool = s.warm_pool("{registration: ScaleSet, replicas: 1}").await;
        run(s, &format!("{}-build", s.namespace)).await;
        pool.edit("runnerGroup: team-a").await;
        set_shows(&pool, "its group follows", |set| set.group == "team-a").await;
        let is_refresh = |shape: &RequestShape| shape.route.starts_with("PATCH") && shape.route.contains("/sessions/");
        eventually("the session is refreshed", async || {
            shapes().await.into_iter().find(is_refresh).ok_or(String::new())
        })
        .await;
        pool.settled().await;
        s.kubectl("delete runnerpool build --wait=false").await;
        pool.gone().await;

        let proxy = std::fs::read_to_string(testbed::cluster_directory().join("github-proxy")).unwrap();
        let (order, name) = (async |order| Ok(s.order(order).await), format!("{}-go", s.namespace));
        let go = scaleset_client::run(order, &proxy, &name, &[Fault::OldEnterpriseServer]).await.unwrap();
        assert_eq!(scaleset_client::differences(&shapes().await, &go.shapes), [""; 0]);
    });
}
