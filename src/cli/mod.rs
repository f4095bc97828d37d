//! The `paddock` command.

mod cluster;
mod doctor;
mod documents;
mod findings;
mod hold;
mod import;
mod input;
mod json_schema;
mod lines;
mod migrate;
mod outcome;
mod output;
mod providers;
mod records;
mod reference;
mod render;
mod rollout;
mod run;
mod runners;
mod schema;
mod shell;
mod simulate;
mod spreadsheet;
mod status;
mod syncing;
mod target;
mod task_status;
mod terminal;
mod validate;
mod version;
mod why;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::{ArgGroup, CommandFactory, Parser, Subcommand, ValueEnum};
use paddock_api::{GoDuration, crd};
use paddock_core::hold::Request;
use tracing_subscriber::EnvFilter;

use self::{
    outcome::{Outcome, say},
    output::{Listing, Report},
    target::Target,
};

const EXIT_CODES: &str =
    "Exit codes: 0, all is well; 1, a fault was found; 2, wrong usage; 3, the command could not do its work.";

/// Keeps CI runners warm on Kubernetes.
#[derive(Parser)]
#[command(name = "paddock", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: cluster::Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Show pools and tasks at a glance
    Status {
        pool: Option<String>,
        /// List only tasks, in any format
        #[arg(long, conflicts_with = "pool")]
        tasks: bool,
        #[command(flatten)]
        listing: Listing,
    },
    /// List runners, as the cluster and as GitHub see them
    Runners {
        pool: Option<String>,
        #[command(flatten)]
        listing: Listing,
        #[command(subcommand)]
        action: Option<RunnersAction>,
    },
    /// Say why a job is waiting, or what killed it
    Why {
        /// A pool, the labels in runs-on with commas between, a pod, or the address or number of a run
        #[arg(value_name = "POOL|LABELS|POD|RUN")]
        subject: String,
        #[arg(short, long, value_enum, default_value = "text")]
        output: findings::Format,
    },
    /// List finished jobs, with what each has used
    Jobs(records::jobs::Flags),
    /// Print the end of the logs of the pods whose jobs have failed
    Logs {
        /// The address or number of a run, or a pod's name
        #[arg(value_name = "RUN|POD")]
        target: Target,
        #[arg(short, long, value_enum, default_value = "table")]
        output: Report,
    },
    /// Show what jobs and idle runners have taken, and what that has cost
    Usage(records::usage::Flags),
    /// Show the requests that measured use supports, what they would save, and the patch
    Advise(records::advise::Flags),
    /// List or delete what jobs have saved with actions/cache, and see how often it is hit
    #[command(subcommand)]
    Cache(records::cache::Action),
    /// Replay past jobs, to compare fixed numbers of idle runners with autoWarm
    Simulate(simulate::Flags),
    /// Show a pool's fields merged with its class's, and where each came from
    Render { pool: String },
    /// Check the installation, the webhook, the policy and each pool's credential
    Doctor {
        #[arg(short, long, value_enum, default_value = "text")]
        output: findings::Format,
    },
    /// Print the version of this program and of the controller
    Version,
    /// Check manifests with no cluster, or list the live pools that a policy would drain
    #[command(group = ArgGroup::new("input").required(true).multiple(true))]
    Validate {
        #[command(flatten)]
        input: input::Flags,
        #[arg(short, long, value_enum, default_value = "text")]
        output: validate::Format,
        /// policy.yaml, or its ConfigMap
        #[arg(long, value_name = "FILE", group = "input")]
        policy: Option<PathBuf>,
    },
    /// Turn meows' and ARC's resources, or the values of gha-runner-scale-set or agent-stack-k8s, into RunnerPools
    #[command(group = ArgGroup::new("input").required(true).multiple(true))]
    Import(import::Flags),
    /// Move ARC's scale sets to Paddock while they serve jobs, or hand them back
    Migrate(migrate::Flags),
    /// Open a shell in the workspace of a running or held job
    Shell(shell::Flags),
    /// Keep a job's pod for longer, or hold a running job's pod whatever the result
    Hold {
        /// A pod's name, or the address of its run
        target: Target,
        /// How long from now, such as 1h [default: one more of the pool's hold.duration]
        #[arg(long = "for", value_name = "DURATION", value_parser = |text: &str| GoDuration::try_from(text.to_owned()))]
        length: Option<GoDuration>,
    },
    /// End a pod's hold
    Release {
        /// A pod's name, or the address of its run
        target: Target,
    },
    /// Replace a pool's idle pods, with whatever its images' tags are now
    Restart { pool: String },
    /// Go back to the pod settings and images that a pool last worked with before its present ones
    Rollback {
        pool: String,
        /// Only say what would change
        #[arg(long)]
        dry_run: bool,
    },
    /// Run a task, show its steps' logs, and exit as it does
    Run(run::Flags),
    /// Run the controller, its webhook and its gateway
    Controller {
        #[command(flatten)]
        options: Box<paddock_controller::Options>,
        /// The form of the log. RUST_LOG sets its level
        #[arg(long, env = "PADDOCK_LOG_FORMAT", value_enum, default_value_t = LogFormat::Json)]
        log_format: LogFormat,
    },
    /// Serve the records of finished jobs. The controller starts this
    #[command(hide = true)]
    Store(paddock_store::Options),
    /// Print a CustomResourceDefinition
    Crd {
        #[arg(default_value = "runnerpools", value_parser = ["runnerpools", "runnertasks", "runnerclasses", "runnerquotas"])]
        resource: String,
        /// Print the fields of all as a page of documentation instead
        #[arg(long, group = "form")]
        markdown: bool,
        /// Print its JSON Schema instead, for editors and kubeconform
        #[arg(long, group = "form")]
        json_schema: bool,
        /// Print the OpenAPI document for kustomize instead
        #[arg(long, group = "form")]
        openapi: bool,
    },
    /// Print a script that completes commands in your shell
    Completion { shell: clap_complete::Shell },
    /// Fail if any object exists that only the controller can clean up
    #[command(hide = true)]
    BeforeUninstall { namespaces: Vec<String> },
}

