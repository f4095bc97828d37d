//! Speaks to the gateway, by way of the API server, as a pod's agent or as one who poses as it.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{Scenario, Value, eventually, json};

/// A template whose pods never run, so that a test can speak for them.
pub const NEVER_RUNS: &str = "{spec: {schedulerName: nobody}}";
const SECRET: &str = "the test's secret";

/// The body that an agent sends to the route `register`.
pub fn register_request() -> Value {
    json!({"architecture": "x64"})
}

/// Returns the HTTP status and the body.
pub async fn call(s: &Scenario, route: &str, pod: &Pod, secret: &str, body: Value) -> (u16, Value) {
    let call = json!({"caller": {"podUid": pod.uid(), "secret": secret}, "body": body});
    post(s, "paddock-gateway", &format!("v1/{route}"), call.to_string()).await
}

pub async fn post(s: &Scenario, service: &str, path: &str, json: String) -> (u16, Value) {
    let url = format!("/api/v1/namespaces/paddock-system/services/https:{service}:https/proxy/{path}");
    let request = http::Request::post(url).header("content-type", "application/json").body(json.into_bytes().into());
    let response = s.client.send(request.unwrap()).await.unwrap();
    let (status, body) = (response.status().as_u16(), response.into_body().collect_bytes().await.unwrap());
    (status, serde_json::from_slice(&body).unwrap_or_default())
}

/// Calls until the answer has `status`: the replica that is reached may not have caught up.
pub async fn until(s: &Scenario, route: &str, pod: &Pod, body: Value, status: u16) -> Value {
    let ask = async || match call(s, route, pod, SECRET, body.clone()).await {
        (given, answer) if given == status => Ok(answer),
        (given, _) => Err(given.to_string()),
    };
    eventually(&format!("{route} answers {status}"), ask).await
}

/// Says hello for `pod`, with a token that anyone who may edit its namespace can get.
pub async fn greet(s: &Scenario, pod: &Pod) {
    let bound = format!("--bound-object-kind=Pod --bound-object-name={}", pod.name_any());
    let token = s.kubectl(&format!("create token default --audience=paddock {bound}")).await;
    until(s, "hello", pod, json!({"serviceAccountToken": token}), 200).await;
}
