//! What the hook and the agent in a container say to each other. A connection carries one request.

use std::{io, path::PathBuf};

use futures::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{io::AsyncWriteExt, net::UnixStream};
use tokio_util::{
    bytes::{Buf, Bytes},
    codec::{Framed, LengthDelimitedCodec},
};

use super::launch::Launch;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Prepare {
        links: Vec<Link>,
        ports: Vec<Port>,
        launch: Launch,
    },
    /// Runs a process and sends its output. The process is stopped if the caller closes its side of the connection.
    Run(Launch),
    /// Starts a service, whose output goes to a file. The container ends when the service does.
    Start(Launch),
    Exit,
}

/// A symbolic link, which takes the place of a mount that a running pod cannot be given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub path: PathBuf,
    pub to: PathBuf,
    /// A named volume starts with the image's files, and most are used by one container, so it can do without the link.
    pub is_named: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Port {
    pub container: u16,
    pub host: u16,
    pub is_tcp: bool,
}

/// The last message of a connection. Without one, the request has failed.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Prepared {
        is_alpine: bool,
        warnings: Vec<String>,
    },
    Started,
    /// A process that a signal has killed gets the code that a shell would give.
    Exited(u8),
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Output = 1,
    Errors = 2,
}

pub enum Frame<T> {
    Message(T),
    Data(Stream, Bytes),
}

/// A frame's first byte is 0 for a message in JSON, or else the number of a stream.
pub struct Connection(Framed<UnixStream, LengthDelimitedCodec>);

impl Connection {
    /// A frame may have 8 MiB, which is more than Linux allows the arguments and variables of a process.
    pub fn new(socket: UnixStream) -> Self {
        Self(Framed::new(socket, LengthDelimitedCodec::new()))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0.send(Bytes::from([&[0], &serde_json::to_vec(message)?[..]].concat())).await
    }

    pub async fn send_data(&mut self, stream: Stream, data: &[u8]) -> io::Result<()> {
        self.0.send(Bytes::from([&[stream as u8], data].concat())).await
    }

    /// The future is cancel safe. The end of the connection is an error.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Frame<T>> {
        let mut frame = self.0.next().await.ok_or(io::ErrorKind::UnexpectedEof)??.freeze();
        Ok(match frame.try_get_u8() {
            Ok(1) => Frame::Data(Stream::Output, frame),
            Ok(2) => Frame::Data(Stream::Errors, frame),
            _ => Frame::Message(serde_json::from_slice(&frame)?),
        })
    }

    pub async fn message<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        match self.receive().await? {
            Frame::Message(message) => Ok(message),
            Frame::Data(..) => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    /// Returns when the other side has closed its half of the connection, or has died.
    pub async fn closed(&mut self) {
        while let Some(Ok(_)) = self.0.next().await {}
    }

    pub async fn close_own_half(&mut self) -> io::Result<()> {
        self.0.get_mut().shutdown().await
    }
}
