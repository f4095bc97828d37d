//! The sources of waiting jobs that are the controller's own: webhook deliveries, and polling.

mod deliveries;
mod polling;
mod queue_times;
mod sources;
mod webhook;

pub use self::{
    deliveries::Deliveries, polling::Polling, queue_times::QueueTimes, sources::DemandSources, webhook::DeliveryServer,
};
