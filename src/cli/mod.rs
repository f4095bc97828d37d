//! The `paddock` command.

mod cluster;
mod hold;
mod shell;
mod target;

use std::process::ExitCode;

use clap::{Parser, Subcommand, ValueEnum};
use tracing_subscriber::EnvFilter;

use self::target::Target;
use crate::{
    api::{GoDuration, crd},
    hold::Request,
    runtime,
};

/// A line to standard output, with colour only on a terminal. A reader that has gone is no error.
macro_rules! say {
    ($($text:tt)*) => { anstream::println!($($text)*) };
}
use say;

/// Keeps GitHub Actions runners warm on Kubernetes.
#[derive(Parser)]
#[command(name = "paddock", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: cluster::Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Open a shell in the workspace of a running or held job
    Shell {
        /// A pod's name, or the address of its run
        target: Target,
        /// Run this instead of a shell
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// Keep a job's pod for longer, or keep a running job's whatever its result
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
    /// Run the controller, its webhook and its gateway
    Controller {
        #[command(flatten)]
        options: Box<runtime::Options>,
        /// The form of the log. RUST_LOG sets its level
        #[arg(long, env = "PADDOCK_LOG_FORMAT", value_enum, default_value_t = LogFormat::Json)]
        log_format: LogFormat,
    },
    /// Print the CustomResourceDefinition
    Crd,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Json,
    Text,
}

/// How a command that could do its work ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Good,
    /// As the program that it ran did.
    Exit(u8),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    // The work is mostly waiting. A thread for each core of a large node would only cost memory.
    let outcome = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().map(|runtime| {
        let outcome = runtime.block_on(run(cli));
        // A read of standard input cannot be cancelled.
        runtime.shutdown_background();
        outcome
    });
    match outcome.unwrap_or_else(|error| Err(error.into())) {
        Ok(Verdict::Good) => ExitCode::SUCCESS,
        Ok(Verdict::Exit(code)) => code.into(),
        Err(error) => {
            anstream::eprintln!("paddock: {}", cluster::explain(&error));
            ExitCode::FAILURE
        }
    }
}

async fn run(Cli { command, cluster }: Cli) -> anyhow::Result<Verdict> {
    match command {
        Command::Shell { target, command } => shell::run(&target, &command, &cluster.connect().await?).await,
        Command::Hold { target, length } => {
            let request = length.map_or(Request::Extend, |length| Request::KeepFor(length.length()));
            hold::run(&target, request, &cluster.connect().await?).await
        }
        Command::Release { target } => hold::run(&target, Request::Release, &cluster.connect().await?).await,
        Command::Controller { options, log_format } => {
            start_log(log_format);
            let outcome = runtime::run(*options, cluster.config().await?).await;
            outcome.map(|()| Verdict::Good).map_err(|error| anyhow::anyhow!("{error:#}"))
        }
        Command::Crd => {
            say!("{}", crd::yaml()?.trim_end());
            Ok(Verdict::Good)
        }
    }
}

fn start_log(format: LogFormat) {
    // kube's own error lines repeat ours, and its spans would bury them.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,paddock=info,kube_client=off".into());
    let log = tracing_subscriber::fmt().with_env_filter(filter);
    match format {
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
        LogFormat::Text => log.init(),
    }
}
