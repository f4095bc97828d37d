//! The simulator against GitHub's own OpenAPI description, and its strictness where that is silent.

#![allow(clippy::unwrap_used)]

use std::sync::LazyLock;

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::Method;
use serde_json::{Value, json};
use testbed::{
    control::{Credentials, Fault, Order},
    github::Simulator,
};

/// The description's paths and components, with OpenAPI 3.0's `nullable` put into JSON Schema's terms.
static DESCRIPTION: LazyLock<Value> = LazyLock::new(|| {
    let path = testbed::cache().join("tools/github-openapi.json");
    let text = std::fs::read(path).expect("`make unit` fetches GitHub's OpenAPI description");
    let mut description: Value = serde_json::from_slice(&text).unwrap();
    admit_nulls(&mut description);
    description
});

fn admit_nulls(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(admit_nulls),
        Value::Object(fields) => {
            fields.values_mut().for_each(admit_nulls);
            if fields.get("nullable") == Some(&Value::Bool(true)) {
                *schema = json!({"anyOf": [schema.take(), {"type": "null"}]});
            }
        }
        _ => {}
    }
}

fn departures(method: &Method, route: &str, status: u16, body: &Value) -> Vec<String> {
    let documented = &DESCRIPTION["paths"][route][method.as_str().to_lowercase()]["responses"][status.to_string()];
    let shared = documented["$ref"].as_str().and_then(|path| DESCRIPTION.pointer(path.trim_start_matches('#')));
    let documented = shared.unwrap_or(documented);
    assert!(documented.is_object(), "GitHub does not document {status} for {method} {route}");
    let schema = match &documented["content"]["application/json"]["schema"] {
        Value::Null => json!({"type": "null"}),
        schema => json!({"allOf": [schema], "components": {"schemas": DESCRIPTION["components"]["schemas"]}}),
    };
    let validator = jsonschema::draft4::options().should_validate_formats(true).build(&schema).unwrap();
    validator.iter_errors(body).map(|error| error.to_string()).collect()
}

struct Github {
    simulator: Simulator,
    api: String,
    app: Credentials,
}

impl Github {
    async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let simulator = Simulator::start();
        tokio::spawn(axum::serve(listener, simulator.routes()).into_future());
        let app = serde_json::from_value(simulator.obey(Order::NewApp).unwrap()).unwrap();
        Self { simulator, api: format!("{url}/api/v3"), app }
    }

    fn jwt(&self, issued: i64, expires: i64) -> String {
        let (now, key) = (
            chrono::Utc::now().timestamp(),
            EncodingKey::from_rsa_pem(self.app.secret["app-private-key"].as_bytes()).unwrap(),
        );
        let claims = json!({"iss": self.app.secret["app-id"], "iat": now + issued, "exp": now + expires});
        jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key).unwrap()
    }

    async fn call(&self, method: Method, path: &str, token: &str) -> (u16, Value) {
        let response = self.send(method, path, token).await;
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    async fn send(&self, method: Method, path: &str, token: &str) -> reqwest::Response {
        let client = reqwest::Client::builder().tls_certs_only([]).no_proxy().user_agent("test").build().unwrap();
        let mut request = client.request(method, format!("{}{path}", self.api)).bearer_auth(token);
        if path.ends_with("jitconfig") {
            request = request.json(&json!({"name": "jit", "runner_group_id": 1, "labels": ["gpu"]}));
        }
        request.send().await.unwrap()
    }

    /// Calls `route` with `id` for its last parameter, and requires the body that GitHub documents.
    async fn checked(&self, method: Method, route: &str, id: &Value, token: &str) -> Value {
        let fill = |part: &str| match part {
            "{org}" | "{owner}" | "{username}" => "acme".into(),
            "{repo}" => "app".into(),
            "{version}" => id.as_str().unwrap().into(),
            _ if part.starts_with('{') => id.to_string(),
            _ => part.to_owned(),
        };
        let (status, body) =
            self.call(method.clone(), &route.split('/').map(fill).collect::<Vec<_>>().join("/"), token).await;
        assert!((200..300).contains(&status), "{method} {route}: {status} {body}");
        assert_eq!(departures(&method, route, status, &body), [""; 0], "{method} {route}");
        body
    }

    async fn installation_token(&self) -> String {
        let installation =
            self.checked(Method::GET, "/orgs/{org}/installation", &Value::Null, &self.jwt(-60, 540)).await;
        let minted = self
            .checked(
                Method::POST,
                "/app/installations/{installation_id}/access_tokens",
                &installation["id"],
                &self.jwt(-60, 540),
            )
            .await;
        minted["token"].as_str().unwrap().into()
    }
}

