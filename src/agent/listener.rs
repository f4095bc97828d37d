//! Runs `Runner.Listener`, feeding what happens to [`Duty`] and carrying out its orders.

use std::{
    io,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use futures::future::OptionFuture;
use nix::sys::signal::Signal;
use tokio::{
    sync::mpsc,
    time::{sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    diagnostics::{self, Diagnostics},
    duty::{Duty, Input, Order},
    ending, hook,
    link::{Link, Reporter},
    listener_path, output,
    process::{Child, ChildEvent, Children, Exit, Finished, Wiring},
    wish,
};
use crate::protocol::{Ending, Fault, Report};

/// After these the pod is replaced, which tells the pool's owner and brings in the pool's backoff.
const MAX_RESTARTS: u32 = 3;
const BEFORE_RESTART: Duration = Duration::from_secs(5);
const WORKER_POLL: Duration = Duration::from_millis(500);

pub struct Listener<'a> {
    pub directory: &'a Path,
    pub children: &'a Children,
    pub link: &'a Link,
    pub reporter: &'a Reporter,
}

/// Inputs that come from other tasks: SIGTERM, the hook, wishes and the gateway's verdicts.
struct Inbox {
    sender: mpsc::Sender<Input>,
    receiver: mpsc::Receiver<Input>,
}

impl Listener<'_> {
    /// Serves until the listener has ended for good, and returns the last report.
    pub async fn serve(&self, mut duty: Duty, told_to_go: &CancellationToken) -> Report {
        let (sender, receiver) = mpsc::channel(8);
        let mut inbox = Inbox { sender, receiver };
        let (signal, sender) = (told_to_go.clone().cancelled_owned(), inbox.sender.clone());
        tokio::spawn(async move {
            signal.await;
            sender.send(Input::ToldToGo).await
        });
        if let Err(error) = hook::listen(inbox.sender.clone(), self.reporter.clone()) {
            warn!("jobs will be reported without their details: {error}");
        }
        if let Err(error) = wish::listen(inbox.sender.clone()) {
            warn!("jobs will not be able to ask for a hold: {error}");
        }

        let ending = self.run(&mut duty, &mut inbox).await.unwrap_or_else(|error| Ending::Failed {
            fault: Fault::Crashed,
            detail: format!("Runner.Listener could not be started: {error}"),
        });
        Report { ending: Some(ending), ..duty.report }
    }

    async fn run(&self, duty: &mut Duty, inbox: &mut Inbox) -> io::Result<Ending> {
        let (oom_kills, mut restarts) = (diagnostics::oom_kills(), 0);
        loop {
            duty.listener_starts(Instant::now());
            let mut command = Command::new(listener_path(self.directory));
            command.arg("run").current_dir(self.directory).envs(ending::SWITCHES);
            let finished = self.supervise(self.children.spawn(&mut command, Wiring::Sockets)?, duty, inbox).await;
            // The worker outlives a listener that is killed, and finishes the job by itself.
            while matches!(finished.exit, Exit::Signal(_)) && diagnostics::worker_is_running() {
                sleep(WORKER_POLL).await;
            }
            if restarts == MAX_RESTARTS || !ending::wants_restart(duty, &finished) {
                return Ok(ending::conclude(duty, &finished, &Diagnostics::gather(self.directory, oom_kills)));
            }
            warn!("Runner.Listener {finished}; starting it again");
            restarts += 1;
            sleep(BEFORE_RESTART).await;
        }
    }

    async fn supervise(&self, mut child: Child, duty: &mut Duty, inbox: &mut Inbox) -> Finished {
        loop {
            let alarm = OptionFuture::from(duty.alarm().map(|at| sleep_until(at.into())));
            // Output first: a job that the listener has announced must be known before any order to stop.
            let input = tokio::select! {
                biased;
                event = child.next() => match event {
                    ChildEvent::Finished(finished) => return finished,
                    ChildEvent::Line(text) => match output::parse(&text) {
                        Some(line) => Input::Line(line),
                        None => continue,
                    },
                },
                Some(input) = inbox.receiver.recv() => input,
                Some(()) = alarm => Input::Alarm,
            };
            match duty.on(input, Instant::now()) {
                Some(Order::AskToRetire) => {
                    let (link, sender) = (self.link.clone(), inbox.sender.clone());
                    tokio::spawn(async move { sender.send(Input::Answer(link.retire().await)).await });
                }
                Some(Order::InterruptListener) => {
                    info!(why = ?duty.stopped(), "stopping the listener");
                    child.signal(Signal::SIGINT);
                }
                Some(Order::KillListener) => child.signal_group(Signal::SIGKILL),
                None => {}
            }
            self.reporter.send(duty.report.clone());
        }
    }
}
