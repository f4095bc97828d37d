//! A job's Slack message, and the buttons on it.

mod api;
mod buttons;
mod message;
mod notifier;
mod socket;

pub use self::{api::SlackClient, notifier::SlackNotifier, socket::SlackSocket};
