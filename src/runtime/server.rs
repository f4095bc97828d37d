//! An HTTP server that jobs can reach, and so one that bounds everything a caller can hold.
//!
//! A connection carries one request. That makes the limits simple, and spreads an agent's retries
//! over the replicas.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tracing::{debug, warn};

const MAX_CONNECTIONS: usize = 1024;
const MAX_PER_ADDRESS: usize = 64;
const MAX_HEADER_BYTES: usize = 16 * 1024;
/// For the TLS handshake, and again for the request's head.
const GREETING: Duration = Duration::from_secs(5);
const WHOLE_EXCHANGE: Duration = Duration::from_secs(30);

pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Server {
    pub fn bind(port: u16, tls: Option<Arc<ServerConfig>>) -> anyhow::Result<Self> {
        // The first takes both families, where the node has IPv6 at all.
        let everywhere = [(IpAddr::from(Ipv6Addr::UNSPECIFIED), port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
        let listener =
            std::net::TcpListener::bind(&everywhere[..]).with_context(|| format!("cannot listen on port {port}"))?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener: TcpListener::from_std(listener)?, tls: tls.map(TlsAcceptor::from) })
    }

    pub async fn serve(self, routes: Router) -> anyhow::Result<()> {
        let seats = Seats::default();
        loop {
            let (stream, peer) = match self.listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            // Past a limit, the connection is closed before it has cost a handshake.
            let Some(seat) = seats.take(peer.ip()) else { continue };
            let (tls, routes) = (self.tls.clone(), routes.clone());
            tokio::spawn(async move {
                if let Ok(Err(error)) = timeout(WHOLE_EXCHANGE, converse(stream, tls, routes)).await {
                    debug!(%peer, "the connection failed: {error}");
                }
                drop(seat);
            });
        }
    }
}

async fn converse(stream: TcpStream, tls: Option<TlsAcceptor>, routes: Router) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    match tls {
        Some(tls) => answer(timeout(GREETING, tls.accept(stream)).await??, routes).await,
        None => answer(stream, routes).await,
    }
}

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) -> anyhow::Result<()> {
    let mut http = http1::Builder::new();
    http.keep_alive(false).timer(TokioTimer::new()).header_read_timeout(GREETING).max_buf_size(MAX_HEADER_BYTES);
    Ok(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await?)
}

/// The open connections, by address, so that one caller cannot crowd out the rest.
#[derive(Clone, Default)]
struct Seats(Arc<Mutex<HashMap<IpAddr, usize>>>);

struct Seat(Seats, IpAddr);

impl Seats {
    fn take(&self, address: IpAddr) -> Option<Seat> {
        let mut taken = self.0.lock();
        if taken.values().sum::<usize>() >= MAX_CONNECTIONS
            || taken.get(&address).is_some_and(|count| *count >= MAX_PER_ADDRESS)
        {
            return None;
        }
        *taken.entry(address).or_default() += 1;
        Some(Seat(self.clone(), address))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let Self(Seats(taken), address) = self;
        let mut taken = taken.lock();
        if let Some(count) = taken.remove(address).filter(|count| *count > 1) {
            taken.insert(*address, count - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_address_cannot_take_every_seat() {
        let (seats, address) = (Seats::default(), |last: u8| IpAddr::from([127, 0, 0, last]));
        let mut held: Vec<Seat> = std::iter::from_fn(|| seats.take(address(1))).collect();
        assert_eq!(held.len(), MAX_PER_ADDRESS);
        held.extend((2..=255).flat_map(|last| std::iter::from_fn(|| seats.take(address(last))).collect::<Vec<_>>()));
        assert_eq!(held.len(), MAX_CONNECTIONS);
        held.clear();
        assert!(seats.0.lock().is_empty());
    }
}
