//! A runner's pod. All that decides and all that speaks to the gateway is the agent's own code; what
//! would touch a container's files or processes is left out.

use std::{ffi::OsStr, net::IpAddr, path::Path, time::Duration};

use anyhow::Context;
use clap::Parser;
use k8s_openapi::jiff::Timestamp;
use paddock_agent::{
    configure,
    diagnostics::Diagnostics,
    ending,
    gateway::{GatewayClient, GatewayConfig, Reporter},
    jit, lifecycle,
    listener_state::ListenerState,
    settings::Settings,
    supervisor::Supervisor,
};
use paddock_protocol::{AUDIENCE, Ending, FailureKind, Registration, Report};
use testbed::runner::{Identity, Options, register};

use crate::{pod::Sandbox, runner, script, status::Life};

pub async fn live(sandbox: &Sandbox) -> anyhow::Result<()> {
    let Sandbox { node, terminating, .. } = sandbox;
    let settings = Settings::try_parse_from(["run".to_owned()].iter().chain(sandbox.container.args.iter().flatten()))?;
    let config = GatewayConfig::read(|wanted| Some(sandbox.variables().find(|(name, _)| *name == wanted)?.1))?;
    let from = IpAddr::from(sandbox.address.on_loopback());
    let mut gateway = GatewayClient::with_new_secret(
        config,
        reqwest::Client::builder().local_address(from).dns_resolver(node.network.clone()),
    )?;
    let token = sandbox.token(Some(AUDIENCE)).await?;
    sandbox.life.send_replace(Life::Running { ready: true, pid: std::process::id(), since: Timestamp::now() });

    let Some(greeting) = terminating.run_until_cancelled(gateway.hello(true, move || Ok(token.clone()))).await else {
        return Ok(());
    };
    let answer = greeting.context("another agent has said hello")?;
    let reporter = Reporter::start(gateway.clone());
    let last = match become_a_runner(&settings, &gateway, sandbox).await {
        Ok(identity) => {
            gateway.note_registered();
            let probation = Duration::from_secs(answer.probation_seconds.into());
            let state = ListenerState::new(probation, Duration::from_secs(settings.drain_timeout_seconds.into()));
            let mut supervisor = Supervisor::new(state, gateway, reporter.clone(), terminating);
            let listener = runner::start(identity, &supervisor, sandbox);
            let finished = supervisor.supervise(listener).await;
            let ending = ending::conclude(&supervisor.state, &finished, &Diagnostics::default());
            Report { ending: Some(ending), ..supervisor.state.report }
        }
        Err(ending) => Report { ending: Some(ending), ..Report::default() },
    };
    lifecycle::await_deletion(last, &reporter, terminating).await;
    Ok(())
}

async fn become_a_runner(settings: &Settings, gateway: &GatewayClient, sandbox: &Sandbox) -> Result<Identity, Ending> {
    let registration = async {
        let words: Vec<&str> = settings.setup_command.iter().map(String::as_str).collect();
        let (setup, mut log) = (words.strip_prefix(&["sh", "-c"]).unwrap_or(&words).join(" "), String::new());
        match script::run(&setup, &mut log, sandbox.wanted.clone()).await {
            0 => gateway.register(false).await.ok_or(Ending::Retired),
            code => Err(Ending::Failed {
                fault: FailureKind::Setup,
                detail: format!("{setup} exited with code {code}: {log}"),
            }),
        }
    };
    let identity = match sandbox.terminating.run_until_cancelled(registration).await.ok_or(Ending::Retired)?? {
        Registration::Token(arguments) => {
            let command = configure::command(Path::new("/"), Path::new("_work"), &arguments);
            let text = |word: &OsStr| word.to_string_lossy().into_owned();
            let variables = command.get_envs().filter_map(|(name, value)| Some((text(name), text(value?))));
            let options = Options::parse(&command.get_args().map(text).collect::<Vec<_>>(), variables);
            register(&sandbox.node.github, &options, |_| {}).await
        }
        Registration::Jit { jit_config } => jit::decode(&jit_config)
            .and_then(|files| Identity::read(|name| files.get(name).cloned()))
            .context("the just-in-time configuration cannot be read"),
        Registration::Deferred { .. } => Err(anyhow::anyhow!("the simulated node plays only GitHub's runner")),
    };
    let identity =
        identity.map_err(|error| Ending::Failed { fault: FailureKind::Registration, detail: format!("{error:#}") })?;
    if sandbox.terminating.is_cancelled() {
        Err(lifecycle::retire_before_listening(gateway).await)
    } else {
        Ok(identity)
    }
}
