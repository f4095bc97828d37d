//! The client against the testbed's GitHub simulator.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use chrono::TimeDelta;
use paddock_api::{ClusterId, OwnerLabel, PoolKey, Reason, RunnerPool, Scope};
use paddock_runtime::Error;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use testbed::{
    control::{Fault, Order, RequestShape, State},
    github::Simulator,
    in_process::ORIGIN,
    scaleset_client,
};
use tokio::time::sleep;

use crate::{
    access::Access,
    clients::Clients,
    in_process::{World, clock, secret},
    quota::Quotas,
    request::Priority,
    scale_set::{FoundScaleSet, ScaleSetSpec},
    session::JobEvent,
};

struct Github {
    world: World,
    quotas: Arc<Quotas>,
    access: Access,
}

impl Github {
    async fn start() -> Self {
        let (world, quotas) = (World::start().await, Quotas::new(clock(), || {}));
        let clients = Clients::new(world.http(), quotas.clone(), clock());
        let acme = Scope::Organization("acme".into());
        let access =
            clients.access(ORIGIN.parse().unwrap(), acme, secret(&world.app.secret), "app", Priority::Urgent).unwrap();
        Self { world, quotas, access }
    }

    fn order<T: DeserializeOwned>(&self, order: Order) -> T {
        self.world.testbed.order(order)
    }

    fn misbehave(&self, fault: Fault) {
        self.world.misbehave(fault);
    }

    async fn register(&self, name: &str) -> Result<(), Error> {
        self.access.generate_jit_config(name, None, &["a".into()]).await.map(drop)
    }

    async fn update(&self, set: &FoundScaleSet, spec: &ScaleSetSpec) -> Result<(), Error> {
        let live = self.access.find_scale_set(Some(set.id), spec).await?.unwrap();
        self.access.update_scale_set(&live, spec).await
    }
}

fn owner() -> OwnerLabel {
    OwnerLabel::new(&ClusterId("cluster".into()), &PoolKey::new("ci", "build"))
}

fn spec(mut fields: Value) -> ScaleSetSpec {
    fields["organization"] = "acme".into();
    let pool = json!({
        "apiVersion": "paddock.dev/v1alpha1", "kind": "RunnerPool",
        "metadata": {"namespace": "ci", "name": "build"}, "spec": fields,
    });
    ScaleSetSpec::of(&serde_json::from_value::<RunnerPool>(pool).unwrap(), owner())
}

