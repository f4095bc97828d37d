//! A runner's pod. All that decides and all that speaks to the gateway is the agent's own code; what
//! would touch a container's files or processes is left out.

use std::{ffi::OsStr, net::IpAddr, path::Path, time::Duration};

use anyhow::Context;
use clap::Parser;
use k8s_openapi::jiff::Timestamp;
use paddock::{
    agent::{
        Settings, configure,
        diagnostics::Diagnostics,
        duty::Duty,
        ending, jit, life,
        link::{Link, Reporter, Whereabouts},
        supervisor::Supervisor,
    },
    protocol::{AUDIENCE, Ending, Fault, Registration, Report},
};
use testbed::runner::{Identity, Options, register};

use crate::{pod::Sandbox, runner, script, status::Life};

pub async fn live(sandbox: &Sandbox) -> anyhow::Result<()> {
    let Sandbox { node, told_to_go, .. } = sandbox;
    let settings = Settings::try_parse_from(["run".to_owned()].iter().chain(sandbox.container.args.iter().flatten()))?;
    let here = Whereabouts::read(|wanted| Some(sandbox.variables().find(|(name, _)| *name == wanted)?.1))?;
    let from = IpAddr::from(sandbox.address.on_loopback());
    let link =
        Link::with_new_secret(here, reqwest::Client::builder().local_address(from).dns_resolver(node.network.clone()))?;
    let token = sandbox.token(Some(AUDIENCE)).await?;
    sandbox.life.send_replace(Life::Running { ready: true, pid: std::process::id(), since: Timestamp::now() });

    let Some(greeting) = told_to_go.run_until_cancelled(link.hello(|| Ok(token.clone()))).await else { return Ok(()) };
    let welcome = greeting.context("another agent has said hello")?;
    let reporter = Reporter::start(link.clone());
    let last = match become_a_runner(&settings, &link, sandbox).await {
        Ok(identity) => {
            let probation = Duration::from_secs(welcome.probation_seconds.into());
            let duty = Duty::new(probation, Duration::from_secs(settings.drain_timeout_seconds.into()));
            let mut supervisor = Supervisor::new(duty, link, reporter.clone(), told_to_go);
            let listener = runner::start(identity, &supervisor, sandbox);
            let finished = supervisor.watch_over(listener).await;
            let ending = ending::conclude(&supervisor.duty, &finished, &Diagnostics::default());
            Report { ending: Some(ending), ..supervisor.duty.report }
        }
        Err(ending) => Report { ending: Some(ending), ..Report::default() },
    };
    life::park(last, &reporter, told_to_go).await;
    Ok(())
}

async fn become_a_runner(settings: &Settings, link: &Link, sandbox: &Sandbox) -> Result<Identity, Ending> {
    let registration = async {
        let words: Vec<&str> = settings.setup_command.iter().map(String::as_str).collect();
        let (setup, mut log) = (words.strip_prefix(&["sh", "-c"]).unwrap_or(&words).join(" "), String::new());
        match script::run(&setup, &mut log, sandbox.wanted.clone()).await {
            0 => Ok(link.register().await),
            code => {
                Err(Ending::Failed { fault: Fault::Setup, detail: format!("{setup} exited with code {code}: {log}") })
            }
        }
    };
    let identity = match sandbox.told_to_go.run_until_cancelled(registration).await.ok_or(Ending::Retired)?? {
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
    };
    let identity =
        identity.map_err(|error| Ending::Failed { fault: Fault::Registration, detail: format!("{error:#}") })?;
    if sandbox.told_to_go.is_cancelled() { Err(life::withdraw(link).await) } else { Ok(identity) }
}
