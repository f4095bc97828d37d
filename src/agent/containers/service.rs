//! Starts one of a job's services, and waits until it is ready.

use std::{fs::File, net::Ipv4Addr, time::Duration};

use anyhow::{Context, bail, ensure};
use paddock_protocol::{ContainerAnswer, ContainerCall, ImageConfig, Slot, text::one_line};
use tokio::{
    net::TcpStream,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    client::Client,
    files,
    health::{Health, Next},
    launch::Launch,
    plan::Plan,
    relay, start,
    wire::Request,
};
use crate::{diagnostics, workflow_commands};

const POLL: Duration = Duration::from_millis(100);
const LONGEST_CHECK_OUTPUT: usize = 4096;
/// The clients of these databases would look for a Unix socket, which is not in the container that makes the check.
const HOST_VARIABLES: [&str; 2] = ["PGHOST", "MYSQL_HOST"];

pub struct Service {
    pub name: String,
    pub number: u8,
    pub plan: Plan,
}

enum Readiness {
    Shown,
    Unknown,
}

impl Service {
    pub fn slot(&self) -> Slot {
        Slot::Agent(self.number)
    }

    pub async fn start(&self) -> anyhow::Result<()> {
        let (title, began) = (format!("service {}", self.name), Instant::now());
        let started = async {
            start::with_agent(self.slot(), &self.plan, &title).await?;
            match start::image_config(self.slot(), &self.plan).await? {
                Ok(config) => {
                    Client::of(self.slot()).ask(&Request::Start(self.plan.launch_with(&config))).await?;
                    self.await_ready(config, false).await
                }
                Err(why) => self.start_without_the_agent(&why).await,
            }
        };
        let readiness =
            started.await.inspect_err(|_| print_log(&self.name, &self.slot().container_name())).context(title)?;
        let (name, elapsed) = (&self.name, began.elapsed().as_millis());
        match readiness {
            Readiness::Shown => println!("Service {name} is ready after {elapsed} ms."),
            Readiness::Unknown => println!(
                "Service {name} has started after {elapsed} ms, but may not be ready, because it has no health check and no port that is known to be open. To wait for it, add --health-cmd to its options."
            ),
        }
        Ok(())
    }

    /// Only the kubelet knows the image's entrypoint, so it starts a second container. The first makes the health checks.
    async fn start_without_the_agent(&self, why: &str) -> anyhow::Result<Readiness> {
        ensure!(
            self.plan.links.iter().all(|link| link.is_named),
            "it can mount the workspace only if its entrypoint is known, which cannot be read from {why}; give it --entrypoint, or list a pull secret for that registry in the pool"
        );
        let container = Slot::Entrypoint(self.number).container_name();
        println!(
            "The entrypoint of service {} cannot be read from {why}. Kubernetes starts it as container {container} of the runner's pod, which has its log.",
            self.name
        );
        start::with_entrypoint(self.number, &self.plan).await?;
        self.await_ready(ImageConfig::default(), true).await
    }

    async fn await_ready(&self, config: ImageConfig, is_apart: bool) -> anyhow::Result<Readiness> {
        let mapped = self.plan.ports.iter().filter(|port| port.is_tcp).map(|port| port.container);
        let ports: Vec<u16> = mapped.chain(config.tcp_ports).collect();
        let mut health = Health::new(self.plan.health.clone().or(config.health));
        let mut check = Launch { command: health.command.clone(), ..self.plan.launch.clone() };
        for name in HOST_VARIABLES.iter().filter(|_| is_apart) {
            check.variables.entry(name.to_string()).or_insert_with(|| Ipv4Addr::LOCALHOST.to_string());
        }
        let (began, mut last_failure) = (Instant::now(), String::new());
        loop {
            self.require_running(is_apart).await?;
            let (now, is_open) = (began.elapsed(), any_is_open(&ports).await);
            match health.next(now, is_open) {
                Next::Wait => sleep(POLL).await,
                Next::Ready => return Ok(if is_open == Some(true) { Readiness::Shown } else { Readiness::Unknown }),
                Next::Unhealthy => bail!("its health check keeps failing: {last_failure}"),
                Next::Check => {
                    let Some(failure) = self.check(check.clone(), health.timeout).await else {
                        return Ok(Readiness::Shown);
                    };
                    last_failure = failure;
                    health.note_failure(now, began.elapsed());
                }
            }
        }
    }

    async fn require_running(&self, is_apart: bool) -> anyhow::Result<()> {
        if is_apart
            && let ContainerAnswer::Failed(why) =
                relay::call(ContainerCall::State(Slot::Entrypoint(self.number))).await?
        {
            bail!(why);
        }
        ensure!(Client::of(self.slot()).is_listening().await, "it has exited; its log is above");
        Ok(())
    }

    /// Returns why the check has failed, if it has. A check that takes too long is stopped when its connection is dropped.
    async fn check(&self, check: Launch, limit: Duration) -> Option<String> {
        let (client, never, mut said) = (Client::of(self.slot()), CancellationToken::new(), Vec::new());
        let keep = |_, data: &[u8]| {
            said.extend(data.iter().take(LONGEST_CHECK_OUTPUT - said.len()));
            Ok(())
        };
        match timeout(limit, client.run(check, &never, keep)).await {
            Ok(Ok(0)) => None,
            Ok(Ok(code)) => Some(format!("exit code {code}: {}", one_line(&String::from_utf8_lossy(&said), 500))),
            Ok(Err(error)) => Some(format!("{error:#}")),
            Err(_) => Some(format!("it took longer than {limit:?}")),
        }
    }
}

async fn any_is_open(ports: &[u16]) -> Option<bool> {
    for port in ports {
        if let Ok(Ok(_)) = timeout(POLL, TcpStream::connect((Ipv4Addr::LOCALHOST, *port))).await {
            return Some(true);
        }
    }
    (!ports.is_empty()).then_some(false)
}

/// Copies the end of a service's log to the job's.
pub fn print_log(service: &str, container: &str) {
    if let Some(text) = File::open(files::log(container)).ok().and_then(diagnostics::tail) {
        workflow_commands::quote(&format!("The log of service {service}"), &text);
    }
}