#[tokio::test(start_paused = true)]
async fn each_bucket_stops_only_its_own_calls() {
    for (fault, open) in [
        (Fault::RateLimit, [false, true]),
        (Fault::RegistrationRateLimit, [true, false]),
        (Fault::SecondaryRateLimit, [false, false]),
    ] {
        let github = Github::start().await;
        github.misbehave(fault);
        for name in ["first", "second"] {
            assert_eq!([github.access.runners().await.is_ok(), github.register(name).await.is_ok()], open, "{fault:?}");
        }
        assert_eq!([github.access.check_rate().is_ok(), github.access.check_registration_rate().is_ok()], open);
        let State { requests, .. } = github.order(Order::State { label: None, account: None });
        assert_eq!(requests.iter().filter(|request| request.status >= 400).count(), 1, "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_registration_leaves_the_reserve_and_the_gauge_of_core_alone() {
    let github = Github::start().await;
    github.order::<()>(Order::Spend { account: github.world.app.account, leaving: 100 });
    github.access.runners().await.unwrap();
    github.register("one").await.unwrap();
    let left: Vec<i64> = github.quotas.levels(testbed::now()).iter().map(|level| level.hourly.remaining).collect();
    assert_eq!(left, [99]);
    assert!(Access { priority: Priority::Background, ..github.access }.runners().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn the_quota_in_a_401_pauses_nothing() {
    let github = Github::start().await;
    github.misbehave(Fault::ColdTokens);
    github.access.runners().await.unwrap();
    assert!(github.quotas.pauses(testbed::now()).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_list_of_several_pages_is_read_whole_and_costs_nothing_while_it_is_unchanged() {
    let github = Github::start().await;
    (0..250).for_each(|number| github.order(Order::AddRunner { name: number.to_string(), labels: vec!["a".into()] }));
    for _ in 0..2 {
        assert_eq!(github.access.runners().await.unwrap().len(), 250);
    }
    assert_eq!(github.world.statuses("/actions/runners"), [200, 200, 200, 304, 304, 304]);
    assert_eq!(github.access.counted_calls.load(Relaxed), 3);
}

#[tokio::test(start_paused = true)]
async fn a_scale_sets_name_group_and_labels_follow_its_spec() {
    let (github, first) = (Github::start().await, spec(json!({"labels": ["old"]})));
    let set = github.access.create_scale_set(&first).await.unwrap();
    github.update(&set, &first).await.unwrap();
    let shapes: Vec<RequestShape> = github.order(Order::RequestShapes { account: github.world.app.account });
    assert!(set.is_marked && shapes.iter().all(|it| !it.route.starts_with("PUT") && !it.route.starts_with("PATCH")));

    let edited = spec(json!({"labels": ["new"], "scaleSetName": "renamed", "runnerGroup": "team-a"}));
    github.update(&set, &edited).await.unwrap();
    let live = github.order::<State>(Order::State { label: None, account: None }).scale_sets.remove(0);
    assert_eq!((&*live.name, &*live.group), ("renamed", "team-a"));
    assert_eq!(live.labels, ["renamed", "ci/build", "new", owner().as_str()]);

    for _ in 0..2 {
        github.access.delete_scale_set(set.id, None).await.unwrap();
    }
    assert!(github.access.find_scale_set(Some(set.id), &edited).await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn an_old_enterprise_server_may_drop_our_labels_and_not_the_users() {
    let (github, plain) = (Github::start().await, spec(json!({})));
    github.misbehave(Fault::OldEnterpriseServer);
    let set = github.access.create_scale_set(&plain).await.unwrap();
    let found = github.access.find_scale_set(None, &plain).await.unwrap().unwrap();
    assert!(found.id == set.id && !found.is_marked);
    assert_eq!(github.access.create_scale_set(&plain).await.unwrap_err().reason, Reason::NameConflict);
    github.update(&set, &plain).await.unwrap();

    let problem = github.update(&set, &spec(json!({"labels": ["gpu"]}))).await.unwrap_err();
    assert!(problem.reason == Reason::LabelsRefused && problem.message.contains("labels gpu,"), "{problem}");
}

#[tokio::test(start_paused = true)]
async fn a_refused_admin_token_is_renewed_within_the_call() {
    let Github { access, .. } = &Github::start().await;
    let dead = json!({"url": format!("{}/broker/", access.client.github), "token": "dead"});
    let (dead, until) = (serde_json::from_value(dead).unwrap(), testbed::now() + TimeDelta::hours(1));
    access.client.service_auths.insert(access.scope.api_path(), dead, until);
    access.create_scale_set(&spec(json!({}))).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_session_outlives_its_token_and_its_successor_hears_what_was_not_acknowledged() {
    let github = Github::start().await;
    github.misbehave(Fault::ShortTokens);
    let (access, labels) = (&github.access, vec!["ci-build".into()]);
    let set = access.create_scale_set(&spec(json!({}))).await.unwrap();
    let (mut first, _) = access.open_session(set.id, "first", None).await.unwrap();
    github.order::<Value>(Order::Queue { repository: "acme/app".into(), labels, script: String::new(), count: 1 });
    tokio::time::sleep(Duration::from_secs(9)).await;
    let message = first.next(1, access).await.unwrap().unwrap();
    assert_eq!(message.jobs[0].1, JobEvent::Assigned);

    let (mut second, _) = access.open_session(set.id, "second", Some(&first.id)).await.unwrap();
    assert_eq!(second.next(1, access).await.unwrap().as_ref(), Some(&message));
    second.acknowledge(&message, access).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn its_requests_are_those_of_githubs_own_client() {
    let github = Github::start().await;
    let access = &github.access;
    [Fault::ShortTokens, Fault::OldEnterpriseServer].into_iter().for_each(|fault| github.misbehave(fault));
    assert!(access.find_scale_set(None, &spec(json!({}))).await.unwrap().is_none());
    let set = access.create_scale_set(&spec(json!({}))).await.unwrap();
    github.update(&set, &spec(json!({"runnerGroup": "team-a"}))).await.unwrap();
    let (mut session, _) = access.open_session(set.id, "paddock", None).await.unwrap();
    let labels = vec!["ci-build".into()];
    github.order::<Value>(Order::Queue { repository: "acme/app".into(), labels, script: String::new(), count: 1 });
    sleep(Duration::from_secs(9)).await;
    for _ in ["offered", "assigned"] {
        let message = session.next(1, access).await.unwrap().unwrap();
        session.acquire(&message, access).await.unwrap();
        session.acknowledge(&message, access).await.unwrap();
    }
    access.generate_member_config("pod", set.id).await.unwrap();
    access.delete(&access.scale_set_member("pod", set.id).await.unwrap().unwrap()).await.unwrap();
    access.delete_scale_set(set.id, Some(&session.id)).await.unwrap();
    let ours: Vec<RequestShape> = github.order(Order::RequestShapes { account: github.world.app.account });

    // The Go client is another process, so it needs a socket and the real time.
    let theirs = std::thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(go_clients_requests()));
    assert_eq!(scaleset_client::differences(&ours, &theirs.join().unwrap()), [""; 0]);
}

async fn go_clients_requests() -> Vec<RequestShape> {
    let (listener, simulator) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Simulator::start());
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, simulator.routes()).into_future());
    let order = async |order| simulator.obey(order);
    scaleset_client::run(order, &url, "go", &[Fault::OldEnterpriseServer]).await.unwrap().shapes
}
