//! The controllers that decide for many pools at once. Each keeps its decisions where a pool's reconciler can read them.

mod classes;
mod pacing;
mod quotas;
mod shares;

pub use self::{classes::Classes, pacing::Pacing, quotas::QuotaController, shares::Shares};
