use std::time::Duration;

use async_trait::async_trait;
use hyper::body::Bytes;
use paddock_protocol::Architecture;
use paddock_runtime::{Http, NoAnswer};
use secrecy::ExposeSecret;
use serde_json::json;

use super::{client, credentials::login_for};

fn secret(auths: serde_json::Value) -> k8s_openapi::api::core::v1::Secret {
    let file = k8s_openapi::ByteString(json!({"auths": auths}).to_string().into());
    k8s_openapi::api::core::v1::Secret { data: Some([(".dockerconfigjson".into(), file)].into()), ..Default::default() }
}

/// Answers as Docker Hub does: with tokens from another host, an index, and blobs on a third host.
struct DockerHub {
    storage: &'static str,
}

#[async_trait]
impl Http for DockerHub {
    async fn send(&self, request: http::Request<Bytes>, _: Duration) -> Result<http::Response<Bytes>, NoAnswer> {
        let authorization = request.headers().get("authorization").map(|value| value.to_str().unwrap());
        let url = request.uri().to_string();
        let (response, platform) = (http::Response::builder(), |name| json!({"os": "linux", "architecture": name}));
        let (response, body) = match (url.trim_start_matches("https://registry-1.docker.io/v2/acme/db/"), authorization)
        {
            ("https://auth.example/token?service=hub&scope=repository%3Aacme%2Fdb%3Apull", Some("Basic dTpw")) => {
                (response, json!({"token": "t"}))
            }
            ("manifests/1", Some("Bearer t")) => {
                let [x64, arm] = [("sha256:a", "amd64"), ("sha256:b", "arm64")]
                    .map(|(digest, name)| json!({"digest": digest, "platform": platform(name)}));
                (response, json!({"manifests": [x64, arm]}))
            }
            ("manifests/sha256:b", Some("Bearer t")) => (response, json!({"config": {"digest": "sha256:c"}})),
            ("blobs/sha256:c", Some("Bearer t")) => {
                (response.status(307).header("location", self.storage), json!(null))
            }
            (url, None) if url == self.storage => {
                let health = json!({"Test": ["CMD-SHELL", "ping"], "Interval": 2_000_000_000});
                let ports = json!({"53/udp": {}, "5432/tcp": {}});
                (
                    response,
                    json!({"config": {"Entrypoint": ["start"], "Cmd": null, "ExposedPorts": ports, "Healthcheck": health}}),
                )
            }
            _ => {
                let challenge = r#"Bearer realm="https://auth.example/token",service="hub",scope="a:b:pull,push""#;
                (response.status(401).header("www-authenticate", challenge), json!("a private answer"))
            }
        };
        Ok(response.body(body.to_string().into()).unwrap())
    }
}

#[tokio::test]
async fn follows_a_token_an_index_and_a_redirect_but_sends_storage_no_credential() {
    let image = "acme/db:1".parse().unwrap();
    let look_up = async |storage, password| {
        let login =
            login_for(&image, &secret(json!({"https://index.docker.io/v1/": {"username": "u", "password": password}})));
        client::config(&DockerHub { storage }, &image, login, Architecture::Arm64).await.map_err(|it| it.to_string())
    };
    let config = look_up("https://storage.example/c", "p").await.unwrap();
    assert_eq!((config.entrypoint, config.tcp_ports), (vec!["start".into()], vec![5432]));
    assert_eq!(
        (config.health.command.unwrap()[2].as_str(), config.health.interval),
        ("ping", Some(Duration::from_secs(2)))
    );
    assert_eq!(look_up("https://storage.example/c", "wrong").await.unwrap_err(), "it answered 401 Unauthorized");
    assert_eq!(look_up("http://storage.example/c", "p").await.unwrap_err(), "it refers to a server without TLS");
}

#[test]
fn a_login_goes_only_to_the_registry_and_repositories_that_it_is_for() {
    let secret =
        secret(json!({"ghcr.io": {"auth": "all"}, "ghcr.io/acme": {"auth": "acme"}, "*.pkg.dev": {"auth": "any"}}));
    for (image, expected) in [
        ("ghcr.io/acme/db", Some("Basic acme")),
        ("ghcr.io/acme-evil/db", Some("Basic all")),
        ("us.pkg.dev/a", Some("Basic any")),
        ("ghcr.io.evil.example/acme/db", None),
        ("postgres", None),
    ] {
        let login = login_for(&image.parse().unwrap(), &secret);
        assert_eq!(login.as_ref().map(|login| login.0.expose_secret()), expected, "{image}");
    }
}
