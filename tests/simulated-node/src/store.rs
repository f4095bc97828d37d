//! The store: the program beside this one, at the node's own address, with a directory in place of its volume.

use std::fs;

use anyhow::Context;
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::{Api, ResourceExt};
use tokio::process::Command;

use crate::{pod::Sandbox, status::Life};

const DIRECTORY: &str = "store";

pub async fn run(sandbox: &Sandbox) -> anyhow::Result<()> {
    let (node, name) = (&sandbox.node, sandbox.pod.name_any());
    let secrets = Api::<Secret>::namespaced(node.client.clone(), &sandbox.pod.namespace().unwrap_or_default());
    let mut command = Command::new(std::env::current_exe()?.with_file_name("paddock"));
    command.args(sandbox.container.args.iter().flatten()).env_clear().envs(sandbox.variables());
    for source in sandbox.container.env_from.iter().flatten().filter_map(|it| it.secret_ref.as_ref()) {
        for (variable, value) in secrets.get(&source.name).await?.data.unwrap_or_default() {
            command.env(variable, String::from_utf8(value.0)?);
        }
    }
    fs::create_dir_all(DIRECTORY)?;
    command.env("PADDOCK_STORE_DIRECTORY", DIRECTORY).env("PADDOCK_LISTEN_ADDRESS", node.flags.address.to_string());
    let log = fs::File::create(node.flags.logs.join(name))?;
    let mut process = command.stdout(log.try_clone()?).stderr(log).kill_on_drop(true).spawn()?;
    let (pid, since) = (process.id().context("the store has no id")?, Timestamp::now());
    sandbox.life.send_replace(Life::Running { ready: true, pid, since });
    match sandbox.terminating.run_until_cancelled(process.wait()).await {
        Some(status) => anyhow::bail!("the store ended by itself: {}", status?),
        None => Ok(process.kill().await?),
    }
}
