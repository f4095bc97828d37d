//! A replica of the controller: the program beside this one, with its pod's arguments, variables and rights.

use std::{fs, time::Duration};

use anyhow::Context;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;
use tokio::{process::Command, time::sleep};

use crate::{pod::Sandbox, status::Life};

pub async fn run(sandbox: &Sandbox) -> anyhow::Result<()> {
    let (flags, name, address) = (&sandbox.node.flags, sandbox.pod.name_any(), sandbox.address.on_loopback());
    let (kubeconfig, log) = (format!("{name}.kubeconfig"), fs::File::create(flags.logs.join(&name))?);
    let cluster = json!({"server": format!("https://{}:6443", flags.address), "certificate-authority": "ca.crt"});
    let access = json!({
        "clusters": [{"name": "node", "cluster": cluster}],
        "users": [{"name": "pod", "user": {"token": sandbox.token(None).await?}}],
        "contexts": [{"name": "pod", "context": {"cluster": "node", "user": "pod"}}],
        "current-context": "pod",
    });
    fs::write(&kubeconfig, access.to_string())?;
    let mut process = Command::new(std::env::current_exe()?.with_file_name("paddock"))
        .args(sandbox.container.args.iter().flatten())
        .env_clear()
        .envs(sandbox.variables())
        .envs([("KUBECONFIG", kubeconfig), ("PADDOCK_LISTEN_ADDRESS", address.to_string())])
        .env("PADDOCK_STORE_ADDRESS", format!("{}:{}", flags.address, paddock_api::names::port::STORE))
        .envs([("HTTP_PROXY", &flags.simulators), ("HTTPS_PROXY", &flags.simulators)])
        .stdout(log.try_clone()?)
        .stderr(log)
        .kill_on_drop(true)
        .spawn()?;
    let (pid, since) = (process.id().context("the controller has no id")?, Timestamp::now());
    let show = |ready| {
        sandbox.life.send_replace(Life::Running { ready, pid, since });
        sandbox.address.serve_gateway(ready);
    };

    let probe = reqwest::Client::builder().tls_certs_only([]).no_proxy().timeout(Duration::from_secs(3)).build()?;
    let serve = async {
        show(false);
        let url = format!("http://{address}:8080/readyz");
        while !probe.get(&url).send().await.is_ok_and(|answer| answer.status().is_success()) {
            sleep(Duration::from_millis(200)).await;
        }
        show(true);
        process.wait().await
    };
    let ended = sandbox.terminating.run_until_cancelled(serve).await;
    show(false);
    if let Some(status) = ended {
        anyhow::bail!("the controller ended by itself: {}", status?);
    }
    kill(Pid::from_raw(pid.cast_signed()), Signal::SIGTERM)?;
    Ok(process.wait().await.map(drop)?)
}
