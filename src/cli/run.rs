//! `paddock run`: creates a one-off task, streams its steps' logs, and exits with the task's result.

use std::{collections::HashSet, path::PathBuf, time::Duration};

use anyhow::{Context, bail};
use futures::{AsyncBufReadExt, AsyncReadExt, FutureExt, StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Resource, ResourceExt,
    api::{AttachParams, AttachedProcess, DeleteParams, ListParams, LogParams, PostParams},
    runtime::{WatchStreamExt, watcher},
};
use paddock_api::{
    ConditionType, Explanation, Reason, crd,
    names::{MAIN_STEP, MAX_TASK_NAME, label},
    review::FieldError,
    task::{Phase, RunnerTask, RunnerTaskSpec, RunnerTaskStatus},
};
use paddock_protocol::text::root_cause;
use paddock_runtime::write;
use serde_json::json;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::timeout,
};

use super::{
    cluster::{Cluster, TIMEOUT},
    documents,
    outcome::{Outcome, say},
    output::DOUBTFUL,
    terminal, validate,
};

const LONGEST_LINE: u64 = 64 << 10;
const INTERRUPTED: u8 = 130;
const USAGE: &str = "paddock run [OPTIONS] TASK
       paddock run [OPTIONS] -f FILE
       paddock run [OPTIONS] [--pool POOL] -- COMMAND...";

#[derive(clap::Args)]
// Without `--`, the `-h` of a command such as `df -h` would print the help and succeed.
#[command(group = clap::ArgGroup::new("what").required(true), disable_help_flag = true, override_usage = USAGE)]
pub struct Flags {
    /// Run a copy of this task now, even if it has a schedule
    #[arg(group = "what")]
    task: Option<String>,
    /// Run the RunnerTask in this file, or in - for standard input
    #[arg(short, long = "filename", value_name = "FILE", group = "what")]
    file: Option<PathBuf>,
    /// Run COMMAND in this pool's environment
    #[arg(long, conflicts_with_all = ["task", "file"])]
    pool: Option<String>,
    #[arg(last = true, group = "what")]
    command: Vec<String>,
    /// Leave the task, its Job and its logs when it has ended
    #[arg(long)]
    keep: bool,
    /// Pass standard input to COMMAND
    #[arg(short = 'i', long, conflicts_with_all = ["task", "file"])]
    stdin: bool,
    /// Give COMMAND a terminal
    #[arg(short, long, requires = "stdin")]
    tty: bool,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: Option<bool>,
}

impl Flags {
    fn has_terminal(&self) -> bool {
        self.tty && terminal::is_present()
    }

    fn task_for_command(&self) -> anyhow::Result<RunnerTask> {
        let spec = RunnerTaskSpec { pool: self.pool.clone(), ..Default::default() };
        if !self.stdin {
            return Ok(RunnerTask::new("run", RunnerTaskSpec { command: Some(self.command.clone()), ..spec }));
        }
        // Kubernetes expands `$(NAME)` in a step's own command.
        let command: Vec<_> = self.command.iter().map(|word| word.replace('$', "$$")).collect();
        let step = json!({"name": MAIN_STEP, "command": command, "stdin": true, "stdinOnce": true, "tty": self.has_terminal()});
        Ok(RunnerTask::new("run", RunnerTaskSpec { steps: serde_json::from_value(json!([step]))?, ..spec }))
    }
}

pub async fn run(flags: Flags, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let task = one_off(original(&flags, cluster).await?, cluster);
    let tasks = cluster.api(&task.key().namespace);
    let task: RunnerTask = tasks.create(&PostParams::default(), &task).await?;
    let place = task.spec.cluster.as_ref().map(|name| format!("; its logs are in cluster {name}")).unwrap_or_default();
    anstream::eprintln!("paddock: started task {}{place}", task.key());
    let outcome = tokio::select! {
        outcome = follow(&task, &flags, cluster) => Some(outcome),
        _ = interrupt.recv() => None,
        _ = terminate.recv() => None,
    };
    if outcome.is_none() || !flags.keep {
        let params = DeleteParams {
            propagation_policy: Some(kube::api::PropagationPolicy::Background),
            ..write::only(task.id(), None)
        };
        write::delete_with(&tasks, &task.name_any(), params).await?;
    }
    outcome.unwrap_or_else(|| {
        anstream::eprintln!("paddock: cancelled task {}", task.key());
        Ok(Outcome::Exit(INTERRUPTED))
    })
}

async fn original(flags: &Flags, cluster: &Cluster) -> anyhow::Result<RunnerTask> {
    match (&flags.task, &flags.file) {
        (Some(name), _) => {
            let found = cluster.api(&cluster.namespace).get_opt(name).await?;
            found.with_context(|| {
                format!("namespace {} has no task {name}; see kubectl get runnertasks", cluster.namespace)
            })
        }
        (_, Some(file)) => {
            let mut all = documents::read(file)?;
            all.retain(|document| document.content["kind"] == *RunnerTask::kind(&()));
            let [document] = &all[..] else {
                bail!("{} has {} RunnerTasks; it needs exactly one", file.display(), all.len())
            };
            validate::typed(document.content.clone(), &crd::runner_task())
                .map_err(|errors| anyhow::anyhow!("{}: {}", document.file, FieldError::join(&errors)))
        }
        _ => flags.task_for_command(),
    }
}

