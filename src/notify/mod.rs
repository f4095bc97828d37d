//! What follows a job's end: a Slack message, a signed webhook, a re-run.
//!
//! The reconciler only files an [`errand`], so it never waits for any of these. The leader's
//! [`outbox`] then runs each errand until it is done. A message is sent at least once, and twice only
//! if its answer is lost or the leader dies before noting it. A job is re-run at most once.

mod errand;
mod outbox;
mod outcome;
mod patience;
mod rerun;
pub mod slack;
mod webhook;

use std::time::Duration;

pub use self::outbox::{file, run};
use self::{outbox::Backlog, patience::Lanes};
use crate::github::USER_AGENT;

const TIMEOUT: Duration = Duration::from_secs(10);

/// What all errands share.
pub struct Couriers {
    pub slack: slack::Client,
    backlog: Backlog,
    channels: Lanes,
    webhooks: Lanes,
}

impl Couriers {
    /// `http` brings the proxy and the roots of trust.
    pub fn new(slack_url: &url::Url, http: reqwest::ClientBuilder) -> reqwest::Result<Self> {
        let slack = slack::Client::new(slack_url, client(http)?);
        Ok(Self { slack, backlog: Backlog::default(), channels: Lanes::default(), webhooks: Lanes::default() })
    }

    pub fn reconfigure(&self, http: reqwest::ClientBuilder) -> reqwest::Result<()> {
        *self.slack.http.lock() = client(http)?;
        Ok(())
    }

    fn http(&self) -> reqwest::Client {
        self.slack.http.lock().clone()
    }
}

fn client(builder: reqwest::ClientBuilder) -> reqwest::Result<reqwest::Client> {
    builder.timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).http1_only().user_agent(USER_AGENT).build()
}
