//! What the Buildkite provider and the agent's driver for it must agree on. The paths are those of agent-stack-k8s,
//! which steps have come to rely on.

/// The value of the agent's flag `--driver`.
pub const DRIVER: &str = "buildkite";
/// The agent's command that is process 1 of the containers in which a step's own pod runs the job.
pub const CONTAINER_COMMAND: &str = "buildkite-container";
/// The runner's container has this variable in a step's own pod, and in no other.
pub const CONTAINER_ID: &str = "BUILDKITE_CONTAINER_ID";
pub const CONTAINER_COUNT: &str = "BUILDKITE_CONTAINER_COUNT";
pub const PHASES: &str = "BUILDKITE_BOOTSTRAP_PHASES";
pub const CHECKOUT: &str = "/workspace/build/buildkite";