#[derive(Subcommand)]
enum RunnersAction {
    /// Remove a pool's runners that have no pod
    Prune {
        pool: String,
        /// Only list them
        #[arg(long)]
        dry_run: bool,
    },
    /// Delete an unused scale set that has the name which a pool needs
    DeleteScaleSet { pool: String },
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Json,
    Text,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    // The work is mostly waiting. A thread for each core of a large node would only cost memory.
    let outcome = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().map(|runtime| {
        let outcome = runtime.block_on(run(cli));
        // The runtime does not wait for its tasks, because a read of standard input cannot be cancelled.
        runtime.shutdown_background();
        outcome
    });
    let outcome = outcome.unwrap_or_else(|error| Err(error.into()));
    let explained = outcome.inspect_err(|error| anstream::eprintln!("paddock: {}", cluster::explain(error)));
    match explained.unwrap_or(Outcome::UNABLE) {
        Outcome::Good => ExitCode::SUCCESS,
        Outcome::Bad => ExitCode::FAILURE,
        Outcome::Exit(code) => code.into(),
    }
}

async fn run(Cli { command, cluster }: Cli) -> anyhow::Result<Outcome> {
    match command {
        Command::Status { tasks: true, listing, .. } => task_status::run(&listing, &cluster.connect().await?).await,
        Command::Status { pool, listing, .. } => {
            status::run(pool.as_deref(), &listing, &cluster.connect().await?.at(pool.as_deref())).await
        }
        Command::Runners { action: Some(RunnersAction::Prune { pool, dry_run }), .. } => {
            runners::prune(&pool, dry_run, &cluster.connect().await?).await
        }
        Command::Runners { action: Some(RunnersAction::DeleteScaleSet { pool }), .. } => {
            runners::delete_scale_set(&pool, &cluster.connect().await?).await
        }
        Command::Restart { pool } => rollout::restart(&pool, &cluster.connect().await?).await,
        Command::Rollback { pool, dry_run } => rollout::rollback(&pool, dry_run, &cluster.connect().await?).await,
        Command::Runners { pool, listing, .. } => {
            runners::list(pool.as_deref(), &listing, &cluster.connect().await?.at(pool.as_deref())).await
        }
        Command::Render { pool } => render::run(&pool, &cluster.connect().await?).await,
        Command::Why { subject, output } => {
            output.report(&why::findings(subject.trim(), &cluster.connect().await?).await?)
        }
        Command::Jobs(flags) => {
            let cluster = cluster.connect().await?.at(flags.selection.pool.as_deref());
            records::jobs::run(flags, &cluster).await
        }
        Command::Logs { target, output } => records::logs::run(&target, output, &cluster.connect().await?).await,
        Command::Usage(flags) => {
            let cluster = cluster.connect().await?.at(flags.selection.pool.as_deref());
            records::usage::run(flags, &cluster).await
        }
        Command::Advise(flags) => {
            let cluster = cluster.connect().await?.at(flags.selection.pool.as_deref());
            records::advise::run(flags, &cluster).await
        }
        Command::Cache(action) => records::cache::run(action, cluster.connect().await?).await,
        Command::Simulate(flags) => simulate::run(flags, &cluster).await,
        Command::Run(flags) => run::run(flags, &cluster.connect().await?).await,
        Command::Doctor { output } => doctor::run(output, &cluster.connect().await?).await,
        Command::Version => Ok(version::run(&cluster).await),
        Command::BeforeUninstall { namespaces } => {
            doctor::before_uninstall(&namespaces, &cluster.connect().await?).await
        }
        Command::Validate { input, policy: Some(policy), output } if input.is_empty() => {
            validate::live_pools(&policy, output, &cluster.connect().await?).await
        }
        Command::Validate { input, policy, output } => {
            validate::files(input.read().await?, policy.as_deref(), cluster.namespace.as_deref(), output)
        }
        Command::Import(flags) => import::run(&flags, &cluster).await,
        Command::Migrate(flags) => migrate::run(&flags, &cluster.connect().await?).await,
        Command::Shell(flags) => shell::run(&flags, &cluster.connect().await?).await,
        Command::Hold { target, length } => {
            let request = length.map_or(Request::Extend, |length| Request::KeepFor(length.length()));
            hold::run(&target, request, &cluster.connect().await?).await
        }
        Command::Release { target } => hold::run(&target, Request::Release, &cluster.connect().await?).await,
        Command::Controller { options, log_format } => {
            start_log(log_format);
            Ok(of_server(paddock_controller::run(*options, cluster.config().await?).await))
        }
        Command::Store(options) => {
            start_log(LogFormat::Json);
            Ok(of_server(paddock_store::run(options).await))
        }
        Command::Crd { resource, markdown, json_schema, openapi } => {
            let all = crd::all();
            let named =
                all.iter().find(|crd| crd.spec.names.plural == resource).context("there is no such resource")?;
            let text = match () {
                () if markdown => reference::markdown(&all),
                () if json_schema => format!("{:#}", json_schema::for_editors(named)),
                () if openapi => format!("{:#}", json_schema::for_kustomize(&all)),
                () => crd::yaml(named)?,
            };
            say!("{}", text.trim_end());
            Ok(Outcome::Good)
        }
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "paddock", &mut script);
            say!("{}", String::from_utf8_lossy(&script));
            Ok(Outcome::Good)
        }
    }
}

fn of_server(outcome: anyhow::Result<()>) -> Outcome {
    Outcome::of(outcome.inspect_err(|error| anstream::eprintln!("paddock: {error:#}")).is_ok())
}

fn start_log(format: LogFormat) {
    // kube's own logs are off, because its errors repeat the controller's and its spans add noise.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,paddock=info,kube_client=off".into());
    let log = tracing_subscriber::fmt().with_env_filter(filter);
    match format {
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
        LogFormat::Text => log.init(),
    }
}
