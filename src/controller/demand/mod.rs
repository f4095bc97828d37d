//! The sources of waiting jobs that are the controller's own: webhook deliveries, and polling. The forecast
//! adds the jobs that are yet to come.

mod auto_warm;
mod deliveries;
mod polling;
mod queue_times;
mod sources;
mod webhook;

pub use self::{
    auto_warm::AutoWarm, deliveries::Deliveries, polling::Polling, queue_times::QueueTimes, sources::DemandSources,
    webhook::DeliveryServer,
};
