//! `Runner.Listener run`. It has no way to drain: SIGINT and SIGTERM both cancel the job at once.

use std::{os::unix::process::ExitStatusExt, process::Stdio, time::Duration};

use anyhow::{Context, bail};
use http::{Method, StatusCode};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    process::Command,
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::sleep,
};

use super::{
    Console, Credentials, INPUT_PREFIX, JobResult, Root, Settings,
    service::{Service, text},
    switch_is_on, takes, version,
};
use crate::github::jwt_shaped;

const GONE_AT_START: &str =
    "Failed to create a session. The runner registration has been deleted from the server, please re-configure.";

enum Heard {
    Job { id: String, run_service: String },
    Cancellation,
    Stop(Stop),
}

enum Stop {
    Signalled(u8),
    Deleted,
    TooOld(String),
}

struct Listener<'a> {
    root: &'a Root,
    console: &'a Console,
    settings: Settings,
    service: Service,
    session: String,
    /// The exit code, once a signal has come.
    signalled: watch::Receiver<Option<u8>>,
}

pub async fn listen(root: &Root, console: &Console) -> anyhow::Result<u8> {
    let unconfigured = "An error occurred: Not configured. Run config.(sh/cmd) to configure the runner.";
    let (settings, credentials): (Settings, Credentials) =
        (root.read(".runner").ok().context(unconfigured)?, root.read(".credentials")?);
    let signalled = on_signal()?;
    sleep(takes::TO_LISTEN).await;
    console.say("√ Connected to GitHub");

    let form = format!("grant_type=client_credentials&client_assertion={}", jwt_shaped(&credentials.data.client_id));
    let token = Service::new(None)?.post(&credentials.data.authorization_url, &form.into()).await?;
    let service = Service::new(Some(format!("Bearer {}", text(&token.body["access_token"]))))?;
    let session_url = format!("{}session", settings.server_url_v2);
    let session = service.post(&session_url, &json!({})).await?;
    match session.status {
        StatusCode::OK => {}
        StatusCode::UNAUTHORIZED | StatusCode::NOT_FOUND => bail!(GONE_AT_START),
        status => {
            eprintln!("Failed to create session. Error: {}", status.canonical_reason().unwrap_or_default());
            return Ok(if status == StatusCode::CONFLICT { 5 } else { 2 });
        }
    }
    console.say(&format!("Current runner version: '{}'", version()));
    console.announce("Listening for Jobs");

    let mut listener =
        Listener { root, console, settings, service, session: text(&session.body["sessionId"]), signalled };
    let code = listener.serve().await;
    // The session goes, but the registration never does.
    let _ = listener.service.call(Method::DELETE, &session_url, &Value::Null).await;
    code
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
    async fn serve(&mut self) -> anyhow::Result<u8> {
        let stop = loop {
            match self.hear("Online").await {
                Heard::Cancellation => {}
                Heard::Stop(stop) => break stop,
                Heard::Job { id, run_service } => match self.run(&id, &run_service).await? {
                    Some(Err(stop)) => break stop,
                    Some(Ok(result)) if self.settings.is_ephemeral() => {
                        self.forget_registration();
                        return Ok(if switch_is_on("ACTIONS_RUNNER_RETURN_JOB_RESULT_FOR_HOSTED") {
                            result as u8
                        } else {
                            0
                        });
                    }
                    _ => {}
                },
            }
        };
        Ok(match stop {
            Stop::Signalled(code) => code,
            Stop::Deleted => {
                eprintln!("The runner no longer exists on the server. Cleaning up local configuration.");
                self.forget_registration();
                0
            }
            Stop::TooOld(message) => {
                eprintln!("An error occurred: {message}");
                if switch_is_on("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE") { 7 } else { 1 }
            }
        })
    }

    async fn hear(&mut self, status: &str) -> Heard {
        let url = format!(
            "{}message?sessionId={}&status={status}&runnerVersion={}",
            self.settings.server_url_v2,
            self.session,
            version()
        );
        loop {
            let answer = tokio::select! {
                biased;
                Ok(code) = self.signalled.wait_for(Option::is_some) => return Heard::Stop(Stop::Signalled(code.unwrap_or_default())),
                answer = self.service.persist(2, Method::GET, &url, &Value::Null) => answer.map(|answer| answer.body).unwrap_or_default(),
            };
            let body: Value = serde_json::from_str(&text(&answer["body"])).unwrap_or_default();
            return match (answer["messageType"].as_str(), answer["errorKind"].as_str()) {
                (Some("RunnerJobRequest"), _) => {
                    Heard::Job { id: text(&body["runner_request_id"]), run_service: text(&body["run_service_url"]) }
                }
                (Some("JobCancellation"), _) => Heard::Cancellation,
                (_, Some("RunnerNotFound")) => Heard::Stop(Stop::Deleted),
                (_, Some("RunnerVersionTooOld")) => Heard::Stop(Stop::TooOld(text(&answer["errorMessage"]))),
                _ => continue,
            };
        }
    }

    /// `None` if the job has gone to another runner.
    async fn run(&mut self, id: &str, run_service: &str) -> anyhow::Result<Option<Result<JobResult, Stop>>> {
        let acquired = self.service.post(&format!("{run_service}acquirejob"), &json!({"jobMessageId": id})).await?;
        if acquired.status != StatusCode::OK {
            return Ok(None);
        }
        let (name, about) = (text(&acquired.body["jobDisplayName"]), json!({"planId": id, "jobId": id}));
        sleep(takes::TO_ANNOUNCE).await;
        self.console.announce(&format!("Running job: {name}"));

        let mut command = Command::new(self.root.join("bin/Runner.Worker"));
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with(INPUT_PREFIX)) {
            command.env_remove(name);
        }
        // `.env` overrides the environment.
        let overrides = std::fs::read_to_string(self.root.join(".env")).unwrap_or_default();
        command.envs(overrides.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split_once('=')));
        let mut worker = command.stdin(Stdio::piped()).spawn()?;
        let pid = Pid::from_raw(worker.id().context("the worker has no id")?.cast_signed());
        worker.stdin.take().context("the worker has no input")?.write_all(acquired.body.to_string().as_bytes()).await?;

        let (service, renewal) = (self.service.clone(), format!("{run_service}renewjob"));
        let renew = async {
            while service.post(&renewal, &about).await.is_ok() {
                sleep(Duration::from_mins(1)).await;
            }
            std::future::pending::<std::convert::Infallible>().await
        };
        let (mut renew, mut stop) = (std::pin::pin!(renew), None);
        let status = loop {
            tokio::select! {
                status = worker.wait() => break status?,
                never = &mut renew => match never {},
                heard = self.hear("Busy"), if stop.is_none() => match heard {
                    Heard::Job { .. } => {}
                    Heard::Cancellation => kill(pid, Signal::SIGUSR1)?,
                    Heard::Stop(why) => {
                        kill(pid, Signal::SIGTERM)?;
                        stop = Some(why);
                    }
                },
            }
        };

        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or_default();
        self.console.trace("JobDispatcher", &format!("Worker finished for job {id}. Code: {code}"));
        let reported = [JobResult::Succeeded, JobResult::Failed, JobResult::Canceled]
            .into_iter()
            .find(|result| *result as i32 == code);
        if reported.is_none() {
            self.service
                .post(&format!("{run_service}completejob"), &json!({"planId": id, "jobId": id, "conclusion": "failed"}))
                .await?;
        }
        // After a stop it says Canceled, whatever GitHub was told.
        let result = if stop.is_some() { JobResult::Canceled } else { reported.unwrap_or(JobResult::Failed) };
        self.console.announce(&format!("Job {name} completed with result: {result:?}"));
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
