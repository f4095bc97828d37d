//! Child processes. As process 1 the agent must reap every orphan, so it does all waiting itself.

use std::{
    collections::{HashMap, VecDeque},
    fmt,
    io::{self, PipeReader, Write},
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use nix::{
    sys::{
        signal::{Signal, kill, killpg},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::Pid,
};
use paddock_protocol::layout;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader},
    net::{UnixStream, unix::pipe},
    signal::unix::{SignalKind, signal},
    sync::{mpsc, oneshot},
    time::{Instant, timeout_at},
};

const LONGEST_LINE: u64 = 16 * 1024;
/// How long to read output after a child exits. A daemon that the child left can keep the pipe open for ever.
const TRAILING_OUTPUT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(Signal),
}

impl Exit {
    pub fn as_a_shell_would_say(self) -> u8 {
        match self {
            Self::Code(code) => code.try_into().unwrap_or(u8::MAX),
            Self::Signal(signal) => 128 + signal as u8,
        }
    }
}

/// How a child ended, and its last few lines of standard error.
#[derive(Clone, Debug)]
pub struct Finished {
    pub exit: Exit,
    pub stderr_tail: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.exit {
            Exit::Code(code) => write!(f, "exited with code {code}")?,
            Exit::Signal(signal) => write!(f, "was killed by {signal}")?,
        }
        if self.stderr_tail.is_empty() { Ok(()) } else { write!(f, ": {}", self.stderr_tail) }
    }
}

pub enum ChildStdio {
    Pipes,
    PipesAndInput(PipeReader),
    /// A job can open a pipe through `/proc` and forge the listener's lines. It cannot open a socket.
    Sockets,
}

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Output,
    Errors,
}

pub enum ChildEvent {
    /// A whole line of standard output, which has already been copied to the agent's own output.
    Line(String),
    Finished(Finished),
}

pub struct Children {
    waiting: Arc<Mutex<HashMap<Pid, oneshot::Sender<Exit>>>>,
    /// What every child gets on top of the container's environment.
    pub variables: Vec<(String, String)>,
}

impl Children {
    /// Starts reaping every child of this process, including orphans that it inherits.
    pub fn adopt() -> io::Result<Self> {
        let waiting = Arc::new(Mutex::new(HashMap::<Pid, oneshot::Sender<Exit>>::new()));
        let (mut deaths, table) = (signal(SignalKind::child())?, waiting.clone());
        tokio::spawn(async move {
            while deaths.recv().await.is_some() {
                let mut table = table.lock();
                while let Some((pid, exit)) = reap_one() {
                    table.remove(&pid).map(|waiter| waiter.send(exit));
                }
            }
        });
        Ok(Self { waiting, variables: Vec::new() })
    }

    /// The value that a child would have for a variable.
    pub fn variable(&self, name: &str) -> Option<String> {
        let added = self.variables.iter().rfind(|(it, _)| it == name).map(|(_, value)| value.clone());
        added.or_else(|| std::env::var(name).ok())
    }

    /// Starts `command` in a process group of its own, with its output passed through.
    pub fn spawn(&self, command: &mut Command, wiring: ChildStdio) -> io::Result<Child> {
        let (lines_in, lines) = mpsc::channel(64);
        let channel = |stream| -> io::Result<OwnedFd> {
            if matches!(wiring, ChildStdio::Sockets) {
                let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
                ours.set_nonblocking(true)?;
                tokio::spawn(pass_through(UnixStream::from_std(ours)?, stream, lines_in.clone()));
                Ok(theirs.into())
            } else {
                let (ours, theirs) = io::pipe()?;
                tokio::spawn(pass_through(pipe::Receiver::from_owned_fd(ours.into())?, stream, lines_in.clone()));
                Ok(theirs.into())
            }
        };
        command.stdout(channel(Stream::Output)?).stderr(channel(Stream::Errors)?);
        // The agent's own variables are of no use to a job, and one that has several lines breaks `env >> $GITHUB_ENV`.
        for name in [
            layout::GATEWAY_VARIABLE,
            layout::CA_VARIABLE,
            layout::POD_UID_VARIABLE,
            layout::POD_IP_VARIABLE,
            layout::DISK_LIMIT_VARIABLE,
        ] {
            command.env_remove(name);
        }
        command.envs(self.variables.iter().cloned());
        command.stdin(if let ChildStdio::PipesAndInput(input) = wiring { input.into() } else { Stdio::null() });
        let (pid, exit) = self.start(command)?;
        Ok(Child { pid, lines, exit, exited: None, stderr_tail: VecDeque::new() })
    }

