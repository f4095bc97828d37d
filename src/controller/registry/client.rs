//! The calls of the OCI distribution protocol. The crates for it read bodies of any size, which a job could abuse.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::{Response, StatusCode, header};
use http_auth::ChallengeParser;
use hyper::body::Bytes;
use paddock_protocol::{Architecture, ImageConfig, ImageReference, is_digest};
use paddock_runtime::Http;
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use url::Url;

use super::{
    credentials::Login,
    formats::{ConfigFile, MANIFEST_TYPES, Manifest, Token},
};

const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_REDIRECTS: usize = 3;
/// Configurations are cached, so their size is limited.
const LARGEST_CONFIG: usize = 16 << 10;

pub async fn config(
    http: &dyn Http,
    image: &ImageReference,
    login: Option<Login>,
    architecture: Architecture,
) -> anyhow::Result<ImageConfig> {
    let mut repository = Repository { http, image, login, authorization: None };
    let mut manifest: Manifest = repository.read("manifests", image.version()).await?;
    if manifest.config.is_none() {
        let entry = manifest.for_platform(architecture).context("the image has no variant for this node")?;
        manifest = repository.read("manifests", checked(&entry.digest)?).await?;
    }
    let blob = manifest.config.context("the image's manifest names no configuration")?;
    let config = ImageConfig::from(repository.read::<ConfigFile>("blobs", checked(&blob.digest)?).await?);
    ensure!(serde_json::to_vec(&config)?.len() <= LARGEST_CONFIG, "the image's command is longer than 16 KiB");
    Ok(config)
}

fn checked(digest: &str) -> anyhow::Result<&str> {
    Some(digest).filter(|digest| is_digest(digest)).context("the image's manifest has a malformed digest")
}

struct Repository<'a> {
    http: &'a dyn Http,
    image: &'a ImageReference,
    login: Option<Login>,
    authorization: Option<SecretString>,
}

impl Repository<'_> {
    async fn read<T: DeserializeOwned>(&mut self, kind: &str, name: &str) -> anyhow::Result<T> {
        let host = if self.image.registry() == "docker.io" { "registry-1.docker.io" } else { self.image.registry() };
        let url = Url::parse(&format!("https://{host}/v2/{}/{kind}/{name}", self.image.repository()))?;
        let mut response = self.get(url.clone(), self.authorization.as_ref()).await?;
        if response.status() == StatusCode::UNAUTHORIZED && self.authorization.is_none() {
            self.authorization = self.answer_challenge(&response).await?;
            response = self.get(url, self.authorization.as_ref()).await?;
        }
        parse(&response)
    }

    async fn answer_challenge(&self, refusal: &Response<Bytes>) -> anyhow::Result<Option<SecretString>> {
        let login = self.login.as_ref().map(|login| &login.0);
        let header = refusal.headers().get(header::WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
        let mut challenges = ChallengeParser::new(header.unwrap_or_default()).map_while(Result::ok);
        let Some(bearer) = challenges.find(|it| it.scheme.eq_ignore_ascii_case("Bearer")) else {
            return Ok(login.cloned());
        };
        let parameter =
            |name| bearer.params.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_unescaped());
        let mut realm = Url::parse(&parameter("realm").context("it names no server for tokens")?)?;
        realm
            .query_pairs_mut()
            .extend_pairs(parameter("service").map(|service| ("service", service)))
            .append_pair("scope", &format!("repository:{}:pull", self.image.repository()));
        let Token { token, access_token } = parse(&self.get(realm, login).await?)?;
        Ok(token.or(access_token).map(|token| format!("Bearer {token}").into()))
    }

    /// A redirect usually leads to a storage service, which must not be given the registry's credential.
    async fn get(&self, mut url: Url, mut authorization: Option<&SecretString>) -> anyhow::Result<Response<Bytes>> {
        for _ in 0..=MOST_REDIRECTS {
            ensure!(url.scheme() == "https", "it refers to a server without TLS");
            let mut request = http::Request::get(url.as_str()).header(header::ACCEPT, MANIFEST_TYPES);
            if let Some(value) = authorization {
                request = request.header(header::AUTHORIZATION, value.expose_secret());
            }
            let response = self.http.send(request.body(Bytes::new())?, TIMEOUT).await?;
            let Some(location) =
                response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection())
            else {
                return Ok(response);
            };
            let next = url.join(location.to_str()?)?;
            authorization = authorization.filter(|_| next.origin() == url.origin());
            url = next;
        }
        bail!("it redirects too often")
    }
}

/// The body is never quoted, because the error goes to the job and the server may be one that the job cannot reach.
fn parse<T: DeserializeOwned>(response: &Response<Bytes>) -> anyhow::Result<T> {
    ensure!(response.status().is_success(), "it answered {}", response.status());
    serde_json::from_slice(response.body()).ok().context("its answer cannot be read")
}
