//! Process 1 of each of a job's containers. It needs nothing from the image, not even a shell.
//!
//! The kubelet sends every container SIGTERM as soon as the pod is deleted, while the job may have hours left. So this
//! process ignores the signal, and ends when the agent in the runner's container has.

use std::{
    fs::{self, File},
    io::{self, Write},
    net::Ipv4Addr,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::Path,
    process::{ExitCode, Stdio},
    sync::Arc,
};

use anyhow::Context;
use nix::unistd::getuid;
use paddock_protocol::{Slot, layout};
use tokio::{
    net::{TcpListener, TcpStream, UnixListener},
    sync::{mpsc, oneshot},
};

use super::{
    files,
    launch::Launch,
    process,
    wire::{Connection, Link, Port, Reply, Request},
};
use crate::{own_process::on_termination, process::Children, usage::Publisher};

pub async fn run(name: &str) -> anyhow::Result<ExitCode> {
    let terminating = on_termination()?;
    let is_job = name == Slot::JOB_CONTAINER;
    let is_placeholder = is_job && !Path::new(files::JOB_SETTINGS).exists();
    if is_placeholder {
        File::create(files::PLACEHOLDER_READY).context("cannot write to the agent's volume")?;
    }
    // A container that has been restarted has lost its files and processes, so it must not seem to carry on.
    if is_placeholder || !files::claim(name, "started") {
        // The kubelet would restart the job's container again and again.
        if is_job {
            terminating.cancelled().await;
        }
        return Ok(ExitCode::SUCCESS);
    }
    let _publisher = Publisher::start(name);
    let (children, socket) = (Children::adopt()?, files::listen(&files::socket(name))?);
    tokio::select! {
        code = serve(socket, name, children) => Ok(code.into()),
        _ = runner_ended() => Ok(ExitCode::SUCCESS),
    }
}

/// The runner's agent holds a lock for as long as it lives.
fn runner_ended() -> oneshot::Receiver<io::Result<()>> {
    let (ended, receiver) = oneshot::channel();
    // The runtime would wait for a blocking task of its own before the process could exit.
    std::thread::spawn(move || ended.send(File::open(layout::STARTED).and_then(|file| file.lock_shared())));
    receiver
}

struct Server {
    name: String,
    children: Children,
    exit: mpsc::Sender<u8>,
}

/// Returns the code that the container is to exit with.
pub(super) async fn serve(socket: UnixListener, name: &str, children: Children) -> u8 {
    let (exit, mut exits) = mpsc::channel(1);
    let server = Arc::new(Server { name: name.into(), children, exit });
    loop {
        tokio::select! {
            Some(code) = exits.recv() => return code,
            Ok((caller, _)) = socket.accept() => drop(tokio::spawn(server.clone().answer(Connection::new(caller)))),
        }
    }
}

impl Server {
    async fn answer(self: Arc<Self>, mut hook: Connection) -> io::Result<()> {
        let reply = match hook.message().await? {
            Request::Prepare { links, ports, launch } => prepare(&links, &ports, &launch).await,
            Request::Run(launch) => process::run(&launch, &mut hook, &self.children).await,
            Request::Start(launch) => self.start(&launch),
            Request::Exit => return self.exit.send(0).await.map_err(io::Error::other),
        };
        hook.send(&reply.unwrap_or_else(|error| Reply::Failed(format!("{error:#}")))).await
    }

    fn start(&self, launch: &Launch) -> anyhow::Result<Reply> {
        let mut log = File::options().create(true).append(true).open(files::log(&self.name))?;
        // A service may switch to another user, and then open `/dev/stdout`.
        log.set_permissions(fs::Permissions::from_mode(0o666))?;
        let mut command = launch.to_command()?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        let started = self.children.start(&mut command);
        let (_, exit) = started.with_context(|| format!("{} cannot be run", command.get_program().display()))?;
        let end_container = self.exit.clone();
        tokio::spawn(async move {
            let code = exit.await?.as_a_shell_would_say();
            let noted = writeln!(log, "The service exited with code {code}.");
            end_container.send(code).await?;
            anyhow::Ok(noted?)
        });
        Ok(Reply::Started)
    }
}

async fn prepare(links: &[Link], ports: &[Port], launch: &Launch) -> anyhow::Result<Reply> {
    let (uid, mut warnings) = (getuid(), Vec::new());
    for link in links {
        let Err(error) = create(link) else { continue };
        let path = link.path.display();
        anyhow::ensure!(
            link.is_named,
            "uid {uid} cannot put a volume at {path} ({error}); choose a new path in a directory that it may write to"
        );
        warnings.push(format!("its volume at {path} is not shared with other containers: {error}"));
    }
    for port in ports.iter().filter(|port| port.host != port.container) {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.host)).await;
        tokio::spawn(forward(
            listener.with_context(|| format!("port {} is taken; choose another", port.host))?,
            port.container,
        ));
    }
    if let Err(error) = copy_hosts() {
        warnings
            .push(format!("it can reach services only on localhost, because it cannot write to /etc/hosts: {error}"));
    }
    if launch.lacks_its_user() {
        warnings.push(format!(
            "its option --user is ignored, because it runs as uid {uid} and only root can become another user"
        ));
    }
    let releases = ["/etc/os-release", "/usr/lib/os-release"].into_iter().filter_map(|it| fs::read_to_string(it).ok());
    let is_alpine = releases.take(1).any(|text| text.lines().any(|it| it.starts_with("ID") && it.contains("alpine")));
    Ok(Reply::Prepared { is_alpine, warnings })
}

fn create(Link { path, to, is_named }: &Link) -> io::Result<()> {
    fs::create_dir_all(to).or_else(|error| if to.exists() { Ok(()) } else { Err(error) })?;
    // The links in `/github` are shared by all of the job's containers.
    if fs::read_link(path).is_ok_and(|target| target == *to) {
        return Ok(());
    }
    path.parent().map(fs::create_dir_all).transpose()?;
    // A mount would hide what the image has at this path.
    match fs::symlink_metadata(path) {
        Ok(_) if *is_named => fs::remove_dir(path)?,
        Ok(found) if found.is_dir() && holds_a_volume(path) => return Err(io::ErrorKind::ResourceBusy.into()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path)?,
        Ok(_) => fs::remove_file(path)?,
        Err(_) => {}
    }
    symlink(to, path)
}

/// Whether removing `directory` would remove anything that is not the container's own.
fn holds_a_volume(directory: &Path) -> bool {
    let root = fs::metadata("/").map(|root| root.dev()).ok();
    let mut directories = walkdir::WalkDir::new(directory).into_iter().filter_entry(|it| it.file_type().is_dir());
    directories.any(|entry| entry.and_then(|entry| entry.metadata()).map(|it| it.dev()).ok() != root)
}

/// The job's own container has the pod's file mounted, and so needs no copy.
fn copy_hosts() -> io::Result<()> {
    let wanted = fs::read(layout::HOSTS)?;
    if fs::read(layout::ETC_HOSTS).is_ok_and(|present| present == wanted) {
        Ok(())
    } else {
        fs::write(layout::ETC_HOSTS, wanted)
    }
}

async fn forward(listener: TcpListener, port: u16) {
    while let Ok((mut caller, _)) = listener.accept().await {
        tokio::spawn(async move {
            let mut service = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            caller.set_nodelay(true).and(service.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut caller, &mut service).await
        });
    }
}
