//! `Runner.Listener run`. It has no way to drain: SIGINT and SIGTERM both cancel the job at once.

use std::{os::unix::process::ExitStatusExt, pin::pin, process::Stdio, time::Duration};

use anyhow::Context;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdout, Command},
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    Console, Heard, INPUT_PREFIX, Identity, JobResult, Offer, Root, Service, Session, Stop, switch_is_on, takes,
    version,
};

struct Listener<'a> {
    root: &'a Root,
    console: &'a Console,
    is_ephemeral: bool,
    session: Session,
    /// The exit code, once a signal has come.
    signalled: watch::Receiver<Option<u8>>,
}

pub async fn listen(root: &Root, console: &Console) -> anyhow::Result<u8> {
    let unconfigured = "An error occurred: Not configured. Run config.(sh/cmd) to configure the runner.";
    let identity = Identity::read(|file| root.read(file)).context(unconfigured)?;
    let signalled = on_signal()?;
    sleep(takes::TO_LISTEN).await;
    console.say("√ Connected to GitHub");

    let session = match Session::open(&Service::from_environment()?, &identity).await? {
        Ok(session) => session,
        Err(last_words) => return Ok(complain(last_words)),
    };
    console.say(&format!("Current runner version: '{}'", version()));
    console.announce("Listening for Jobs");

    let listener = Listener { root, console, is_ephemeral: identity.settings.is_ephemeral(), session, signalled };
    let code = listener.serve().await;
    listener.session.close().await;
    code
}

fn complain((code, complaint): (u8, String)) -> u8 {
    complaint.lines().for_each(|line| eprintln!("{line}"));
    code
}

/// Passes the worker's lines on with no prefix, whoever wrote them into its pipe.
async fn relay(output: ChildStdout) {
    let mut lines = BufReader::new(output).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        println!("{}", String::from_utf8_lossy(&line));
    }
}

fn on_signal() -> anyhow::Result<watch::Receiver<Option<u8>>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (tell, signalled) = watch::channel(None);
    tokio::spawn(async move {
        let code = tokio::select! { _ = interrupt.recv() => 0, _ = terminate.recv() => 143 };
        tell.send_replace(Some(code));
        terminate.recv().await;
        if code == 0 {
            // SIGTERM after SIGINT exits at once, before the result is reported.
            std::process::exit(143);
        }
        std::future::pending::<()>().await;
    });
    Ok(signalled)
}

impl Listener<'_> {
    async fn serve(&self) -> anyhow::Result<u8> {
        let stop = loop {
            match self.hear("Online").await {
                Heard::Cancellation => {}
                Heard::Stop(stop) => break stop,
                Heard::Job(offer) => match self.run(&offer).await? {
                    Some(Err(stop)) => break stop,
                    Some(Ok(result)) if self.is_ephemeral => {
                        self.forget_registration();
                        let tells = switch_is_on("ACTIONS_RUNNER_RETURN_JOB_RESULT_FOR_HOSTED");
                        return Ok(if tells { result as u8 } else { 0 });
                    }
                    _ => {}
                },
            }
        };
        let code = complain(stop.last_words());
        if matches!(stop, Stop::Deleted) {
            self.forget_registration();
        }
        Ok(code)
    }

    async fn hear(&self, status: &str) -> Heard {
        let mut signalled = self.signalled.clone();
        tokio::select! {
            biased;
            Ok(code) = signalled.wait_for(Option::is_some) => Heard::Stop(Stop::Signalled(code.unwrap_or_default())),
            heard = self.session.hear(status) => heard,
        }
    }

    /// `None` if the job has gone to another runner.
    async fn run(&self, offer: &Offer) -> anyhow::Result<Option<Result<JobResult, Stop>>> {
        let Some(job) = self.session.acquire(offer).await? else { return Ok(None) };
        sleep(takes::TO_ANNOUNCE).await;
        self.console.announce(&format!("Running job: {}", job.name()));

        let mut command = Command::new(self.root.join("bin/Runner.Worker"));
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with(INPUT_PREFIX)) {
            command.env_remove(name);
        }
        // `.env` overrides the environment.
        let overrides = std::fs::read_to_string(self.root.join(".env")).unwrap_or_default();
        command.envs(overrides.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split_once('=')));
        let mut worker = match command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn() {
            Ok(worker) => worker,
            Err(error) => {
                self.console.trace("JobDispatcher", &format!("Worker Dispatch failed with an exception: {error}"));
                // The real runner is left with its default result, and tells nobody.
                return Ok(Some(Ok(JobResult::Succeeded)));
            }
        };
        let relayed = tokio::spawn(relay(worker.stdout.take().context("the worker has no output")?));
        let pid = Pid::from_raw(worker.id().context("the worker has no id")?.cast_signed());
        worker.stdin.take().context("the worker has no input")?.write_all(&serde_json::to_vec(&job)?).await?;

        let (mut renew, mut stop) = (pin!(self.session.keep_renewing(offer)), None);
        let status = loop {
            tokio::select! {
                status = worker.wait() => break status?,
                never = &mut renew => match never {},
                heard = self.hear("Busy"), if stop.is_none() => match heard {
                    Heard::Job(_) => {}
                    Heard::Cancellation => kill(pid, Signal::SIGUSR1)?,
                    Heard::Stop(why) => {
                        kill(pid, Signal::SIGTERM)?;
                        stop = Some(why);
                    }
                },
            }
        };

        // A step may have opened the pipe, and may outlive a worker that was killed.
        let _ = timeout(Duration::from_secs(5), relayed).await;
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or_default();
        self.console.trace("JobDispatcher", &format!("Worker finished for job {}. Code: {code}", offer.id));
        let reported = [JobResult::Succeeded, JobResult::Failed, JobResult::Canceled]
            .into_iter()
            .find(|result| *result as i32 == code);
        if reported.is_none() {
            self.session.give_up(offer).await?;
        }
        // After a stop it says Canceled, whatever GitHub was told.
        let result = if stop.is_some() { JobResult::Canceled } else { reported.unwrap_or(JobResult::Failed) };
        self.console.announce(&format!("Job {} completed with result: {result:?}", job.name()));
        Ok(Some(stop.map_or(Ok(result), Err)))
    }

    fn forget_registration(&self) {
        for file in [".credentials_rsaparams", ".credentials", ".runner"] {
            if std::fs::remove_file(self.root.join(file)).is_ok() && !file.ends_with("rsaparams") {
                self.console.say(&format!("√ Removed {file}"));
            }
        }
    }
}
