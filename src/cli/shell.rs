//! `paddock shell`: a shell, or one command, in a job's workspace.

use anyhow::{Context, ensure};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Status};
use kube::{Api, api::AttachParams};
use paddock_api::names::RUNNER_CONTAINER;
use paddock_protocol::{Slot, State, layout};

use super::{cluster::Cluster, outcome::Outcome, target::Target, terminal};

#[derive(clap::Args)]
pub struct Flags {
    /// A pod's name, or the address of its run
    target: Target,
    /// Enter the runner's container, even if the job has a container of its own
    #[arg(long)]
    runner: bool,
    /// Enter this container of the pod, such as dind
    #[arg(short, long, conflicts_with = "runner")]
    container: Option<String>,
    /// Run this instead of a shell
    #[arg(last = true)]
    command: Vec<String>,
}

/// The environment file, the workspace and the command are passed as arguments, so the shell does not expand them.
const ENTER: &str = r#"[ ! -r "$1" ] || . "$1"
[ -z "$2" ] || cd -- "$2" || echo "paddock: the job's workspace is gone" >&2
shift 2
[ $# != 0 ] || set -- "$(command -v bash || echo sh)"
exec "$@""#;

/// The shell is in the job's own container if it has one, unless the flags name another.
pub async fn run(Flags { target, runner, container, command }: &Flags, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let chosen = container.as_deref().or(runner.then_some(RUNNER_CONTAINER));
    let (pool, pod) = target.find(cluster).await?;
    ensure!(!pod.is_over, "pod {} has ended, and its files are gone", pod.name);
    ensure!(
        pod.report.state() >= State::Busy,
        "pod {} has had no job yet, and its job would inherit whatever a shell leaves behind; choose a busy or held pod, or try a command in the pool's environment with paddock run",
        pod.name
    );
    let workspace = pod.report.job.and_then(|job| job.run).unwrap_or_default().workspace;
    let of_step = pod.reserved.and_then(|reserved| reserved.job_container);
    let of_job = pod.job_containers.filter(|it| it.has_job_container()).map(|_| Slot::JOB_CONTAINER);
    let container = chosen.or(of_job).or(of_step.as_deref()).unwrap_or(RUNNER_CONTAINER);
    let enter = match container {
        // The job's image may have no shell, so the agent starts the command.
        _ if of_job == Some(container) => vec![layout::PROGRAM, "shell", "--"],
        _ if container == RUNNER_CONTAINER || of_step.as_deref() == Some(container) => {
            vec!["sh", "-c", ENTER, "sh", layout::ENVIRONMENT, &workspace]
        }
        _ => vec!["sh", "-c", ENTER, "sh", "", ""],
    };
    let argv = enter.into_iter().chain(command.iter().map(String::as_str));
    let tty = terminal::is_present();
    let params = AttachParams::default().container(container).stdin(true).stderr(!tty).tty(tty);
    let pods = Api::<Pod>::namespaced(cluster.streams.clone(), &pool.namespace);
    let refused = |error| {
        let cause = paddock_protocol::text::root_cause(&error);
        anyhow::anyhow!(
            "cannot enter container {container} of pod {} ({cause}); it must be running, and you need get and create on pods/exec in namespace {}",
            pod.name,
            pool.namespace
        )
    };
    let process = pods.exec(&pod.name, argv, &params).await.map_err(refused)?;
    let status = terminal::connect(process, tty).await?;
    exit_code(status.context("the connection to the pod has ended; its hold may be over")?).map(Outcome::Exit)
}

fn exit_code(status: Status) -> anyhow::Result<u8> {
    let mut causes = status.details.into_iter().flat_map(|details| details.causes).flatten();
    let code =
        causes.find(|cause| cause.reason.as_deref() == Some("ExitCode")).and_then(|cause| cause.message?.parse().ok());
    code.or((status.status.as_deref() == Some("Success")).then_some(0)).context(status.message.unwrap_or_default())
}
