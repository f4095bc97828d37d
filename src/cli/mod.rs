//! The `paddock` command.

use std::{io::Write, process::ExitCode};

use clap::{Parser, ValueEnum};
use tracing_subscriber::EnvFilter;

use crate::{api::crd, runtime};

/// Keeps GitHub Actions runners warm on Kubernetes.
#[derive(Parser)]
#[command(name = "paddock", version)]
enum Command {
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

pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Controller { options, log_format } => controller(*options, log_format),
        Command::Crd => crd::yaml().and_then(|yaml| Ok(std::io::stdout().write_all(yaml.as_bytes())?)),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("paddock: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn controller(options: runtime::Options, format: LogFormat) -> anyhow::Result<()> {
    // kube's own error lines repeat ours, and its spans would bury them.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,paddock=info,kube_client=off".into());
    let log = tracing_subscriber::fmt().with_env_filter(filter);
    match format {
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
        LogFormat::Text => log.init(),
    }
    // The work is mostly waiting. A thread for each core of a large node would only cost memory.
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?.block_on(runtime::run(options))
}
