//! The Slack simulator, as a scenario sees it: through a channel that has its namespace's name.

pub use testbed::control::{SlackFault, SlackMessage};
use testbed::control::{SlackOrder, State};

use super::{Order, Scenario, eventually};

pub async fn state(s: &Scenario) -> State {
    s.order(Order::State { label: None, account: Some(s.account()) }).await
}

/// Also of any channel whose name goes on after the namespace's.
pub async fn messages(s: &Scenario) -> Vec<SlackMessage> {
    state(s).await.slack.into_iter().filter(|message| message.channel.starts_with(&s.namespace)).collect()
}

pub fn says(message: &SlackMessage, words: &str) -> bool {
    message.text.contains(words) || message.blocks.to_string().contains(words)
}

pub async fn saying(s: &Scenario, words: &str) -> SlackMessage {
    let look = async || {
        let all = messages(s).await;
        all.iter().find(|message| says(message, words)).cloned().ok_or(format!("{all:#?}"))
    };
    eventually(&format!("a message says {words:?}"), look).await
}

pub async fn misbehave(s: &Scenario, fault: Option<SlackFault>) {
    s.order(Order::Slack(SlackOrder::Misbehave { towards: s.namespace.clone(), fault })).await
}

/// Presses until the app takes it, as a person would.
pub async fn press(s: &Scenario, message: &SlackMessage, button: &str) {
    let order = Order::Slack(SlackOrder::Press { ts: message.ts.clone(), button: button.into() });
    eventually("the press is acknowledged", async || {
        s.github.order::<()>(&order).await.map_err(|error| error.to_string())
    })
    .await
}

pub async fn hang_up(s: &Scenario, politely: bool) {
    s.order(Order::Slack(SlackOrder::HangUp { politely })).await
}
