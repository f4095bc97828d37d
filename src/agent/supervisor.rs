//! Feeds what happens to [`Duty`], carries out its orders, and reports what it knows.

use std::time::Instant;

use futures::future::OptionFuture;
use tokio::{sync::mpsc, time::sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::{
    duty::{Duty, Input, Order},
    link::{Link, Reporter},
    output,
    process::{ChildEvent, Finished},
};

/// A running `Runner.Listener`.
pub trait Listener {
    /// The next line of output, or the end once all output is in. Safe to cancel.
    fn next(&mut self) -> impl Future<Output = ChildEvent> + Send;
    fn interrupt(&self);
    /// Adds an error to the log of the step that is running.
    fn tell_job(&self, error: &str);
    fn kill_job(&self);
    fn kill(&self);
}

pub struct Supervisor {
    pub duty: Duty,
    pub reporter: Reporter,
    /// For inputs that come from other tasks: SIGTERM, the hook, wishes and the gateway's verdicts.
    pub inputs: mpsc::Sender<Input>,
    inbox: mpsc::Receiver<Input>,
    link: Link,
}

impl Supervisor {
    pub fn new(duty: Duty, link: Link, reporter: Reporter, told_to_go: &CancellationToken) -> Self {
        let (inputs, inbox) = mpsc::channel(8);
        let (signal, sender) = (told_to_go.clone().cancelled_owned(), inputs.clone());
        tokio::spawn(async move {
            signal.await;
            sender.send(Input::ToldToGo).await
        });
        Self { duty, reporter, inputs, inbox, link }
    }

    /// Returns when `listener`, which has just been started, has ended.
    pub async fn watch_over(&mut self, mut listener: impl Listener) -> Finished {
        self.duty.listener_starts(Instant::now());
        loop {
            let alarm = OptionFuture::from(self.duty.alarm().map(|at| sleep_until(at.into())));
            // Output first: a job that the listener has announced must be known before any order to stop.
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
            match self.duty.on(input, Instant::now()) {
                Some(Order::AskToRetire) => {
                    let (link, sender) = (self.link.clone(), self.inputs.clone());
                    tokio::spawn(async move { sender.send(Input::Answer(link.retire().await)).await });
                }
                Some(Order::InterruptListener) => {
                    info!(why = ?self.duty.stopped(), "stopping the listener");
                    if let Some(why) = self.duty.explanation() {
                        listener.tell_job(&why);
                    }
                    listener.interrupt();
                }
                Some(Order::KillJob) => listener.kill_job(),
                Some(Order::KillListener) => listener.kill(),
                None => {}
            }
            self.reporter.send(self.duty.report.clone());
        }
    }
}
