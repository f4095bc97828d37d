//! The `testbed` command.

use std::{
    collections::BTreeMap,
    io::Write,
    net::SocketAddr,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{self, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use clap::Parser;
use serde_json::{Map, Value, json};
use testbed::{
    cluster_directory,
    control::{
        BuildkiteOrder, Control, Credentials, Fault, Kind, NodeAction, Order, Origin, SlackOrder, State, Subscription,
    },
    replay::Replay,
    workflow::{Container, Workflow},
};

/// Drives the local cluster and its simulators of GitHub, Buildkite and Slack.
#[derive(Parser)]
#[command(name = "testbed")]
enum Command {
    /// Create Secret github-credentials, for a new App that is installed on acme, and Secret buildkite-credentials
    Credentials {
        namespace: String,
        /// Make a personal token instead
        #[arg(long)]
        personal: bool,
        /// Print the first Secret, for another cluster
        #[arg(long)]
        print: bool,
    },
    /// Queue jobs, and print their ids
    Job {
        #[arg(long, value_name = "OWNER/NAME", required_unless_present = "queue")]
        repo: Option<String>,
        #[arg(long, value_name = "A,B", value_delimiter = ',', required_unless_present = "queue")]
        runs_on: Vec<String>,
        /// Queue a Buildkite step, which checks nothing out
        #[arg(long, value_name = "NAME", conflicts_with_all = ["repo", "runs_on", "services"])]
        queue: Option<String>,
        /// More fields of that step as JSON, such as {"priority": 1, "agents": {"os": "linux"}, "plugins": [...]}
        #[arg(long, value_name = "JSON", requires = "queue", value_parser = |text: &str| serde_json::from_str::<Map<String, Value>>(text))]
        step: Option<Map<String, Value>>,
        #[arg(long, value_name = "SCRIPT", allow_hyphen_values = true, required_unless_present = "node")]
        run: Option<String>,
        /// Run this JavaScript as the runner runs an action, after any --run. It can import or require @actions/cache
        #[arg(long, value_name = "FILE", conflicts_with = "queue")]
        node: Option<PathBuf>,
        /// The job's branch, or a whole ref such as refs/pull/7/merge. The default branch is main
        #[arg(long = "ref", value_name = "REF", default_value = "main", conflicts_with = "queue")]
        git_ref: String,
        /// Give the job a token that cannot write to the cache, as an untrusted trigger gets
        #[arg(long, conflicts_with = "queue")]
        read_only: bool,
        /// Run the script in this image, as a job's `container:` or a step's `image:` does
        #[arg(long, value_name = "IMAGE")]
        container: Option<String>,
        /// Give the job a service; repeat it for more
        #[arg(long = "service", value_name = "NAME=IMAGE", value_parser = service)]
        services: Vec<(String, Container)>,
        #[arg(long, default_value_t = 1)]
        count: u32,
    },
    /// Play a workload against whatever serves a label, and print its waits and its costs as JSON. Exits with 1 if a job is lost
    Replay(Replay),
    /// Print the simulator's runners, jobs, requests and Slack messages as JSON
    State,
    /// Make GitHub misbehave. Buildkite has the faults outage, api-outage, rate-limit and latency too
    Fault {
        #[arg(required_unless_present = "clear")]
        kind: Option<Fault>,
        /// How long, such as 30s [default: until --clear]
        #[arg(long = "for", value_name = "DURATION", value_parser = humantime::parse_duration)]
        lasting: Option<Duration>,
        /// End every fault
        #[arg(long, conflicts_with_all = ["kind", "lasting"])]
        clear: bool,
    },
    /// Press a button of a Slack message
    Press {
        /// The message's ts, from `testbed state`
        ts: String,
        /// Extend or Release
        button: String,
    },
    /// Turn on workflow_job deliveries, for every job from now on
    Webhooks {
        /// Drop, repeat or delay 30% of them
        #[arg(long)]
        unreliable: bool,
    },
    /// Stop or start one of several nodes, or cut it off from the API server
    Machine { action: NodeAction, node: String },
    /// Import an image archive into every node
    Load { archive: PathBuf },
    /// Serve the GitHub simulator alone, over TLS, until Ctrl-C
    Github {
        /// A name or address that its certificate is good for
        #[arg(long = "host", value_name = "NAME", required = true)]
        hosts: Vec<String>,
        #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8443")]
        listen: SocketAddr,
    },
    /// Print what is running, real, simulated or github, or fail
    Status {
        #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
        wait: Duration,
    },
    /// Stop the cluster and remove its state
    Down,
    /// Be the cluster's node
    #[command(hide = true)]
    Node {
        kind: Kind,
        #[arg(long)]
        script: PathBuf,
        #[arg(long)]
        detach: bool,
    },
}

fn service(text: &str) -> Result<(String, Container), &'static str> {
    let (name, image) = text.split_once('=').ok_or("write it like db=testbed.invalid/postgres:1")?;
    Ok((name.into(), Container::of(image)))
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Node { kind, script, detach: false } => testbed::node::run(kind, &script),
        Command::Node { detach: true, .. } => {
            let log = std::fs::File::create(cluster_directory().join("log/node"))?;
            let mut node = process::Command::new("setsid");
            node.arg("--fork")
                .arg(std::env::current_exe()?)
                .args(std::env::args_os().skip(1).filter(|it| it != "--detach"));
            Err(node.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).exec().into())
        }
        command => tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(run(command)),
    }
}

