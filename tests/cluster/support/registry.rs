//! An image registry with no password.

use std::process::Stdio;

use super::{Scenario, eventually, free_port, home, json};

/// The same `localhost:PORT` reaches it from here and from the node.
pub async fn start(s: &Scenario) -> (tokio::process::Child, String) {
    let port = free_port();
    let container = json!({
        "name": "registry", "image": "testbed.invalid/services:1", "command": ["crane", "registry", "serve", "--address", format!("127.0.0.1:{port}")],
        "readinessProbe": {"tcpSocket": {"host": "127.0.0.1", "port": port}, "periodSeconds": 1},
    });
    s.run_pod("registry", json!({"hostNetwork": true, "containers": [container]})).await;
    let mut forward = tokio::process::Command::new(home().join("bin/kubectl"));
    forward
        .args(["-n", &s.namespace, "port-forward", "registry", &port.to_string()])
        .stdout(Stdio::null())
        .kill_on_drop(true);
    let forward = forward.spawn().unwrap();
    eventually("the port is forwarded", async || {
        std::net::TcpStream::connect(("127.0.0.1", port)).map_err(|it| it.to_string())
    })
    .await;
    (forward, format!("localhost:{port}"))
}