    /// Starts `command` as it is, in a process group of its own.
    pub fn start(&self, command: &mut Command) -> io::Result<(Pid, oneshot::Receiver<Exit>)> {
        // The lock is held across the spawn, so that the child cannot be reaped before it is in the table.
        let mut waiting = self.waiting.lock();
        let spawned = command.process_group(0).spawn();
        // `command` keeps the child's ends of the pipes open, which would prevent end-of-file on the output.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let pid = Pid::from_raw(spawned?.id().cast_signed());
        let (exited, exit) = oneshot::channel();
        waiting.insert(pid, exited);
        Ok((pid, exit))
    }
}

fn reap_one() -> Option<(Pid, Exit)> {
    match waitpid(None, Some(WaitPidFlag::WNOHANG)).ok()? {
        WaitStatus::Exited(pid, code) => Some((pid, Exit::Code(code))),
        WaitStatus::Signaled(pid, signal, _) => Some((pid, Exit::Signal(signal))),
        _ => None,
    }
}

async fn pass_through(source: impl AsyncRead + Unpin, stream: Stream, lines: mpsc::Sender<(Stream, String)>) {
    let (mut source, mut chunk, mut starts_a_line) = (BufReader::new(source), Vec::new(), true);
    while (&mut source).take(LONGEST_LINE).read_until(b'\n', &mut chunk).await.is_ok_and(|length| length > 0) {
        // A write error is ignored, because the runner should run even if its log cannot be written.
        let _ = match stream {
            Stream::Output => io::stdout().write_all(&chunk),
            Stream::Errors => io::stderr().write_all(&chunk),
        };
        if starts_a_line {
            // The receiver is gone once the child has finished, but processes that the child left may still write.
            let _ = lines.send((stream, String::from_utf8_lossy(&chunk).trim_end().to_owned())).await;
        }
        starts_a_line = chunk.ends_with(b"\n");
        chunk.clear();
    }
}

pub struct Child {
    pid: Pid,
    lines: mpsc::Receiver<(Stream, String)>,
    exit: oneshot::Receiver<Exit>,
    exited: Option<(Exit, Instant)>,
    stderr_tail: VecDeque<String>,
}

impl Child {
    /// Returns the next line of output, or the exit once all output is read. The future is cancel safe.
    pub async fn next(&mut self) -> ChildEvent {
        loop {
            let line = match self.exited {
                None => tokio::select! {
                    Some(line) = self.lines.recv() => line,
                    exit = &mut self.exit => {
                        let exit = exit.unwrap_or(Exit::Signal(Signal::SIGKILL));
                        self.exited = Some((exit, Instant::now() + TRAILING_OUTPUT));
                        continue;
                    }
                },
                Some((exit, deadline)) => match timeout_at(deadline, self.lines.recv()).await {
                    Ok(Some(line)) if Instant::now() < deadline || self.lines.is_closed() => line,
                    _ => {
                        return ChildEvent::Finished(Finished {
                            exit,
                            stderr_tail: self.stderr_tail.make_contiguous().join(" "),
                        });
                    }
                },
            };
            match line {
                (Stream::Output, line) => return ChildEvent::Line(line),
                (Stream::Errors, line) if line.is_empty() => {}
                (Stream::Errors, line) => {
                    self.stderr_tail.push_back(line);
                    self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(3));
                }
            }
        }
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub async fn finish(&mut self) -> Finished {
        loop {
            if let ChildEvent::Finished(finished) = self.next().await {
                return finished;
            }
        }
    }

    /// Sends `signal`. That fails only if the child has just exited, which the next event reports.
    pub fn signal(&self, signal: Signal) {
        let _ = kill(self.pid, signal);
    }

    pub fn signal_group(&self, signal: Signal) {
        let _ = killpg(self.pid, signal);
    }
}
