//! What the controller puts into a pod, and where the agent expects to find it.

/// Where the image of the init container keeps the agent.
pub const IN_IMAGE: &str = "/usr/local/bin/paddock-agent";
/// The volume that the init container copies the agent to.
pub const DIRECTORY: &str = "/paddock";
pub const PROGRAM: &str = "/paddock/paddock-agent";
pub const HOOK: &str = "/paddock/job-started.sh";
pub const COMPLETED_HOOK: &str = "/paddock/job-completed.sh";
/// The containers of a pod leave what they have used here, for the agent in the runner's container.
pub const USAGE: &str = "/paddock/usage";
pub const SOCKET: &str = "/paddock/agent.sock";
pub const REQUEST_SOCKET: &str = "/paddock/wishes.sock";
pub const STARTED: &str = "/paddock/started";
pub const LAST_REPORT: &str = "/paddock/last-report";
/// What the agent adds to the environment of jobs, as a script for `paddock shell`.
pub const ENVIRONMENT: &str = "/paddock/environment.sh";
/// The variables that a setup command hands on to the runner.
pub const EXPORTED: &str = "/paddock/exported.json";
/// The kubelet copies this file into the pod's status when the container ends.
pub const TERMINATION_MESSAGE: &str = "/dev/termination-log";
/// The agent exits with this code when the kubelet stops it. After code 0, the kubelet would say that an evicted pod has
/// succeeded, and drop the eviction's reason.
pub const STOPPED_BY_KUBELET: u8 = 143;
/// The image's root certificates together with the controller's.
pub const CA_BUNDLE: &str = "/paddock/ca-bundle.pem";
/// The runner runs from here when its own directory is not writable.
pub const SPARE_RUNNER_DIRECTORY: &str = "/paddock/runner";
/// The volume with the pod's projected service account token.
pub const IDENTITY_DIRECTORY: &str = "/paddock-identity";
pub const IDENTITY_FILE: &str = "token";

/// On a shared volume, each pod has the directory `<POD_DIRECTORY_PREFIX><uid>` and mounts `POD_DATA` from it.
pub const POD_DIRECTORY_PREFIX: &str = "paddock-";
pub const POD_DATA: &str = "data";

/// The runner and dockerd containers both have the socket at its usual path, so that jobs can bind-mount it.
pub const DOCKER_RUN: &str = "/var/run";
pub const DOCKER_SOCKET: &str = "/var/run/docker.sock";
pub const DOCKER_DATA: &str = "/var/lib/docker";
/// The group `docker` of GitHub's image.
pub const DOCKER_GROUP: i64 = 123;
/// The user and group of the image `docker:dind-rootless`.
pub const ROOTLESS_DOCKER_USER: i64 = 1000;
/// The volume from which other containers mount the runner's `externals` directory.
pub const EXTERNALS: &str = "/paddock-externals";
/// The archives of `cache.actions`.
pub const ACTION_ARCHIVES: &str = "/paddock/actions";
/// The file in which the agent passes the proxy and CA settings to dockerd's container.
pub const NETWORK: &str = "/paddock/network.json";
pub const DOCKER_CA_BUNDLE: &str = "/paddock/docker-ca-bundle.pem";

/// The sockets and files of a job's containers.
pub const CONTAINERS: &str = "/paddock/containers";
/// The runner's container and the job's have this file as `/etc/hosts`, so that services can be added to it.
pub const HOSTS: &str = "/paddock/hosts";
pub const ETC_HOSTS: &str = "/etc/hosts";
/// Where GitHub's runner expects a job's containers to have the work directory, `externals` and a tool cache.
pub const CONTAINER_WORK: &str = "/__w";
pub const CONTAINER_EXTERNALS: &str = "/__e";
pub const CONTAINER_TOOLS: &str = "/__t";
/// A volume for links into the work directory, such as `/github/workspace`.
pub const CONTAINER_GITHUB: &str = "/github";
pub const CONTAINER_HOOKS_VARIABLE: &str = "ACTIONS_RUNNER_CONTAINER_HOOKS";

/// A task's source, and the commit that it is at. Some runners also have their work directory here.
pub const WORKSPACE: &str = "/workspace";
pub const COMMIT: &str = "/paddock/commit";
/// Each pair is a directory and its only file, which is one key of the task's Secret.
pub const GIT_CREDENTIAL: (&str, &str) = ("/paddock-git", "credential");
pub const TASK_NETWORK: (&str, &str) = ("/paddock-network", "network");
/// An in-memory volume that only the clone container mounts.
pub const CLONE_HOME: &str = "/paddock-clone";

pub const GATEWAY_VARIABLE: &str = "PADDOCK_GATEWAY";
pub const CA_VARIABLE: &str = "PADDOCK_GATEWAY_CA";
pub const POD_UID_VARIABLE: &str = "PADDOCK_POD_UID";
/// Only a pod with a cache has this variable.
pub const POD_IP_VARIABLE: &str = "PADDOCK_POD_IP";
/// The most bytes that the work directory may hold, if the pod has such a limit.
pub const DISK_LIMIT_VARIABLE: &str = "PADDOCK_DISK_LIMIT";
/// GitHub's `run.sh` reads this variable, and so does the agent.
pub const DOCKER_WAIT_VARIABLE: &str = "RUNNER_WAIT_FOR_DOCKER_IN_SECONDS";
