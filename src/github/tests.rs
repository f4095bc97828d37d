//! The client against the testbed's GitHub simulator, on loopback.

use std::{sync::Arc, time::Duration};

use chrono::{TimeDelta, Utc};
use http::Method;
use k8s_openapi::ByteString;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use testbed::{
    control::{AccountId, Credentials, Fault, Order, RequestShape, State},
    github::Simulator,
    scaleset_client,
};

use super::{
    auth::Client,
    credential::Credential,
    request::Request,
    transport::{Transport, http_client},
    *,
};
use crate::api::{
    GithubUrl, Reason, RunnerPool, Scope,
    names::{ClusterId, OwnerLabel},
};

struct Github {
    simulator: Simulator,
    account: AccountId,
    quotas: Arc<Quotas>,
    access: Access,
}

impl Github {
    async fn start() -> Self {
        let (listener, simulator) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Simulator::start());
        let url: GithubUrl = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        tokio::spawn(axum::serve(listener, simulator.routes()).into_future());
        let Credentials { account, secret } = serde_json::from_value(simulator.obey(Order::NewApp).unwrap()).unwrap();
        let data = secret.into_iter().map(|(key, value)| (key, ByteString(value.into()))).collect();
        let (http, quotas) = (http_client(reqwest::Client::builder().no_proxy()).unwrap(), Arc::<Quotas>::default());
        let (credential, transport) =
            (Credential::parse("app", &data).unwrap(), Transport::new(&url, http.clone()).unwrap());
        let access = Access {
            client: Arc::new(Client::new(url, credential, transport, http, quotas.clone())),
            scope: Scope::Organization("acme".into()),
            secret_name: "app".into(),
            priority: Priority::Urgent,
            secret_version: String::new(),
        };
        Self { simulator, account, quotas, access }
    }

    fn order<T: DeserializeOwned>(&self, order: Order) -> T {
        serde_json::from_value(self.simulator.obey(order).unwrap()).unwrap()
    }

    fn misbehave(&self, fault: Fault) {
        self.order(Order::Misbehave { fault, account: None, lasting: None })
    }

    async fn register(&self, name: &str) -> Result<(), Refusal> {
        let runner = NewRunner { name, group: None, labels: vec!["a".into()], mark: &Mark::Label(owner()) };
        self.access.just_in_time(&runner).await.map(drop)
    }

    async fn update(&self, set: &FoundScaleSet, spec: &ScaleSetSpec) -> Result<(), Refusal> {
        let live = self.access.find_scale_set(Some(set.id), spec).await?.unwrap();
        self.access.update_scale_set(&live, spec).await
    }
}

fn owner() -> OwnerLabel {
    OwnerLabel::new(&ClusterId("cluster".into()), &crate::api::PoolKey::new("ci", "build"))
}

fn spec(mut fields: Value) -> ScaleSetSpec {
    fields["organization"] = "acme".into();
    let pool = json!({
        "apiVersion": "paddock.dev/v1alpha1", "kind": "RunnerPool",
        "metadata": {"namespace": "ci", "name": "build"}, "spec": fields,
    });
    ScaleSetSpec::of(&serde_json::from_value::<RunnerPool>(pool).unwrap(), owner())
}

#[tokio::test]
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

#[tokio::test]
async fn a_registration_leaves_the_reserve_and_the_gauge_of_core_alone() {
    let github = Github::start().await;
    github.order::<()>(Order::Spend { account: github.account, leaving: 100 });
    github.access.runners().await.unwrap();
    github.register("one").await.unwrap();
    let left: Vec<i64> = github.quotas.levels(Utc::now()).iter().map(|level| level.hourly.remaining).collect();
    assert_eq!(left, [99]);
    assert!(github.access.at(Priority::Background).runners().await.is_err());
}

#[tokio::test]
async fn the_quota_in_a_401_pauses_nothing() {
    let github = Github::start().await;
    github.misbehave(Fault::ColdTokens);
    github.access.runners().await.unwrap();
    assert!(github.quotas.pauses(Utc::now()).is_empty());
}

#[tokio::test]
async fn an_answer_says_whether_it_is_unchanged() {
    let github = Github::start().await;
    let list = Request::new(Method::GET, github.access.runners_path("")).conditional();
    for unchanged in [false, true] {
        assert_eq!(github.access.call(list.clone()).await.unwrap().unchanged, unchanged);
    }
}