#[tokio::test]
async fn every_successful_body_is_as_github_describes_it() {
    let (github, none) = (Github::start().await, Value::Null);
    let token = github.installation_token().await;
    github.checked(Method::GET, "/repos/{owner}/{repo}/installation", &none, &github.jwt(-60, 540)).await;
    github.checked(Method::GET, "/users/{username}", &none, &token).await;
    github.checked(Method::GET, "/orgs/{org}/actions/runner-groups", &none, &token).await;
    for scope in ["/orgs/{org}", "/repos/{owner}/{repo}"] {
        github.checked(Method::POST, &format!("{scope}/actions/runners/registration-token"), &none, &token).await;
        github.checked(Method::POST, &format!("{scope}/actions/runners/generate-jitconfig"), &none, &token).await;
        github.checked(Method::GET, &format!("{scope}/actions/runners"), &none, &token).await;
        for version in ["2.335.0", "2.336.0"] {
            let route = format!("{scope}/actions/runners/deprecations/{{version}}");
            github.checked(Method::GET, &route, &version.into(), &token).await;
        }
    }

    github.simulator.obey(Order::AddRunner { name: "one".into(), labels: vec!["gpu".into()] }).unwrap();
    let mut listed = github.checked(Method::GET, "/orgs/{org}/actions/runners", &none, &token).await;
    for method in [Method::GET, Method::DELETE] {
        github.checked(method, "/orgs/{org}/actions/runners/{runner_id}", &listed["runners"][0]["id"], &token).await;
    }

    let queue = Order::Queue { repository: "acme/app".into(), labels: Vec::new(), script: String::new(), count: 1 };
    let job = github.simulator.obey(queue).unwrap()[0].clone();
    assert_eq!(github.call(Method::POST, &format!("/repos/acme/app/actions/jobs/{job}/rerun"), &token).await.0, 403);
    github.simulator.obey(Order::Cancel { job: job.as_u64().unwrap() }).unwrap();
    assert!(github.checked(Method::GET, "/repos/{owner}/{repo}", &none, &token).await["id"].is_u64());
    assert_eq!(github.checked(Method::GET, "/orgs/{org}/repos", &none, &token).await[0]["full_name"], "acme/app");
    assert_eq!(
        github.checked(Method::GET, "/repos/{owner}/{repo}/actions/runs", &none, &token).await["total_count"],
        1
    );
    github.checked(Method::GET, "/repos/{owner}/{repo}/actions/runs/{run_id}", &job, &token).await;
    github.checked(Method::GET, "/repos/{owner}/{repo}/actions/runs/{run_id}/jobs", &job, &token).await;
    github.checked(Method::POST, "/repos/{owner}/{repo}/actions/jobs/{job_id}/rerun", &job, &token).await;

    listed["runners"][0]["busy"] = "no".into();
    assert_eq!(departures(&Method::GET, "/orgs/{org}/actions/runners", 200, &listed).len(), 1, "the check can fail");
}

#[tokio::test]
async fn it_lists_repositories_and_runs_with_the_latest_first() {
    let github = Github::start().await;
    let token = github.installation_token().await;
    let queue = |repository: &str| {
        let order = Order::Queue { repository: repository.into(), labels: Vec::new(), script: String::new(), count: 1 };
        github.simulator.obey(order).unwrap()[0].as_u64().unwrap()
    };
    let [first, _, second, cancelled, _] = ["acme/b", "acme/a", "acme/b", "acme/b", "acme/c"].map(queue);
    github.simulator.obey(Order::Cancel { job: cancelled }).unwrap();
    let each = |list: &Value, key: &str| list.as_array().unwrap().iter().map(|it| it[key].clone()).collect::<Value>();

    let (_, repositories) = github.call(Method::GET, "/orgs/acme/repos?sort=pushed&per_page=2", &token).await;
    assert_eq!(each(&repositories, "full_name"), json!(["acme/c", "acme/b"]));
    for (status, ids) in [("queued", json!([second, first])), ("in_progress", json!([]))] {
        let (_, runs) = github.call(Method::GET, &format!("/repos/acme/b/actions/runs?status={status}"), &token).await;
        assert_eq!(each(&runs["workflow_runs"], "id"), ids);
    }
    github
        .simulator
        .obey(Order::Misbehave { fault: Fault::NoActionsPermission, account: None, lasting: None })
        .unwrap();
    for (path, status) in [("/repos/acme/b/actions/runs", 403), ("/orgs/acme/repos", 200)] {
        assert_eq!(github.call(Method::GET, path, &token).await.0, status, "{path}");
    }
}

