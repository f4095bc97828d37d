//! Turns a pool's spec into the template of its pods.

pub mod agent;
mod docker;
mod installation;
pub mod parts;
mod pod;
mod shared_volumes;
mod template;
#[cfg(test)]
mod tests;

pub use self::{
    installation::Installation,
    pod::{DEFAULT_IMAGE_UID, environment, template},
    template::Template,
};