#[tokio::test]
async fn a_scale_sets_name_group_and_labels_follow_its_spec() {
    let (github, first) = (Github::start().await, spec(json!({"labels": ["old"]})));
    let set = github.access.create_scale_set(&first).await.unwrap();
    github.update(&set, &first).await.unwrap();
    let shapes: Vec<RequestShape> = github.order(Order::RequestShapes { account: github.account });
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

#[tokio::test]
async fn an_old_enterprise_server_may_drop_our_labels_and_not_the_users() {
    let (github, plain) = (Github::start().await, spec(json!({})));
    github.misbehave(Fault::OldEnterpriseServer);
    let set = github.access.create_scale_set(&plain).await.unwrap();
    let found = github.access.find_scale_set(None, &plain).await.unwrap().unwrap();
    assert!(found.id == set.id && !found.is_marked);
    assert_eq!(github.access.create_scale_set(&plain).await.unwrap_err().problem.reason, Reason::NameConflict);
    github.update(&set, &plain).await.unwrap();

    let problem = github.update(&set, &spec(json!({"labels": ["gpu"]}))).await.unwrap_err().problem;
    assert!(problem.reason == Reason::LabelsRefused && problem.message.contains("labels gpu,"), "{problem}");
}

#[tokio::test]
async fn a_refused_admin_token_is_renewed_within_the_call() {
    let Github { access, .. } = &Github::start().await;
    let dead = json!({"url": format!("{}/broker/", access.client.github), "token": "dead"});
    let (dead, until) = (serde_json::from_value(dead).unwrap(), Utc::now() + TimeDelta::hours(1));
    access.client.memory.tenants.lock().await.keep(access.scope.api_path(), dead, until);
    access.create_scale_set(&spec(json!({}))).await.unwrap();
}

#[tokio::test]
async fn a_session_outlives_its_token_and_its_successor_hears_what_was_not_acknowledged() {
    let github = Github::start().await;
    github.misbehave(Fault::ShortTokens);
    let (access, labels) = (&github.access, vec!["ci-build".into()]);
    let set = access.create_scale_set(&spec(json!({}))).await.unwrap();
    let (mut first, _) = access.open_session(set.id, "first", None).await.unwrap();
    github.order::<Value>(Order::Queue { repository: "acme/app".into(), labels, script: String::new(), count: 1 });
    tokio::time::sleep(Duration::from_secs(9)).await;
    let message = first.next(1, access).await.unwrap().unwrap();
    assert_eq!(message.jobs[0].1, JobNews::Assigned);

    let (mut second, _) = access.open_session(set.id, "second", Some(&first.id)).await.unwrap();
    assert_eq!(second.next(1, access).await.unwrap().as_ref(), Some(&message));
    second.acknowledge(&message, access).await.unwrap();
}

#[tokio::test]
async fn its_requests_are_those_of_githubs_own_client() {
    let github = Github::start().await;
    let (access, url) = (&github.access, github.access.client.github.to_string());
    let ours = async {
        [Fault::ShortTokens, Fault::OldEnterpriseServer].into_iter().for_each(|fault| github.misbehave(fault));
        assert!(access.find_scale_set(None, &spec(json!({}))).await?.is_none());
        let set = access.create_scale_set(&spec(json!({}))).await?;
        github.update(&set, &spec(json!({"runnerGroup": "team-a"}))).await?;
        let (mut session, _) = access.open_session(set.id, "paddock", None).await?;
        let labels = vec!["ci-build".into()];
        github.order::<Value>(Order::Queue { repository: "acme/app".into(), labels, script: String::new(), count: 1 });
        tokio::time::sleep(Duration::from_secs(9)).await;
        for _ in ["offered", "assigned"] {
            let message = session.next(1, access).await?.unwrap();
            session.acquire(&message, access).await?;
            session.acknowledge(&message, access).await?;
        }
        let mark = &Mark::ScaleSet { id: Some(set.id), prefix: String::new() };
        access.just_in_time(&NewRunner { name: "pod", group: None, labels: Vec::new(), mark }).await?;
        access.delete(&access.runner("pod", mark).await?.unwrap()).await?;
        access.delete_scale_set(set.id, Some(&session.id)).await
    };
    let order = async |order| github.simulator.obey(order);
    let (ours, go) = tokio::join!(ours, scaleset_client::run(order, &url, "go", &[Fault::OldEnterpriseServer]));
    ours.unwrap();
    let shapes: Vec<RequestShape> = github.order(Order::RequestShapes { account: github.account });
    assert_eq!(scaleset_client::differences(&shapes, &go.unwrap().shapes), [""; 0]);
}
