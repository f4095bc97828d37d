//! The runner's container hook. Each call is a new process, which reads one request from its standard input.

use std::{
    env, fs,
    io::{self, Read, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, bail, ensure};
use futures::future::{OptionFuture, try_join_all};
use paddock_protocol::{MAX_CONTAINERS, Slot};
use tokio_util::sync::CancellationToken;

use super::{
    client::{Client, to_the_jobs_log},
    files,
    input::{self, Container, Input, Job, Prepared, Started, State},
    launch::Launch,
    plan::{self, Plan},
    service::{self, Service},
    start,
};
use crate::{network, own_process::on_signal, worker_log, workflow_commands};

const LONGEST_INPUT: u64 = 8 << 20;
const JOB: &str = "the job's container";
/// The containers of a pod share one network, which the runner wants a name for.
const NETWORK: &str = "pod";

#[derive(clap::Args)]
pub struct Settings {
    /// The directory that the runner runs from
    runner_directory: PathBuf,
    work_directory: PathBuf,
}

pub async fn run(settings: &Settings) -> anyhow::Result<ExitCode> {
    let mut json = Vec::new();
    io::stdin().take(LONGEST_INPUT).read_to_end(&mut json)?;
    // The parser's message is left out, because it can quote a secret.
    let input = serde_json::from_slice(&json).ok().context("the runner's request cannot be read")?;
    let cancelled = on_signal()?;
    let outcome = match input {
        Input::PrepareJob { args, response_file } => {
            let prepared = unless(&cancelled, prepare_job(&args, settings)).await;
            prepared.and_then(|answer| Ok(fs::write(response_file, serde_json::to_vec(&answer)?)?)).map(|()| 0)
        }
        Input::RunScriptStep { args } => run_script_step(&args, &cancelled).await.context(JOB),
        Input::RunContainerStep { args } => {
            run_action(&args, settings, &cancelled).await.context("the action's container")
        }
        // The containers stay until the pod goes, so that a hold keeps them.
        Input::CleanupJob { state } => {
            state
                .iter()
                .flat_map(|state| &state.services)
                .for_each(|(name, container)| service::print_log(name, container));
            Ok(0)
        }
    };
    Ok(outcome.inspect_err(|error| workflow_commands::error(&format!("{error:#}"))).unwrap_or(1).into())
}

async fn unless<T>(cancelled: &CancellationToken, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    cancelled.run_until_cancelled(work).await.context("the job was cancelled")?
}

/// The workflow's own variables win over the proxy and the CA that the runner has.
fn plan(container: &Container, settings: &Settings) -> anyhow::Result<Plan> {
    let mut plan = Plan::of(container, &settings.work_directory)?;
    for (name, value) in network::for_containers(env::vars_os()) {
        plan.launch.variables.entry(name).or_insert(value);
    }
    Ok(plan)
}

/// Everything is planned before anything is started, so that what cannot work fails at once.
async fn prepare_job(job: &Job, settings: &Settings) -> anyhow::Result<Prepared> {
    let own = job.container.as_ref().map(|container| plan(container, settings)).transpose().context(JOB)?;
    let (services, names) = plan_services(job.services.as_deref().unwrap_or_default(), settings)?;
    let lines = plan::host_lines(&names, own.iter().chain(services.iter().map(|service| &service.plan)));
    let hosts = fs::File::options().append(true).open(paddock_protocol::layout::HOSTS);
    hosts.and_then(|mut hosts| write!(hosts, "\n{lines}")).context("the services' names cannot be recorded")?;

    let start_own = own.as_ref().map(|plan| async {
        fs::write(files::JOB_SETTINGS, serde_json::to_vec(&plan.launch)?)?;
        start::with_agent(Slot::Job, plan, JOB).await.context(JOB)
    });
    let (is_alpine, _) = tokio::try_join!(
        biased;
        async { OptionFuture::from(start_own).await.transpose() },
        try_join_all(services.iter().map(Service::start)),
    )?;
    let started = |slot: Slot, plan: &Plan| Started {
        id: slot.container_name(),
        network: NETWORK,
        ports: plan.ports.iter().map(|port| (port.container, port.host.to_string())).collect(),
    };
    Ok(Prepared {
        state: State { services: services.iter().map(|it| (it.name.clone(), it.slot().container_name())).collect() },
        is_alpine: is_alpine.unwrap_or_default(),
        context: input::Context {
            container: own.map(|plan| started(Slot::Job, &plan)),
            services: services.iter().map(|service| started(service.slot(), &service.plan)).collect(),
        },
    })
}

/// Returns the services, and all the names that they go by.
///
/// The runner does not send its hook the names, but it logs them. An expression in the workflow can hide a name or drop
/// a service, and each service then also goes by its image's name.
fn plan_services(containers: &[Container], settings: &Settings) -> anyhow::Result<(Vec<Service>, Vec<String>)> {
    ensure!(
        containers.len() <= MAX_CONTAINERS.into(),
        "a job may have at most {MAX_CONTAINERS} services; divide it into several jobs"
    );
    let mut names =
        if containers.is_empty() { Vec::new() } else { worker_log::service_names(&settings.runner_directory) };
    let (is_aligned, mut services) = (names.len() == containers.len(), Vec::new());
    for (index, container) in containers.iter().enumerate() {
        let name = names.get(index).filter(|_| is_aligned).cloned();
        let title = format!("service {}", name.as_ref().or(container.image.as_ref()).map_or("", String::as_str));
        let plan = plan(container, settings).context(title)?;
        let name = name.unwrap_or_else(|| plan.image.short_name().into());
        names.push(name.clone());
        services.push(Service { name, number: start::next_number(), plan });
    }
    plan::check_ports(services.iter().map(|service| (service.name.as_str(), &service.plan)))?;
    Ok((services, names))
}

async fn run_script_step(step: &Container, cancelled: &CancellationToken) -> anyhow::Result<u8> {
    let job = files::job_settings()?;
    let launch = Launch {
        command: step.entry_point.iter().cloned().chain(step.arguments()).collect(),
        variables: job.variables.into_iter().chain(step.variables()).collect(),
        prepend_path: step.prepend_path.clone().unwrap_or_default(),
        directory: step.working_directory.clone().map(Into::into).or(job.directory),
        user: job.user,
    };
    Client::of(Slot::Job).run(launch, cancelled, to_the_jobs_log).await
}

async fn run_action(action: &Container, settings: &Settings, cancelled: &CancellationToken) -> anyhow::Result<u8> {
    let (plan, slot) = (plan(action, settings)?, Slot::Agent(start::next_number()));
    let run = async {
        unless(cancelled, start::with_agent(slot, &plan, "the action's container")).await?;
        let config = match unless(cancelled, start::image_config(slot, &plan)).await? {
            Ok(config) => config,
            Err(why) => bail!(
                "its entrypoint cannot be read from {why}; give the step an entrypoint under with:, or list a pull secret for that registry in the pool"
            ),
        };
        Client::of(slot).run(plan.launch_with(&config), cancelled, to_the_jobs_log).await
    };
    let outcome = run.await;
    Client::of(slot).end().await;
    outcome
}
