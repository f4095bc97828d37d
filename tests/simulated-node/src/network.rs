//! Pods' addresses. Kubernetes refuses loopback for an endpoint, so a pod that it knows as 10.244.a.b
//! is really at 127.n.a.b.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    path::Path,
    sync::Arc,
};

use anyhow::Context;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpStream, UnixListener, UnixStream},
};

pub struct Network {
    node: Ipv4Addr,
    leases: Mutex<Leases>,
}

#[derive(Default)]
struct Leases {
    last: u16,
    taken: BTreeSet<u16>,
    /// What Service `paddock-gateway` leads to.
    gateways: BTreeSet<u16>,
}

/// One pod's, until it is dropped.
pub struct Address {
    network: Arc<Network>,
    host: u16,
}

impl Network {
    pub fn new(node: Ipv4Addr) -> Self {
        Self { node, leases: Mutex::default() }
    }

    pub fn lease(self: &Arc<Self>) -> anyhow::Result<Address> {
        let mut leases = self.leases.lock();
        // In turn, since the gateway remembers an address that has misbehaved.
        let mut hosts = (1..=u16::MAX).map(|step| leases.last.wrapping_add(step));
        let host = hosts.find(|host| *host > 1 && !leases.taken.contains(host)).context("no address is left")?;
        leases.taken.insert(host);
        leases.last = host;
        Ok(Address { network: self.clone(), host })
    }

    fn on_loopback(&self, host: u16) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.node.to_bits() & 0xffff_0000 | u32::from(host))
    }

    /// A proxy that leads to the pods, and nowhere else.
    pub async fn serve_api_server(self: &Arc<Self>, socket: &Path) -> anyhow::Result<()> {
        let listener = UnixListener::bind(socket)?;
        loop {
            tokio::spawn(self.clone().tunnel(listener.accept().await?.0));
        }
    }

    async fn tunnel(self: Arc<Self>, caller: UnixStream) -> anyhow::Result<()> {
        let (mut caller, mut head) = (BufReader::new(caller), String::new());
        while !head.ends_with("\r\n\r\n") && (&mut caller).take(4096).read_line(&mut head).await? > 0 {}
        let target: SocketAddrV4 = head.split(' ').nth(1).context("no CONNECT request")?.parse()?;
        let [10, 244, high, low] = target.ip().octets() else { anyhow::bail!("{target} is no pod") };
        let mut pod = TcpStream::connect((self.on_loopback(u16::from_be_bytes([high, low])), target.port())).await?;
        pod.set_nodelay(true)?;
        caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        Ok(tokio::io::copy_bidirectional(&mut caller, &mut pod).await.map(drop)?)
    }
}

/// An agent asks for one name only.
impl Resolve for Network {
    fn resolve(&self, _: Name) -> Resolving {
        let replica = fastrand::choice(&self.leases.lock().gateways).map(|host| self.on_loopback(*host));
        let addresses = replica.map(|replica| SocketAddr::from((replica, paddock_api::names::port::GATEWAY)));
        Box::pin(async move { Ok(Box::new(addresses.into_iter()) as Addrs) })
    }
}

impl Address {
    pub fn in_cluster(&self) -> Ipv4Addr {
        let [high, low] = self.host.to_be_bytes();
        Ipv4Addr::new(10, 244, high, low)
    }

    pub fn on_loopback(&self) -> Ipv4Addr {
        self.network.on_loopback(self.host)
    }

    pub fn serve_gateway(&self, serving: bool) {
        let gateways = &mut self.network.leases.lock().gateways;
        if serving {
            gateways.insert(self.host)
        } else {
            gateways.remove(&self.host)
        };
    }
}

impl Drop for Address {
    fn drop(&mut self) {
        self.serve_gateway(false);
        self.network.leases.lock().taken.remove(&self.host);
    }
}
