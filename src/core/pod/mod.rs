//! A runner's pod, as the controller and the CLI understand it.

mod diagnosis;
mod job_containers;
mod kubelet;
mod limits;
pub mod problems;
mod read;
mod reservation;
pub mod run_labels;
mod runner_pod;
mod sidecars;
mod start;

pub use self::{
    job_containers::JobContainers,
    kubelet::RunnerContainer,
    limits::{Limit, Limits},
    reservation::{Reservation, Reserved},
    runner_pod::{JobEnd, Owner, PAST_GRACE, PodDeletion, RunnerPod, Stage},
    sidecars::Sidecars,
    start::{ContainerImage, Start, pulled_reference},
};
