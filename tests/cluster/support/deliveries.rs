//! `workflow_job` deliveries: the simulator's, and a test's own.

use testbed::{control::Subscription, github::signature};

use super::{Order, Pool, Scenario, controllers, eventually, json};

pub const SECRET: &str = "the testbed's secret";

/// Turns deliveries on, and has the simulator send those for `pool`'s jobs.
pub async fn subscribe(s: &Scenario, pool: &Pool<'_>, unreliable: bool) {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "paddock-github-webhook"}, "stringData": {"secret": SECRET}});
    super::kubectl("paddock-system", &super::words("apply --server-side -f -"), &secret.to_string()).await.unwrap();
    for replica in controllers::replicas().await {
        let ping = async || post(s, &format!("pods/{replica}:8081"), "ping", Some(SECRET), "{}").await;
        eventually("the replica has the secret", async || {
            Some(ping().await).filter(|status| *status == 200).ok_or(String::new())
        })
        .await;
    }
    let address = controllers::kubectl("get service paddock-deliveries -o jsonpath={.spec.clusterIP}").await;
    let subscription = Subscription {
        url: format!("http://{address}/github"),
        secret: SECRET.into(),
        label: Some(pool.label()),
        unreliable,
    };
    s.order::<()>(Order::Subscribe(subscription)).await;
}

/// Of a job that GitHub does not have.
pub fn queued(pool: &Pool<'_>, id: u64) -> String {
    let job = json!({"id": id, "status": "queued", "labels": [pool.label()]});
    json!({"action": "queued", "workflow_job": job, "repository": {"full_name": "acme/app", "html_url": "http://10.77.0.1/acme/app"}}).to_string()
}

/// Returns the HTTP status.
pub async fn send(s: &Scenario, secret: Option<&str>, body: &str) -> u16 {
    post(s, "services/paddock-deliveries:http", "workflow_job", secret, body).await
}

async fn post(s: &Scenario, to: &str, event: &str, secret: Option<&str>, body: &str) -> u16 {
    let mut request = http::Request::post(format!("/api/v1/namespaces/paddock-system/{to}/proxy/github"))
        .header("x-github-event", event);
    if let Some(secret) = secret {
        request = request.header("x-hub-signature-256", signature(secret, body));
    }
    s.client.send(request.body(body.as_bytes().to_vec().into()).unwrap()).await.unwrap().status().as_u16()
}
