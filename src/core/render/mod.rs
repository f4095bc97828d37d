//! Turns a pool's spec into the template of its pods.

pub mod agent;
mod container_jobs;
mod docker;
pub mod eviction_webhook;
pub mod field_errors;
pub mod headroom;
mod installation;
pub mod parts;
mod pod;
mod shared_volumes;
pub mod store;
mod template;
#[cfg(test)]
mod tests;

pub use self::{
    installation::{AccountPullSecrets, Installation},
    parts::default_uid,
    pod::{environment, template},
    template::Template,
};
