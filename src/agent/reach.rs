//! Checks that the pod can reach its CI service, for a runner that does not connect until it has a job.

use std::{
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::anyhow;
use paddock_protocol::{Ending, FailureKind, Report, text::root_cause};
use tokio::time::{Instant, sleep};

use crate::{
    gateway::Reporter,
    process::{ChildStdio, Children},
};

const TIMEOUT: Duration = Duration::from_secs(10);
/// A pod's network can come up late.
const TIME_TO_REACH: Duration = Duration::from_mins(2);
const BETWEEN_ATTEMPTS: Duration = Duration::from_secs(2);

/// The attempts are made by a child process, because that has the proxy and the CAs that the runner will have.
pub async fn await_answer(url: &str, children: &Children, reporter: &Reporter) -> Result<(), Ending> {
    let (give_up_at, failed) =
        (Instant::now() + TIME_TO_REACH, |detail| Ending::Failed { fault: FailureKind::Registration, detail });
    loop {
        let child = children.spawn(Command::new("/proc/self/exe").args(["reach", url]), ChildStdio::Pipes);
        let finished = child.map_err(|error| failed(error.to_string()))?.finish().await;
        match finished.succeeded() {
            true => return Ok(()),
            false if Instant::now() >= give_up_at => return Err(failed(finished.stderr_tail)),
            false => reporter.send(Report { registration_error: Some(finished.stderr_tail), ..Report::default() }),
        }
        sleep(BETWEEN_ATTEMPTS).await;
    }
}

/// Any answer will do, since the request has no credential.
pub async fn attempt(url: &str) -> anyhow::Result<ExitCode> {
    let builder = reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
    // An image with no root certificates can still reach an address that needs none.
    let builder = if url.starts_with("http:") { builder.tls_certs_only([]) } else { builder };
    let answer = async { builder.build()?.get(url).send().await }.await;
    answer.map(|_| ExitCode::SUCCESS).map_err(|error| anyhow!("{url} does not answer: {}", root_cause(&error)))
}