#[tokio::test]
async fn registration_has_a_quota_of_its_own_and_a_401_shows_the_anonymous_one() {
    let github = Github::start().await;
    let token = github.installation_token().await;
    let quota = async |method, path: &str, token: &str| {
        let response = github.send(method, &format!("/orgs/acme/actions/runners{path}"), token).await;
        let [resource, remaining, limit] = ["resource", "remaining", "limit"]
            .map(|name| response.headers()[format!("x-ratelimit-{name}")].to_str().unwrap().to_owned());
        format!("{} {resource} {remaining}/{limit}", response.status().as_u16())
    };
    let only = |fault| {
        github.simulator.obey(Order::Behave { account: None }).unwrap();
        github.simulator.obey(Order::Misbehave { fault, account: None, lasting: None }).unwrap();
    };
    only(Fault::RateLimit);
    assert_eq!(quota(Method::GET, "", &token).await, "403 core 0/5000");
    assert_eq!(quota(Method::POST, "/generate-jitconfig", &token).await, "201 actions_runner_registration 9999/10000");
    only(Fault::RegistrationRateLimit);
    assert_eq!(quota(Method::GET, "", &token).await, "200 core 4999/5000");
    assert_eq!(quota(Method::POST, "/generate-jitconfig", &token).await, "403 actions_runner_registration 0/10000");
    assert_eq!(quota(Method::GET, "", "ghs_unknown").await, "401 core 0/60");
}

#[tokio::test]
async fn it_refuses_what_github_refuses() {
    let github = Github::start().await;
    let forged = format!(
        "{}.{}",
        github.jwt(-60, 540).rsplit_once('.').unwrap().0,
        github.jwt(-61, 540).rsplit_once('.').unwrap().1
    );
    for (jwt, words) in [
        (github.jwt(-60, 700), "too far in the future"),
        (github.jwt(-600, -1), "('exp')"),
        (github.jwt(60, 540), "('iat')"),
        (forged, "could not be decoded"),
    ] {
        let (status, body) = github.call(Method::GET, "/orgs/acme/installation", &jwt).await;
        assert!(status == 401 && body["message"].as_str().unwrap().contains(words), "{body}");
    }

    let token = github.installation_token().await;
    assert_eq!(github.call(Method::GET, "/orgs/acme/actions/runners", &github.jwt(-60, 540)).await.0, 401);
    for path in ["/orgs/other/actions/runners", "/orgs/acme/actions/runners/", "/orgs/acme/actions/runners/1"] {
        assert_eq!(github.call(Method::GET, path, &token).await.0, 404, "{path}");
    }
    assert_eq!(github.call(Method::GET, "/enterprises/acme-corp/actions/runners", &token).await.0, 403);
    for status in [201, 409] {
        assert_eq!(
            github.call(Method::POST, "/repos/acme/app/actions/runners/generate-jitconfig", &token).await.0,
            status
        );
    }
    for index in 0..101 {
        github.simulator.obey(Order::AddRunner { name: index.to_string(), labels: Vec::new() }).unwrap();
    }
    for (query, count) in [("", 30), ("?per_page=500", 100), ("?per_page=100&page=2", 1), ("?name=7", 1)] {
        let (_, page) = github.call(Method::GET, &format!("/orgs/acme/actions/runners{query}"), &token).await;
        assert_eq!(page["runners"].as_array().unwrap().len(), count, "{query}");
    }
    github.simulator.obey(Order::Misbehave { fault: Fault::RateLimit, account: None, lasting: None }).unwrap();
    assert_eq!(github.call(Method::GET, "/orgs/acme/actions/runners", &token).await.0, 403);
}