fn one_off(original: RunnerTask, cluster: &Cluster) -> RunnerTask {
    let name = original.name_any();
    let stem = name[..name.floor_char_boundary(MAX_TASK_NAME - 6)].trim_end_matches(['-', '.']);
    let spec = RunnerTaskSpec { schedule: None, suspend: false, ttl_after_finished: None, ..original.spec };
    let mut task = RunnerTask::new(&format!("{stem}-{:05x}", fastrand::u32(..1 << 20)), spec);
    task.metadata.namespace =
        original.metadata.namespace.filter(|_| !cluster.namespace_was_given).or(Some(cluster.namespace.clone()));
    task
}

async fn follow(task: &RunnerTask, flags: &Flags, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let (key, selector) = (task.key(), format!("{}={}", label::TASK_UID, task.id()));
    let pods = Api::<Pod>::namespaced(cluster.streams.clone(), &key.namespace);
    let of_task =
        watcher::watch_object(Api::<RunnerTask>::namespaced(cluster.streams.clone(), &key.namespace), &key.name);
    let of_pods = watcher(pods.clone(), watcher::Config::default().labels(&selector));
    let mut changes =
        stream::select(of_task.default_backoff().map(Result::ok), of_pods.default_backoff().map(|_| None)).boxed();
    let (mut status, mut streamed, mut logs, mut last_said) =
        (RunnerTaskStatus::default(), HashSet::new(), JoinSet::new(), None);
    while let Some(change) = changes.next().await {
        if let Some(live) = change {
            status = live.context("the task was deleted")?.status.unwrap_or_default();
        }
        // A failed list is ignored, because the next change lists the pods again.
        let listed = cluster.api::<Pod>(&key.namespace).list(&ListParams::default().labels(&selector)).await;
        for pod in listed.into_iter().flatten() {
            let steps = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
            for step in
                steps.filter(|step| step.container_id.is_some() && streamed.insert((pod.uid(), step.name.clone())))
            {
                let (pod, step) = (pod.name_any(), step.name.clone());
                let attached = if flags.stdin { attach(&pods, &pod, flags.has_terminal()).await? } else { None };
                // A terminal carries the output itself. Otherwise the log has it, from its first line on.
                if attached.is_none() || !flags.has_terminal() {
                    logs.spawn(print_log(pods.clone(), pod, step));
                }
                attached.map(|process| logs.spawn(terminal::connect(process, flags.has_terminal()).map(drop)));
            }
        }
        let said = ConditionType::Succeeded.find(&status.conditions).map(Explanation::from);
        let verdict = match status.phase {
            Phase::Pending | Phase::Running => None,
            Phase::Succeeded => Some(Outcome::Good),
            Phase::Failed if said.as_ref().is_some_and(|said| said.reason == Reason::TimedOut) => Some(Outcome::Bad),
            Phase::Failed => Some(
                status.first_failure().and_then(|(_, code)| code.try_into().ok()).map_or(Outcome::Bad, Outcome::Exit),
            ),
            Phase::Error => Some(Outcome::UNABLE),
        };
        if verdict.is_some() {
            timeout(Duration::from_secs(30), async { while logs.join_next().await.is_some() {} })
                .await
                .unwrap_or_default();
        }
        if said != last_said && status.phase != Phase::Running {
            match (&said, status.first_failure()) {
                // The status points to the pod's log, which has been printed and is about to be deleted.
                (Some(Explanation { reason: Reason::StepFailed, .. }), Some((step, code))) if !flags.keep => {
                    anstream::eprintln!("paddock: step {step} exited with code {code}; --keep would leave its pod")
                }
                (Some(said), _) => anstream::eprintln!("paddock: {said}"),
                (None, _) => {}
            }
        }
        last_said = said;
        if let Some(verdict) = verdict {
            return Ok(verdict);
        }
    }
    bail!("the watch has ended")
}

/// Returns `None` if the command has ended already.
async fn attach(pods: &Api<Pod>, pod: &str, tty: bool) -> anyhow::Result<Option<AttachedProcess>> {
    let params = AttachParams::default().container(MAIN_STEP).stdin(true).stdout(tty).stderr(false).tty(tty);
    let attached = timeout(TIMEOUT, pods.attach(pod, &params)).await?;
    let status = timeout(TIMEOUT, pods.get(pod)).await??.status.unwrap_or_default();
    let mut states = status.container_statuses.into_iter().flatten().filter_map(|it| it.state);
    match attached {
        Err(_) if states.any(|state| state.terminated.is_some()) => Ok(None),
        Err(error) => {
            bail!("cannot attach to pod {pod} ({}); this needs get and create on pods/attach", root_cause(&error))
        }
        Ok(process) => {
            if tty {
                anstream::eprintln!("paddock: if you see no prompt, press Enter");
            }
            Ok(Some(process))
        }
    }
}

async fn print_log(pods: Api<Pod>, pod: String, step: String) {
    let print = async {
        let params = LogParams { container: Some(step.clone()), follow: true, ..LogParams::default() };
        let mut log = Box::pin(pods.log_stream(&pod, &params).await?);
        let mut line = Vec::new();
        while (&mut log).take(LONGEST_LINE).read_until(b'\n', &mut line).await? > 0 {
            say!(
                "{DOUBTFUL}[{step}]{DOUBTFUL:#} {}",
                String::from_utf8_lossy(&std::mem::take(&mut line)).trim_end_matches(['\r', '\n'])
            );
        }
        anyhow::Ok(())
    };
    if let Err(error) = print.await {
        anstream::eprintln!("paddock: the log of step {step} cannot be read: {}", super::cluster::explain(&error));
    }
}
