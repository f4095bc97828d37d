//! What the agent and the controller must agree on: their calls, the report, and the paths in a pod.
//!
//! Old agents call new controllers, and a [`Report`] is stored on its pod. So within `/v1` a type may
//! gain an optional field, or a variant that only new pools can send, and may change in no other way.

pub mod buildkite;
pub mod cache;
mod calls;
mod containers;
mod image;
pub mod layout;
mod report;
pub mod text;
pub mod usage;

pub use calls::{
    ASSIGNMENT, AUDIENCE, Architecture, Assignment, Call, Caller, Configure, GRACE, GitCredential, Grace, HELLO, Hello,
    HelloResponse, JobAccess, Network, REGISTER, REPORT, RETIRE, RegisterRequest, Registration, RetireAnswer,
};
pub use containers::{
    CONTAINERS, ContainerAnswer, ContainerCall, HealthCheck, ImageConfig, MAX_CONTAINER_CALL, MAX_CONTAINERS, Slot,
    StartContainer,
};
pub use image::{ImageReference, is_digest};
pub use report::{
    Ending, FailureKind, HoldRequest, Interruption, Job, JobRequests, JobResult, MAX_REPORT_BYTES, Report, Run, State,
    is_slack_channel,
};
