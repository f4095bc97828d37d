//! A scenario's orders to the simulators, and its questions to them.

use std::time::Duration;

use serde::de::DeserializeOwned;
use testbed::control::{AccountId, NodeAction, State};

use super::{Fault, Order, Request, Scenario, eventually};

impl Scenario {
    /// Scenarios that are about timing turn this off, and a job then takes 2 to 8 s to reach its runner.
    pub async fn dispatch_at_once(&self, at_once: bool) {
        self.order(Order::DispatchAtOnce { account: self.account(), at_once }).await
    }

    pub fn account(&self) -> AccountId {
        self.credentials.account
    }

    pub async fn order<T: DeserializeOwned>(&self, order: Order) -> T {
        self.github.order(&order).await.unwrap()
    }

    pub async fn act_on_node(&self, action: NodeAction, node: &str) {
        self.github.act_on_node(action, node).await.unwrap();
    }

    /// Makes GitHub misbehave towards this scenario alone, until [`Self::behave`].
    pub async fn misbehave(&self, fault: Fault) {
        self.order(Order::Misbehave { fault, account: Some(self.account()), lasting: None }).await
    }

    pub async fn misbehave_for(&self, fault: Fault, lasting: Duration) {
        self.order(Order::Misbehave { fault, account: Some(self.account()), lasting: Some(lasting) }).await
    }

    pub async fn behave(&self) {
        self.order(Order::Behave { account: Some(self.account()) }).await
    }

    /// The calls made with this scenario's App.
    pub async fn requests(&self) -> Vec<Request> {
        self.order::<State>(Order::State { label: Some(String::new()), account: Some(self.account()) }).await.requests
    }

    /// Waits for a call that passes `test`, and returns all the calls.
    pub async fn called(&self, what: &str, test: impl Fn(&Request) -> bool) -> Vec<Request> {
        let look = async || {
            let all = self.requests().await;
            if all.iter().any(&test) { Ok(all) } else { Err(format!("{all:#?}")) }
        };
        eventually(what, look).await
    }

    /// The calls, once the last that a new pool makes has come.
    pub async fn calls_at_rest(&self) -> Vec<Request> {
        self.called("the runner's version is looked up", |request| request.path.contains("/deprecations/")).await
    }

    /// The stacks that are registered with this scenario's token.
    pub async fn stacks(&self) -> Vec<String> {
        self.order::<State>(Order::State { label: Some(String::new()), account: Some(self.account()) }).await.stacks
    }
}
