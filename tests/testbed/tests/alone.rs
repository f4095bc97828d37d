//! The simulator by itself, as someone who measures another operator would start it.

#![allow(clippy::unwrap_used)]

use std::{net::SocketAddr, process::Stdio};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpStream,
    process::Command,
};

#[tokio::test]
async fn it_serves_over_tls_under_the_names_that_it_is_given() {
    let cache = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("alone-{}", std::process::id()));
    let testbed = |arguments: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_testbed"));
        command.args(arguments.split(' ')).env("PADDOCK_CACHE", &cache).env_remove("TESTBED").kill_on_drop(true);
        command
    };
    let serve = "github --listen 127.0.0.1:0 --host git.acme.example --host api.github.com";
    let mut server = testbed(serve).stdout(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(server.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let (address, authority) = said.trim_start_matches("serving on ").split_once("; its clients must trust ").unwrap();
    let address: SocketAddr = address.parse().unwrap();

    let printed = testbed("credentials ci --personal --print").output().await.unwrap().stdout;
    let secret: Value = serde_json::from_slice(&printed).unwrap();
    let token = String::from_utf8(BASE64_STANDARD.decode(secret["data"]["token"].as_str().unwrap()).unwrap()).unwrap();
    let list_runners = async |host: &str, base: &str| {
        let trusted = reqwest::Certificate::from_pem(&std::fs::read(authority).unwrap()).unwrap();
        let http = reqwest::Client::builder().tls_certs_only([trusted]).no_proxy().resolve(host, address);
        let request =
            http.user_agent("test").build().unwrap().get(format!("https://{host}{base}/orgs/acme/actions/runners"));
        request.bearer_auth(&token).send().await.map(|answer| answer.status().as_u16()).ok()
    };
    let _one_who_never_shakes_hands = TcpStream::connect(address).await.unwrap();
    assert_eq!(list_runners("git.acme.example", "/api/v3").await, Some(200));
    assert_eq!(list_runners("api.github.com", "").await, Some(200));
    assert_eq!(list_runners("other.example", "/api/v3").await, None);

    assert!(testbed("down").status().await.unwrap().success());
    assert!(server.wait().await.unwrap().success());
    std::fs::remove_dir_all(&cache).unwrap();
}
