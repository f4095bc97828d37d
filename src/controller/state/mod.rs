//! What every replica knows, and the bus that tells the controllers when that changes.

mod cache;
mod change;
mod controller;
mod fleet_cache;
mod pool_state;
mod settings;
pub mod watches;

pub use self::{
    cache::Cache,
    change::Change,
    controller::{PoolController, run_for_pools},
    pool_state::{LeaderState, Pool, RegistrationFailure, Rendered},
    settings::{Settings, SlackTokens},
};
