//! Runs a job's `container:`, `services:` and container actions in the runner's own pod.
//!
//! The agent has three parts in this. As the runner's container hook ([`hook`]), it carries out what the runner asks.
//! As process 1 of the runner's container ([`relay`]), it passes the hook's calls to the gateway. And as process 1 of
//! each of the job's containers ([`init`]), it runs the commands that the hook sends it over a Unix socket.

mod client;
mod command_line;
mod files;
mod health;
pub mod hook;
pub mod init;
mod input;
mod launch;
mod options;
mod plan;
mod process;
pub mod relay;
mod service;
pub mod setup;
pub mod shell;
mod start;
#[cfg(test)]
mod tests;
mod wire;
