//! What the controller puts into a pod, and where the agent expects to find it.

/// Where the image of the init container keeps the agent.
pub const IN_IMAGE: &str = "/usr/local/bin/paddock-agent";
/// The volume that the init container copies it to.
pub const DIRECTORY: &str = "/paddock";
pub const PROGRAM: &str = "/paddock/paddock-agent";
pub const HOOK: &str = "/paddock/job-started.sh";
pub const SOCKET: &str = "/paddock/agent.sock";
pub const REQUEST_SOCKET: &str = "/paddock/wishes.sock";
pub const STARTED: &str = "/paddock/started";
/// What the agent adds to the environment of jobs, as a script for `paddock shell`.
pub const ENVIRONMENT: &str = "/paddock/environment.sh";
/// The kubelet copies this file into the pod's status when the container ends.
pub const TERMINATION_MESSAGE: &str = "/dev/termination-log";
/// The image's roots of trust together with the controller's.
pub const CA_BUNDLE: &str = "/paddock/ca-bundle.pem";
/// Stands in for a runner directory that cannot be written to.
pub const SPARE_RUNNER_DIRECTORY: &str = "/paddock/runner";
/// The volume with the pod's projected service account token.
pub const IDENTITY_DIRECTORY: &str = "/paddock-identity";
pub const IDENTITY_FILE: &str = "token";

/// On a volume that pods share, each has the directory `<POD_DIRECTORY_PREFIX><uid>`, and mounts `POD_DATA` in it.
pub const POD_DIRECTORY_PREFIX: &str = "paddock-";
pub const POD_DATA: &str = "data";

/// Both containers have the socket where jobs and the runner expect to find it, and to bind-mount it.
pub const DOCKER_RUN: &str = "/var/run";
pub const DOCKER_SOCKET: &str = "/var/run/docker.sock";
pub const DOCKER_DATA: &str = "/var/lib/docker";
/// The group `docker` of GitHub's image.
pub const DOCKER_GROUP: i64 = 123;
/// The volume that dockerd has as the runner's `externals`.
pub const EXTERNALS: &str = "/paddock-externals";
/// The proxy and CA settings, on their way to dockerd.
pub const NETWORK: &str = "/paddock/network.json";
pub const DOCKER_CA_BUNDLE: &str = "/paddock/docker-ca-bundle.pem";

/// A task's source, and the commit that it is at.
pub const WORKSPACE: &str = "/workspace";
pub const COMMIT: &str = "/paddock/commit";
/// Each is a directory with one file, which is one key of the task's Secret.
pub const GIT_CREDENTIAL: (&str, &str) = ("/paddock-git", "credential");
pub const TASK_NETWORK: (&str, &str) = ("/paddock-network", "network");
/// Memory that only the clone mounts.
pub const CLONE_HOME: &str = "/paddock-clone";

pub const GATEWAY_VARIABLE: &str = "PADDOCK_GATEWAY";
pub const CA_VARIABLE: &str = "PADDOCK_GATEWAY_CA";
pub const POD_UID_VARIABLE: &str = "PADDOCK_POD_UID";
