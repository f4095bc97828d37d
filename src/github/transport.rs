//! One HTTP exchange with a GitHub: bounded in time and size, within the rate budget, never
//! repeated, and never to another host.

use std::{
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    time::Duration,
};

use chrono::{DateTime, TimeDelta, Utc};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use octocrab::Octocrab;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use url::Url;

use super::{
    budget::{Budget, Signs},
    error::Error,
};
use crate::{
    api::{GithubUrl, Time},
    text::{one_line, root_cause},
};

/// GitHub cuts its own work off after 10 s.
const TIMEOUT: Duration = Duration::from_secs(12);
const MAX_BODY: usize = 4 << 20;
const MAX_REDIRECTS: usize = 3;

pub fn http_client() -> reqwest::Result<reqwest::Client> {
    let builder = reqwest::Client::builder().connect_timeout(Duration::from_secs(5)).timeout(TIMEOUT);
    builder.redirect(reqwest::redirect::Policy::none()).retry(reqwest::retry::never()).build()
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    /// A path below the API's base, or a whole URL that GitHub gave us.
    pub target: String,
}

impl Request {
    pub fn new(method: Method, target: impl Into<String>) -> Self {
        Self { method, target: target.into() }
    }
}

pub struct Response {
    headers: HeaderMap,
    body: Bytes,
}

impl Response {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        // Serde's own message can quote the body, which may hold a token.
        serde_json::from_slice(&self.body)
            .map_err(|_| Error::Unavailable("its answer is not the JSON of GitHub's API".into()))
    }

    pub fn next_page(&self) -> Option<String> {
        let links = self.headers.get(header::LINK)?.to_str().ok()?;
        let (next, _) =
            links.split('<').filter_map(|link| link.split_once('>')).find(|(_, rest)| rest.contains("rel=\"next\""))?;
        Some(next.to_owned())
    }

    fn message(&self) -> String {
        #[derive(Deserialize)]
        struct Body {
            message: String,
        }
        self.json::<Body>().map(|body| one_line(&body.message, 200)).unwrap_or_default()
    }
}

pub struct Transport {
    octocrab: Octocrab,
    api: Url,
    /// How many seconds GitHub's clock is ahead of ours.
    skew: AtomicI64,
}

impl Transport {
    pub fn new(github: &GithubUrl, http: reqwest::Client) -> anyhow::Result<Self> {
        let api = Url::parse(&github.api_base())?;
        // Given the origin alone, octocrab leaves our paths as they are.
        let builder = Octocrab::builder().base_uri(api.origin().ascii_serialization())?;
        let agent = concat!("paddock/", env!("CARGO_PKG_VERSION"));
        let octocrab = builder.add_header(header::USER_AGENT, agent.into()).build_with_reqwest(http)?;
        Ok(Self { octocrab, api, skew: AtomicI64::new(0) })
    }

    pub fn skew(&self) -> TimeDelta {
        TimeDelta::seconds(self.skew.load(Relaxed))
    }

    pub async fn send(
        &self,
        request: &Request,
        bearer: Option<&SecretString>,
        budget: &Mutex<Budget>,
    ) -> Result<Response, Error> {
        let mut url = match request.target.starts_with('/') {
            true => format!("{}{}", self.api.as_str().trim_end_matches('/'), request.target),
            false => request.target.clone(),
        };
        for _ in 0..=MAX_REDIRECTS {
            let checked = self.on_our_host(&url)?;
            budget.lock().admit(Utc::now())?;
            let (status, response) = self
                .exchange(request, &checked, bearer)
                .await
                .map_err(|error| Error::Unavailable(root_cause(&*error)))?;
            let message = if status.is_success() { String::new() } else { response.message() };
            self.set_clock(&response.headers);
            budget
                .lock()
                .record(Signs::read(status, &response.headers, &message, Utc::now() + self.skew()), Utc::now())?;
            let location = response.headers.get(header::LOCATION).and_then(|location| location.to_str().ok());
            match (status, location) {
                _ if status.is_success() => return Ok(response),
                (_, Some(location)) if status.is_redirection() => url = location.to_owned(),
                (StatusCode::UNAUTHORIZED, _) => return Err(Error::Unauthorized(message)),
                (StatusCode::FORBIDDEN, _) => return Err(Error::Forbidden(message)),
                (StatusCode::NOT_FOUND, _) => return Err(Error::NotFound),
                (StatusCode::UNPROCESSABLE_ENTITY, _) => return Err(Error::Unprocessable(message)),
                _ => return Err(Error::Unavailable(format!("{status} {message}").trim().to_owned())),
            }
        }
        Err(Error::Unavailable("it redirects without end".into()))
    }

    fn on_our_host(&self, url: &str) -> Result<Url, Error> {
        let url = self.api.join(url).ok().filter(|url| url.origin() == self.api.origin());
        url.ok_or_else(|| Error::Unavailable("it points to another host, where the credential may not go".into()))
    }

    async fn exchange(
        &self,
        request: &Request,
        url: &Url,
        bearer: Option<&SecretString>,
    ) -> anyhow::Result<(StatusCode, Response)> {
        let mut builder = http::Request::builder().method(request.method.clone()).uri(url.as_str());
        if let Some(bearer) = bearer {
            let mut value = HeaderValue::try_from(format!("Bearer {}", bearer.expose_secret()))?;
            value.set_sensitive(true);
            builder = builder.header(header::AUTHORIZATION, value);
        }
        let built =
            self.octocrab.build_request(builder.header(header::ACCEPT, "application/vnd.github+json"), None::<&()>)?;
        let (head, body) = self.octocrab.execute(built).await?.into_parts();
        let body = Limited::new(body, MAX_BODY).collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes();
        Ok((head.status, Response { headers: head.headers, body }))
    }

    fn set_clock(&self, headers: &HeaderMap) {
        let Some(date) =
            headers.get(header::DATE).and_then(|date| DateTime::parse_from_rfc2822(date.to_str().ok()?).ok())
        else {
            return;
        };
        let ahead = (Time::from(date) - Utc::now()).num_seconds();
        // A small difference is only latency and rounding.
        self.skew.store(if ahead.abs() > 5 { ahead } else { 0 }, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_next_page() {
        let page = |link: &str| Response {
            headers: [(header::LINK, link.parse().unwrap())].into_iter().collect(),
            body: Bytes::new(),
        };
        let links = r#"<https://x/r?page=1>; rel="prev", <https://x/r?a=1,2&page=3>; rel="next", <https://x/r?page=9>; rel="last""#;
        assert_eq!(page(links).next_page().unwrap(), "https://x/r?a=1,2&page=3");
        assert_eq!(page(r#"<https://x/r?page=1>; rel="prev""#).next_page(), None);
    }

    #[tokio::test]
    async fn follows_links_only_on_its_own_host() {
        let transport = Transport::new(&GithubUrl::dotcom(), http_client().unwrap()).unwrap();
        for (url, ours) in [
            ("https://api.github.com/repositories/1", true),
            ("/repositories/1", true),
            ("//evil.example/x", false),
            ("http://api.github.com/x", false),
            ("https://api.github.com:8443/x", false),
            ("https://api.github.com@evil.example/", false),
        ] {
            assert_eq!(transport.on_our_host(url).is_ok(), ours, "{url}");
        }
    }
}
