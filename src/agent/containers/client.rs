//! The hook's side of the socket of one container.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, bail};
use paddock_protocol::Slot;
use tokio::net::UnixStream;
use tokio_util::sync::CancellationToken;

use super::{
    files,
    launch::Launch,
    wire::{Connection, Frame, Reply, Request, Stream},
};

const LOST: &str = "it has ended, as it does if it is killed or runs out of memory";

pub struct Client(pub PathBuf);

impl Client {
    pub fn of(slot: Slot) -> Self {
        Self(files::socket(&slot.container_name()))
    }

    pub async fn is_listening(&self) -> bool {
        UnixStream::connect(&self.0).await.is_ok()
    }

    async fn open(&self, request: &Request) -> anyhow::Result<Connection> {
        let mut connection = Connection::new(UnixStream::connect(&self.0).await.ok().context(LOST)?);
        connection.send(request).await.context("it did not take the command")?;
        Ok(connection)
    }

    pub async fn ask(&self, request: &Request) -> anyhow::Result<Reply> {
        match self.open(request).await?.message().await.ok().context(LOST)? {
            Reply::Failed(why) => bail!(why),
            reply => Ok(reply),
        }
    }

    /// Ends the container. One that has ended already needs nothing more.
    pub async fn end(&self) {
        let _ = self.open(&Request::Exit).await;
    }

    /// Returns the command's exit code, which only an explicit message can give. After `cancelled`, this still waits
    /// until the command's processes are gone, so that they cannot disturb the next step.
    pub async fn run(
        &self,
        launch: Launch,
        cancelled: &CancellationToken,
        mut output: impl FnMut(Stream, &[u8]) -> io::Result<()>,
    ) -> anyhow::Result<u8> {
        let (mut connection, mut is_stopping) = (self.open(&Request::Run(launch)).await?, false);
        loop {
            tokio::select! {
                frame = connection.receive() => match frame.ok().context(LOST)? {
                    Frame::Data(stream, data) => output(stream, &data)?,
                    Frame::Message(Reply::Exited(code)) => return Ok(code),
                    Frame::Message(Reply::Failed(why)) => bail!(why),
                    Frame::Message(other) => bail!("it answered {other:?}"),
                },
                () = cancelled.cancelled(), if !is_stopping => {
                    connection.close_own_half().await?;
                    is_stopping = true;
                }
            }
        }
    }
}

pub fn to_the_jobs_log(stream: Stream, data: &[u8]) -> io::Result<()> {
    match stream {
        Stream::Output => io::stdout().write_all(data).and_then(|()| io::stdout().flush()),
        Stream::Errors => io::stderr().write_all(data),
    }
}
