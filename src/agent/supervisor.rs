//! Feeds events to [`ListenerState`], carries out its commands, and sends its report to the gateway.

use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use tokio::{sync::mpsc, time::sleep_until};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::info;

use crate::{
    gateway::{GatewayClient, Reporter},
    listener_state::{Command, Input, ListenerState},
    output,
    process::{ChildEvent, Finished},
    settings::Settings,
};

/// What every driver works with.
#[derive(Clone, Copy)]
pub struct Pod<'a> {
    pub settings: &'a Settings,
    pub gateway: &'a GatewayClient,
    pub reporter: &'a Reporter,
    pub terminating: &'a CancellationToken,
}

impl Pod<'_> {
    pub fn supervisor(&self, probation: Duration) -> Supervisor {
        let state = ListenerState::new(probation, Duration::from_secs(self.settings.drain_timeout_seconds.into()));
        Supervisor::new(state, self.gateway.clone(), self.reporter.clone(), self.terminating)
    }
}

/// A running `Runner.Listener`, or another CI service's runner.
pub trait Listener {
    /// Returns the next line of output, or the exit once all output is read. The future is cancel safe.
    fn next(&mut self) -> impl Future<Output = ChildEvent> + Send;
    fn interrupt(&self);
    /// Adds an error to the log of the step that is running.
    fn log_to_job(&self, error: &str);
    fn kill_job(&self);
    fn kill(&self);
}

pub struct Supervisor {
    pub state: ListenerState,
    pub reporter: Reporter,
    /// Takes inputs from other async tasks: SIGTERM, the hook, the job's requests and the gateway's answers.
    pub inputs: mpsc::Sender<Input>,
    inbox: mpsc::Receiver<Input>,
    gateway: GatewayClient,
    grace_request: Option<AbortOnDropHandle<bool>>,
}

impl Supervisor {
    pub fn new(
        state: ListenerState,
        gateway: GatewayClient,
        reporter: Reporter,
        terminating: &CancellationToken,
    ) -> Self {
        let (inputs, inbox) = mpsc::channel(8);
        let (signal, sender) = (terminating.clone().cancelled_owned(), inputs.clone());
        tokio::spawn(async move {
            signal.await;
            sender.send(Input::Terminating).await
        });
        Self { state, reporter, inputs, inbox, gateway, grace_request: None }
    }

    /// Returns when `listener`, which has just been started, has ended.
    pub async fn supervise(&mut self, mut listener: impl Listener) -> Finished {
        self.state.listener_starts(Instant::now());
        loop {
            let alarm = OptionFuture::from(self.state.alarm().map(|at| sleep_until(at.into())));
            // Output is read first, so that a job that the listener has announced is known before any command to stop.
            let input = tokio::select! {
                biased;
                event = listener.next() => match event {
                    ChildEvent::Finished(finished) => return finished,
                    ChildEvent::Line(text) => match output::parse(&text) {
                        Some(line) => Input::Line(line),
                        None => continue,
                    },
                },
                Some(input) = self.inbox.recv() => input,
                Some(()) = alarm => Input::Alarm,
            };
            match self.state.on(input, Instant::now()) {
                Some(Command::AskToRetire) => {
                    let (gateway, sender) = (self.gateway.clone(), self.inputs.clone());
                    tokio::spawn(async move { sender.send(Input::Answer(gateway.retire().await)).await });
                }
                Some(Command::InterruptListener) => {
                    info!(why = ?self.state.stopped(), "stopping the listener");
                    if let Some(why) = self.state.explanation() {
                        listener.log_to_job(&why);
                    }
                    listener.interrupt();
                }
                Some(Command::KillJob) => listener.kill_job(),
                Some(Command::KillListener) => listener.kill(),
                None => {}
            }
            if self.state.needs_grace() && self.grace_request.is_none() {
                let (gateway, sender) = (self.gateway.clone(), self.inputs.clone());
                let ask = async move { sender.send(Input::Grace(gateway.grace().await)).await.is_ok() };
                self.grace_request = Some(AbortOnDropHandle::new(tokio::spawn(ask)));
            }
            self.reporter.send(self.state.report.clone());
        }
    }
}
