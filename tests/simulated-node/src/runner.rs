//! `Runner.Listener run` and its worker as one task, with the stand-in's protocol, output and delays.

use std::{io::Write, sync::Arc, time::Instant};

use paddock_agent::{
    gateway::Reporter,
    hook,
    listener_state::Input,
    process::{ChildEvent, Exit, Finished},
    supervisor::{Listener, Supervisor},
};
use paddock_api::Time;
use testbed::runner::{Assignment, Heard, Identity, JobResult, Offer, Session, Stop, stamped, takes, version};
use tokio::{
    sync::{mpsc, watch},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    Node,
    pod::{Sandbox, Wanted},
    script,
};

/// The agent's end.
pub struct Handle {
    lines: mpsc::Receiver<String>,
    task: AbortOnDropHandle<(u8, String)>,
    interrupted: CancellationToken,
}

impl Listener for Handle {
    async fn next(&mut self) -> ChildEvent {
        if let Some(line) = self.lines.recv().await {
            return ChildEvent::Line(line);
        }
        let (code, stderr_tail) = (&mut self.task).await.unwrap_or((137, String::new()));
        ChildEvent::Finished(Finished { exit: Exit::Code(code.into()), stderr_tail })
    }

    fn interrupt(&self) {
        self.interrupted.cancel();
    }

    /// A simulated job has no processes, and ends with the interrupt.
    fn log_to_job(&self, _: &str) {}

    fn kill_job(&self) {}

    fn kill(&self) {
        self.task.abort();
    }
}

struct Runner {
    node: Arc<Node>,
    wanted: watch::Receiver<Wanted>,
    output: mpsc::Sender<String>,
    interrupted: CancellationToken,
    hook: mpsc::Sender<Input>,
    reporter: Reporter,
}

pub fn start(identity: Identity, agent: &Supervisor, sandbox: &Sandbox) -> Handle {
    let ((output, lines), interrupted) = (mpsc::channel(8), CancellationToken::new());
    let runner = Runner {
        node: sandbox.node.clone(),
        wanted: sandbox.wanted.clone(),
        output,
        interrupted: interrupted.clone(),
        hook: agent.inputs.clone(),
        reporter: agent.reporter.clone(),
    };
    let lifecycle = async move { runner.listen(&identity).await.unwrap_or_else(|error| (1, format!("{error:#}"))) };
    Handle { lines, task: AbortOnDropHandle::new(tokio::spawn(lifecycle)), interrupted }
}

impl Runner {
    /// Returns the exit code, and what it would have said on standard error.
    async fn listen(&self, identity: &Identity) -> anyhow::Result<(u8, String)> {
        sleep(takes::TO_LISTEN).await;
        let session = match Session::open(&self.node.github, identity).await? {
            Ok(session) => session,
            Err(grace) => return Ok(grace),
        };
        self.output.send(format!("Current runner version: '{}'", version())).await?;
        self.output.send(stamped("Listening for Jobs")).await?;
        let grace = loop {
            match self.hear(&session, "Online").await {
                Heard::Cancellation => {}
                Heard::Stop(stop) => break stop.last_words(),
                Heard::Job(offer) => {
                    if let Some(job) = session.acquire(&offer).await? {
                        break self.run(&session, &offer, &job).await?;
                    }
                }
            }
        };
        session.close().await;
        Ok(grace)
    }

    async fn hear(&self, session: &Session, status: &str) -> Heard {
        self.interrupted.run_until_cancelled(session.hear(status)).await.unwrap_or(Heard::Stop(Stop::Signalled(0)))
    }

    async fn run(&self, session: &Session, offer: &Offer, job: &Assignment) -> anyhow::Result<(u8, String)> {
        sleep(takes::TO_ANNOUNCE).await;
        let _stopwatch = self.time_the_marking();
        self.output.send(stamped(&format!("Running job: {}", job.name()))).await?;

        let (mut log, mut first_step_at) = (String::new(), None);
        let (result, stop) = tokio::select! {
            code = self.work(job, &mut log, &mut first_step_at) => (if code == 0 { JobResult::Succeeded } else { JobResult::Failed }, None),
            never = session.keep_renewing(offer) => match never {},
            heard = self.hear(session, "Busy") => match heard {
                Heard::Stop(stop) => (JobResult::Failed, Some(stop)),
                Heard::Cancellation | Heard::Job(_) => (JobResult::Canceled, None),
            },
        };
        job.report(&self.node.github, result, &log, first_step_at).await?;
        sleep(takes::TO_END_WORKER).await;
        let said = if stop.is_some() { JobResult::Canceled } else { result };
        self.output.send(stamped(&format!("Job {} completed with result: {said:?}", job.name()))).await?;
        Ok(stop.map_or((result as u8, String::new()), |stop| stop.last_words()))
    }

    async fn work(&self, job: &Assignment, log: &mut String, first_step_at: &mut Option<Time>) -> u8 {
        sleep(takes::TO_START_WORKER).await;
        if let Some(error) = job.setup_error() {
            log.push_str(&error);
            return 1;
        }
        let variables = job.variables();
        let run = hook::details(|wanted| Some(variables.iter().find(|(name, _)| name == wanted)?.1.clone()));
        // As in the real hook, trouble here never fails the job.
        let _ = self.hook.send(Input::Hook(run)).await;
        let _ = timeout(hook::HOLD, self.reporter.taken(|report| report.job.is_some())).await;
        *first_step_at = Some(testbed::now());
        script::run(&job.script(), log, self.wanted.clone()).await
    }

    fn time_the_marking(&self) -> AbortOnDropHandle<std::io::Result<()>> {
        let (node, reporter, seen) = (self.node.clone(), self.reporter.clone(), Instant::now());
        AbortOnDropHandle::new(tokio::spawn(async move {
            reporter.taken(|report| report.job.is_some()).await;
            (&node.busy_log).write_all(format!("{}\n", seen.elapsed().as_micros()).as_bytes())
        }))
    }
}
