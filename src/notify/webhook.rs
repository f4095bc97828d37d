//! Sends a job's outcome to one of the policy's webhooks, signed as GitHub signs its own.

use aws_lc_rs::hmac;
use http::{StatusCode, header::CONTENT_TYPE};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde::Serialize;

use super::{
    errand::text,
    outcome::{Fate, Outcome},
    patience::{Failure, persevere},
};
use crate::{
    api::{Problem, Reason, Time},
    runtime::Context,
    secret,
    text::root_cause,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    #[serde(flatten)]
    outcome: &'a Outcome,
    held_until: Option<Time>,
}

pub async fn send(outcome: &Outcome, name: &str, context: &Context) {
    let held_until = if let Fate::Held { until } = outcome.decided_fate(context).await { Some(until) } else { None };
    let body = text(&Document { outcome, held_until });
    let _turn = context.couriers.webhooks.turn(&format!("{name} for {}", outcome.key())).await;
    let missed = format!("was not reported to webhook {name}");
    persevere(outcome, (Reason::NotificationFailed, &missed), context, || attempt(outcome, name, &body, context)).await;
}

async fn attempt(outcome: &Outcome, name: &str, body: &str, context: &Context) -> Result<(), Failure> {
    let in_force = context.policy();
    let policy = in_force.policy.as_ref().ok_or_else(|| Failure::Passing("there is no valid policy".into()))?;
    let endpoint = policy.webhook(&outcome.namespace, name).map_err(|fault| Failure::Final(fault.message))?;
    let signature = hex::encode(hmac::sign(&key(&endpoint.secret_name, context).await?, body.as_bytes()));
    let request = context.couriers.http().post(endpoint.url.clone()).header(CONTENT_TYPE, "application/json");
    let request = request
        .header("x-paddock-delivery", &outcome.id)
        .header("x-paddock-signature-256", format!("sha256={signature}"));
    // Only the root cause is quoted, because the address may hold a secret.
    let answer = request
        .body(body.to_owned())
        .send()
        .await
        .map_err(|error| Failure::Passing(root_cause(&error.without_url())))?;
    match answer.status() {
        status if status.is_success() => Ok(()),
        status
            if status.is_server_error()
                || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS) =>
        {
            Err(Failure::Passing(format!("it answers {status}")))
        }
        status => Err(Failure::Final(format!("it answers {status}; check its url and secret in the policy"))),
    }
}

async fn key(name: &str, context: &Context) -> Result<hmac::Key, Failure> {
    let home = &context.options.namespace;
    let secret = Api::<Secret>::namespaced(context.client.clone(), home).get_opt(name).await;
    let secret = secret.map_err(|error| Failure::Passing(Problem::from(error).message))?;
    let is_text = |value: &String| !value.contains(char::REPLACEMENT_CHARACTER);
    match secret.and_then(|secret| secret::value(&secret.data?, &["secret"])).filter(is_text) {
        None => Err(Failure::Passing(format!(
            "an administrator must create Secret {home}/{name}, with text under the key secret"
        ))),
        Some(value) => Ok(hmac::Key::new(hmac::HMAC_SHA256, value.as_bytes())),
    }
}