async fn run(command: Command) -> anyhow::Result<()> {
    let mut out = std::io::stdout();
    match command {
        Command::Credentials { namespace, personal, print } => {
            let order = if personal { Order::NewPersonalToken } else { Order::NewApp };
            let control = Control::connect()?;
            let Credentials { account, secret: values } = control.order(&order).await?;
            let github = secret(&namespace, "github-credentials", &values);
            if print {
                return Ok(writeln!(out, "{github:#}")?);
            }
            store(&github)?;
            let token = control.order(&Order::Buildkite(BuildkiteOrder::NewToken { account })).await?;
            store(&secret(&namespace, "buildkite-credentials", &[("buildkite-agent-token".into(), token)].into()))?;
        }
        Command::Job { repo, runs_on, queue, step, run, node, git_ref, read_only, container, services, count } => {
            let order = if let Some(queue) = queue {
                let mut step = step.unwrap_or_default();
                step.extend(
                    [("command".into(), run.into())].into_iter().chain(container.map(|it| ("image".into(), it.into()))),
                );
                Order::Buildkite(BuildkiteOrder::Queue { queue, step: step.into(), repository: None, count })
            } else {
                let (container, services) = (container.as_deref().map(Container::of), services.into_iter().collect());
                let read = |file: PathBuf| {
                    std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))
                };
                let action = node.map(read).transpose()?.as_deref().map(Workflow::of_javascript);
                let steps =
                    run.as_deref().map(Workflow::of_script).into_iter().chain(action).flat_map(|it| it.steps).collect();
                let git_ref = if git_ref.starts_with("refs/") { git_ref } else { format!("refs/heads/{git_ref}") };
                let origin = Origin { git_ref, read_only_cache: read_only, ..Origin::default() };
                let (repository, workflow) = (repo.unwrap_or_default(), Workflow { container, services, steps });
                Order::QueueWorkflow { repository, labels: runs_on, workflow, origin, count }
            };
            let ids: Vec<u64> = Control::connect()?.order(&order).await?;
            ids.iter().try_for_each(|id| writeln!(out, "{id}"))?;
        }
        Command::Replay(replay) => {
            let figures = replay.run().await?;
            writeln!(out, "{}", serde_json::to_string_pretty(&figures)?)?;
            ensure!(
                figures.waits.jobs_lost == 0,
                "{} of {} jobs were lost",
                figures.waits.jobs_lost,
                figures.waits.jobs
            );
        }
        Command::State => {
            let state: State = Control::connect()?.order(&Order::State { label: None, account: None }).await?;
            writeln!(out, "{}", serde_json::to_string_pretty(&state)?)?;
        }
        Command::Fault { kind, lasting, .. } => {
            let order = kind.map_or(Order::Behave { account: None }, |fault| Order::Misbehave {
                fault,
                account: None,
                lasting,
            });
            Control::connect()?.order::<()>(&order).await?;
        }
        Command::Press { ts, button } => {
            Control::connect()?.order(&Order::Slack(SlackOrder::Press { ts, button })).await?
        }
        Command::Webhooks { unreliable } => {
            ensure!(running().await? == Some(Kind::Real), "deliveries need the real node");
            let key = "the testbed's secret".to_owned();
            store(&secret("paddock-system", "paddock-github-webhook", &[("secret".into(), key.clone())].into()))?;
            let service =
                ["get", "service/paddock-deliveries", "--namespace=paddock-system", "-ojsonpath={.spec.clusterIP}"];
            let url = format!("http://{}/github", String::from_utf8(kubectl().args(service).output()?.stdout)?);
            Control::connect()?
                .order::<()>(&Order::Subscribe(Subscription { url, secret: key, label: None, unreliable }))
                .await?;
        }
        Command::Machine { action, node } => Control::connect()?.act_on_node(action, &node).await?,
        Command::Load { archive } => Control::connect()?.load(&archive).await?,
        Command::Status { wait } => {
            let deadline = Instant::now() + wait;
            let kind = loop {
                if let Ok(Some(kind)) = running().await {
                    break kind;
                }
                ensure!(Instant::now() < deadline, "the testbed is not running; start it with `make up`");
                tokio::time::sleep(Duration::from_millis(100)).await;
            };
            writeln!(out, "{}", json!(kind).as_str().unwrap_or_default())?;
        }
        Command::Github { hosts, listen } => {
            ensure!(running().await.is_err(), "a testbed is running; stop it, or name another with TESTBED=NAME");
            testbed::alone::run(listen, hosts).await?;
        }
        Command::Down if running().await.is_ok() => Control::connect()?.shut_down().await?,
        Command::Down | Command::Node { .. } => {}
    }
    Ok(())
}

async fn running() -> anyhow::Result<Option<Kind>> {
    Control::connect()?.kind().await
}

fn kubectl() -> process::Command {
    let mut kubectl = process::Command::new(testbed::cache().join("tools/bin/kubectl"));
    kubectl.env("KUBECONFIG", cluster_directory().join("kubeconfig"));
    kubectl
}

fn secret(namespace: &str, name: &str, values: &BTreeMap<String, String>) -> Value {
    use base64::{Engine, prelude::BASE64_STANDARD};

    let data: serde_json::Map<_, _> =
        values.iter().map(|(key, value)| (key.clone(), BASE64_STANDARD.encode(value).into())).collect();
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, "data": data})
}

fn store(secret: &Value) -> anyhow::Result<()> {
    let mut kubectl = kubectl();
    kubectl.args(["apply", "--server-side", "--force-conflicts", "--filename=-"]);
    let mut kubectl = kubectl.stdin(Stdio::piped()).spawn()?;
    kubectl.stdin.take().context("kubectl has no input")?.write_all(secret.to_string().as_bytes())?;
    ensure!(kubectl.wait()?.success(), "the Secret was not created");
    Ok(())
}
