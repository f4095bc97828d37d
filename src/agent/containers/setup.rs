//! Prepares a pod for container jobs, before its runner registers.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use anyhow::Context;
use paddock_protocol::layout;

use super::files;

const HOOK: &str = "/paddock/container-hook.sh";

/// The init container calls this, because the file of hosts must exist before a container that mounts it is created.
pub fn create_shared_files() -> anyhow::Result<()> {
    // A failed init container runs again.
    fs::create_dir_all(layout::CONTAINERS)
        .and_then(|()| fs::set_permissions(layout::CONTAINERS, Permissions::from_mode(0o777)))
        .with_context(|| format!("cannot create {}", layout::CONTAINERS))?;
    fs::copy(layout::ETC_HOSTS, layout::HOSTS)
        .and_then(|_| fs::set_permissions(layout::HOSTS, Permissions::from_mode(0o666)))
        .with_context(|| format!("cannot write {}", layout::HOSTS))
}

/// If the job's container never starts, the controller reports why, and replaces the pod.
pub async fn await_placeholder() {
    while !Path::new(files::PLACEHOLDER_READY).exists() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Installs the hook, and returns the variable that makes the runner call it. `home` is where the runner runs from.
pub fn install_hook(home: &Path, work: &Path) -> anyhow::Result<(String, String)> {
    let paths = [home, work].map(Path::to_string_lossy);
    let command = [layout::PROGRAM, "container-hook", &paths[0], &paths[1]];
    fs::write(HOOK, format!("exec {}\n", shlex::try_join(command)?)).with_context(|| format!("cannot write {HOOK}"))?;
    Ok((layout::CONTAINER_HOOKS_VARIABLE.into(), HOOK.into()))
}
