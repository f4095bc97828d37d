//! An HTTP server that limits each caller's connections, time and header size, because jobs can reach it.
//!
//! A connection carries one request. That makes the limits simple, and spreads an agent's retries
//! over the replicas.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Context;
use axum::Router;
use futures::TryFutureExt;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rustls::ServerConfig;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tracing::{debug, warn};

use crate::{
    connections::{Caller, ConnectionLimiter, Permit},
    front_proxy::Peer,
};

const MAX_HEADER_BYTES: usize = 16 * 1024;
/// This timeout applies to the first byte, to the TLS handshake, and to the request's headers.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const WHOLE_EXCHANGE: Duration = Duration::from_secs(30);
/// GitHub gives up on a delivery after this long.
const WHOLE_DELIVERY: Duration = Duration::from_secs(10);
const WHOLE_TRANSFER: Duration = Duration::from_mins(30);
const TRANSFER_BUFFER_BYTES: usize = 256 << 10;

pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    is_behind_a_proxy: bool,
    longest_exchange: Duration,
    buffer_bytes: usize,
}

impl Server {
    pub fn bind(only: Option<IpAddr>, port: u16, tls: Option<Arc<ServerConfig>>) -> anyhow::Result<Self> {
        // The IPv6 address accepts IPv4 too. The IPv4 address is the fallback for a node with no IPv6.
        let everywhere = [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()];
        let addresses = everywhere.map(|any: IpAddr| (only.unwrap_or(any), port).into());
        let listener =
            std::net::TcpListener::bind(&addresses[..]).with_context(|| format!("cannot listen on port {port}"))?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener: TcpListener::from_std(listener)?,
            tls: tls.map(TlsAcceptor::from),
            is_behind_a_proxy: false,
            longest_exchange: WHOLE_EXCHANGE,
            buffer_bytes: MAX_HEADER_BYTES,
        })
    }

    /// Stops slowing an address that sends bad requests, because behind an Ingress all callers have the Ingress's address.
    pub fn behind_a_proxy(self) -> Self {
        Self { is_behind_a_proxy: true, longest_exchange: WHOLE_DELIVERY, ..self }
    }

    /// Allows the time and the buffers that bodies of gigabytes need.
    pub fn for_transfers(self) -> Self {
        Self { longest_exchange: WHOLE_TRANSFER, buffer_bytes: TRANSFER_BUFFER_BYTES, ..self }
    }

    pub async fn serve(self, routes: Router) -> anyhow::Result<()> {
        let limiter = ConnectionLimiter::new(self.is_behind_a_proxy);
        let Self { longest_exchange: longest, buffer_bytes, .. } = self;
        loop {
            let (stream, address) = match self.listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            // A connection over a limit is closed before it costs a TLS handshake.
            let Some(permit) = limiter.admit(address.ip()) else { continue };
            let (tls, routes, peer) = (self.tls.clone(), routes.clone(), Arc::<Peer>::default());
            tokio::spawn(async move {
                // A connection gets its buffers only once it has sent something, so a silent one costs almost nothing.
                let exchange = async {
                    timeout(HANDSHAKE_TIMEOUT, stream.readable()).await??;
                    Box::pin(serve_connection(stream, tls, &peer, routes, &permit, buffer_bytes)).await
                };
                let outcome = timeout(longest, exchange).await;
                if !matches!(outcome, Ok(Ok(true))) && !peer.is_api_server.load(Relaxed) {
                    debug!(%address, ?outcome, "bad request");
                    permit.note_bad_request();
                }
            });
        }
    }
}

/// Returns whether the caller sent a request, and the response was not a 4xx.
async fn serve_connection(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    peer: &Arc<Peer>,
    routes: Router,
    permit: &Permit,
    buffer_bytes: usize,
) -> anyhow::Result<bool> {
    stream.set_nodelay(true)?;
    match tls {
        Some(tls) => {
            let stream = timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await??;
            if let Some(chain) = stream.get_ref().1.peer_certificates() {
                peer.certificates.get_or_init(|| chain.into());
            }
            Ok(answer(stream, peer, routes, permit, buffer_bytes).await)
        }
        None => Ok(answer(stream, peer, routes, permit, buffer_bytes).await),
    }
}

async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: &Arc<Peer>,
    routes: Router,
    permit: &Permit,
    buffer_bytes: usize,
) -> bool {
    let (routes, is_valid) = (TowerToHyperService::new(routes), AtomicBool::new(false));
    let service = service_fn(|mut request: http::Request<_>| {
        request.extensions_mut().insert(peer.clone());
        routes.call(request).inspect_ok(|response| {
            is_valid.store(!response.status().is_client_error(), Relaxed);
            response.extensions().get::<Caller>().cloned().into_iter().for_each(|caller| permit.note_caller(caller));
        })
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false)
        .timer(TokioTimer::new())
        .header_read_timeout(HANDSHAKE_TIMEOUT)
        .max_header_size(MAX_HEADER_BYTES)
        .max_buf_size(buffer_bytes);
    if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
        debug!("the connection failed: {error}");
    }
    is_valid.load(Relaxed)
}
