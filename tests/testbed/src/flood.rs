//! `flood`, in the stand-in's image: throws junk at the gateway of the pod that it runs in, until
//! `/tmp/go` exists, and then says how much of it was answered.

use std::{path::Path, time::Duration};

use anyhow::Context;
use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpStream, task::JoinSet, time::sleep};

const CALLERS: usize = 100;

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> anyhow::Result<()> {
    let variable = |name| std::env::var(name).context("this runs only in a pool's pod");
    let (gateway, pod) = (variable("PADDOCK_GATEWAY")?, variable("PADDOCK_POD_UID")?);
    let http = crate::http_trusting(variable("PADDOCK_GATEWAY_CA")?.as_bytes())?.timeout(Duration::from_secs(10));
    // Looked up once, so that the flood is at the gateway and not at the cluster's DNS.
    let host = gateway.trim_start_matches("https://").to_owned();
    let address = tokio::net::lookup_host((host.as_str(), 443)).await?.next().context("the gateway has no address")?;
    let http = http.resolve(&host, address).build()?;
    let mut callers = JoinSet::new();
    for caller in 0..CALLERS {
        let (http, gateway, pod) = (http.clone(), gateway.clone(), pod.clone());
        callers.spawn(async move {
            let (mut answered, mut turned_away, mut left_open) = (0, 0, Vec::new());
            while !Path::new("/tmp/go").exists() {
                let post = |route| http.post(format!("{gateway}/v1/{route}"));
                let request = match caller % 5 {
                    0 => post("register").json(&json!({"caller": {"podUid": pod, "secret": "guess"}, "body": null})),
                    1 => post("report").json(&"x".repeat(100_000)),
                    2 => post("nowhere").body("junk"),
                    3 => post("hello").json(
                        &json!({"caller": {"podUid": "none", "secret": ""}, "body": {"serviceAccountToken": "x"}}),
                    ),
                    _ => {
                        // Half a handshake, and then silence.
                        if let Ok(mut stream) = TcpStream::connect(address).await {
                            let _ = stream.write_all(b"\x16\x03\x01\x20\x00").await;
                            left_open.push(stream);
                            left_open.drain(..left_open.len().saturating_sub(20));
                        }
                        sleep(Duration::from_millis(200)).await;
                        continue;
                    }
                };
                match request.send().await {
                    Ok(_) => answered += 1,
                    Err(_) => turned_away += 1,
                }
                // The node's two cores also have the pods of the pool under test to start.
                sleep(Duration::from_millis(100)).await;
            }
            (answered, turned_away)
        });
    }
    let (answered, turned_away): (Vec<u64>, Vec<u64>) = callers.join_all().await.into_iter().unzip();
    println!("{}", json!({"answered": answered.iter().sum::<u64>(), "turnedAway": turned_away.iter().sum::<u64>()}));
    Ok(())
}
