//! `workflow_job` webhooks. As at GitHub, each is sent by itself, and none is ever sent again.

use std::time::Duration;

use aws_lc_rs::hmac;
use serde_json::json;

use super::world::{Job, ORGANIZATION};
use crate::control::{Status, Subscription};

pub struct Subscriber {
    subscription: Subscription,
    http: reqwest::Client,
    random: fastrand::Rng,
}

impl Subscriber {
    pub fn new(subscription: Subscription) -> reqwest::Result<Self> {
        let http = crate::http_trusting(b"")?.no_proxy().timeout(Duration::from_secs(10)).build()?;
        Ok(Self { subscription, http, random: fastrand::Rng::with_seed(1) })
    }

    pub fn tell(&mut self, job: &Job) {
        if self.subscription.label.as_ref().is_some_and(|label| !job.view.labels.contains(label)) {
            return;
        }
        let late = Duration::from_millis(self.random.u64(500..4000));
        let delays = match self.random.u8(..10) {
            0 if self.subscription.unreliable => vec![],
            1 if self.subscription.unreliable => vec![Duration::ZERO, late],
            2 if self.subscription.unreliable => vec![late],
            _ => vec![Duration::ZERO],
        };
        let body = payload(job);
        for delay in delays {
            let request =
                self.http.post(&self.subscription.url).header("content-type", "application/json").body(body.clone());
            let request = request
                .header("x-github-event", "workflow_job")
                .header("x-hub-signature-256", signature(&self.subscription.secret, &body));
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                request.send().await
            });
        }
    }
}

pub fn signature(secret: &str, body: &str) -> String {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes());
    tag.as_ref().iter().fold("sha256=".into(), |text, byte| format!("{text}{byte:02x}"))
}

/// The part of GitHub's payload that is about the job and where it runs.
fn payload(Job { view, repository, .. }: &Job) -> String {
    // A job that is cancelled in the queue can come with no labels.
    let labels = if view.status == Status::Completed && view.runner.is_none() { &[][..] } else { &view.labels };
    let job = json!({"id": view.id, "run_id": view.run_id, "status": view.status, "conclusion": view.conclusion, "labels": labels, "runner_name": view.runner});
    json!({
        "action": view.status,
        "workflow_job": job,
        "repository": {"full_name": repository.0, "html_url": format!("http://{}/{}", crate::NODE_IP, repository.0)},
        "organization": {"login": ORGANIZATION},
        "enterprise": {"slug": "acme-corp"},
    })
    .to_string()
}
