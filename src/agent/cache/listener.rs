//! Accepts the relay's connections. Other pods can reach it, so each address has a share of them.

use std::{collections::HashMap, net::IpAddr, sync::Arc, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, time::sleep};

const FOR_AN_ADDRESS: usize = 128;
/// The pod's own address is exempt from this limit.
const IN_ALL: usize = 512;
const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_HEADER_BYTES: usize = 32 << 10;

pub async fn serve(socket: TcpListener, routes: Router) {
    let own = socket.local_addr().ok().map(|address| address.ip());
    // Each connection holds a clone of its address's value.
    let mut open: HashMap<IpAddr, Arc<()>> = HashMap::new();
    loop {
        let Ok((stream, peer)) = socket.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|_, count| Arc::strong_count(count) > 1);
        let is_full = open.values().map(Arc::strong_count).sum::<usize>() >= IN_ALL && Some(peer.ip()) != own;
        let place = open.entry(peer.ip()).or_default().clone();
        if is_full || Arc::strong_count(&place) > FOR_AN_ADDRESS {
            continue;
        }
        let service = TowerToHyperService::new(routes.clone());
        tokio::spawn(async move {
            let _place = place;
            let _ = stream.set_nodelay(true);
            let mut http = http1::Builder::new();
            http.keep_alive(false).timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
            // The caller learns of a connection's failure by itself.
            let _ = http.max_header_size(MAX_HEADER_BYTES).serve_connection(TokioIo::new(stream), service).await;
        });
    }
}
