//! Sends a job's record to one of the policy's webhooks, signed as GitHub signs its own deliveries.

use std::{sync::Arc, time::Duration};

use aws_lc_rs::hmac;
use http::{StatusCode, header::CONTENT_TYPE};
use hyper::body::Bytes;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use paddock_api::{Reason, RunnerPoolSpec, Time, policy::PolicyInForce};
use paddock_core::{job::FinishedJob, secret};
use paddock_runtime::{Error, Http, KeyedMutex, Live, NoAnswer, Retry};
use serde::Serialize;
use serde_json::json;

use super::follow_up::{FollowUp, Notifier};

const TIMEOUT: Duration = Duration::from_secs(10);

pub struct WebhookNotifier {
    pub http: Arc<dyn Http>,
    pub policy: Live<PolicyInForce>,
    /// The Secrets of the controller's namespace.
    pub secrets: Api<Secret>,
    /// One lock for each pool and webhook keeps requests in order. During an outage only the first is retried.
    pub locks: KeyedMutex,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    #[serde(flatten)]
    job: &'a FinishedJob,
    held_until: Option<Time>,
}

impl Notifier for WebhookNotifier {
    const KEY: &str = "webhook";
    /// The webhook's name in the policy.
    type State = String;

    fn plan(&self, spec: &RunnerPoolSpec, job: &FinishedJob) -> Option<String> {
        Some(spec.notifications.as_ref().filter(|wanted| wanted.applies_to(job.result))?.webhook.as_ref()?.name.clone())
    }

    async fn deliver(&self, follow_up: &FollowUp, name: String) {
        let job = &follow_up.job;
        let body = json!(Document { job, held_until: follow_up.decided_hold_state().await.held_until() }).to_string();
        let _guard = self.locks.lock(&format!("{name} for {}", job.pool_key())).await;
        let missed = format!("was not reported to webhook {name}");
        follow_up.retry(Reason::NotificationFailed, &missed, || self.attempt(job, &name, &body)).await;
    }
}

impl WebhookNotifier {
    async fn attempt(&self, job: &FinishedJob, name: &str, body: &str) -> Result<(), Error> {
        let failed = |message: String| Error::new(Reason::NotificationFailed, message);
        let in_force = self.policy.load_full();
        let policy = in_force.policy.as_ref().ok_or_else(|| failed("there is no valid policy".into()))?;
        let endpoint =
            policy.webhook(&job.namespace, name).map_err(|fault| Error::new(Reason::PolicyDenied, fault.message))?;
        let signature = hex::encode(hmac::sign(&self.key(&endpoint.secret_name).await?, body.as_bytes()));
        let request = http::Request::post(endpoint.url.as_str())
            .header(CONTENT_TYPE, "application/json")
            .header("x-paddock-delivery", &job.id)
            .header("x-paddock-signature-256", format!("sha256={signature}"))
            .body(Bytes::from(body.to_owned()));
        let request = request.map_err(|error| failed(error.to_string()).with_retry(Retry::Never))?;
        match self.http.send(request, TIMEOUT).await.map_err(|NoAnswer(cause)| failed(cause))?.status() {
            status if status.is_success() => Ok(()),
            status
                if status.is_server_error()
                    || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS) =>
            {
                Err(failed(format!("it answers {status}")))
            }
            status => {
                Err(failed(format!("it answers {status}; check its url and secret in the policy"))
                    .with_retry(Retry::Never))
            }
        }
    }

    async fn key(&self, name: &str) -> Result<hmac::Key, Error> {
        let secret = self.secrets.get_opt(name).await?;
        let is_text = |value: &String| !value.contains(char::REPLACEMENT_CHARACTER);
        let value =
            secret.and_then(|secret| secret::value(&secret.data?, &["secret"])).filter(is_text).ok_or_else(|| {
                let namespace = self.secrets.namespace().unwrap_or_default();
                Error::new(
                    Reason::SecretNotFound,
                    format!("an administrator must create Secret {namespace}/{name}, with text under the key secret"),
                )
            })?;
        Ok(hmac::Key::new(hmac::HMAC_SHA256, value.as_bytes()))
    }
}
