//! The simulators of GitHub, Buildkite and Slack, as one server that takes orders for all of them.

use axum::Router;
use serde_json::{Value, json};

use crate::{
    buildkite::Buildkite,
    control::{Order, State},
    github::Simulator,
    slack::Slack,
};

#[derive(Clone)]
pub struct Simulators {
    pub github: Simulator,
    pub slack: Slack,
    buildkite: Buildkite,
}

impl Simulators {
    pub fn start() -> Self {
        Self { github: Simulator::start(), slack: Slack::default(), buildkite: Buildkite::default() }
    }

    pub fn routes(&self) -> Router {
        self.slack.routes().merge(self.buildkite.routes()).merge(self.github.routes())
    }

    /// Orders for Slack wait for an answer, so they go to [`Slack::obey`].
    pub fn obey(&self, order: Order) -> anyhow::Result<Value> {
        match order {
            Order::Buildkite(order) => return self.buildkite.obey(order),
            Order::State { label, account } => {
                let mut state: State =
                    serde_json::from_value(self.github.obey(Order::State { label: label.clone(), account })?)?;
                self.buildkite.add_to(&mut state, label.as_ref(), account);
                return Ok(json!(if label.is_none() { self.slack.add_to(state) } else { state }));
            }
            Order::QueuedLabels => {
                let at_github: Vec<String> = serde_json::from_value(self.github.obey(order)?)?;
                return Ok(json!([at_github, self.buildkite.queued_rules()].concat()));
            }
            Order::Misbehave { fault, account, lasting } => self.buildkite.misbehave(fault, account, lasting),
            Order::Behave { account } => self.buildkite.behave(account),
            _ => {}
        }
        self.github.obey(order)
    }
}
