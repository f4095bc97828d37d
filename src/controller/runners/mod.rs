//! The controllers that call a provider. They are apart from the pool's own, so that a slow provider never holds up a pool's pods.

mod maintenance;
mod retirement;
mod sweep;

pub use self::{
    maintenance::{Listening, Maintenance},
    retirement::Retirement,
    sweep::Sweep,
};
