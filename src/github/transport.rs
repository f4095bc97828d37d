//! One HTTP exchange with a GitHub: bounded in time and size, within the rate budget, never
//! repeated, and never to another host.

use std::{
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    time::Duration,
};

use chrono::{DateTime, TimeDelta, Utc};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use octocrab::Octocrab;
use secrecy::{ExposeSecret, SecretString};
use tokio::time::timeout;
use url::Url;

use super::{
    budget::Signs,
    error::Error,
    quota::Quota,
    recall::Recall,
    request::{Request, Response},
};
use crate::{
    api::{GithubUrl, Time},
    text::root_cause,
};

/// GitHub cuts its own work off after 10 s.
const TIMEOUT: Duration = Duration::from_secs(12);
pub const USER_AGENT: &str = concat!("paddock/", env!("CARGO_PKG_VERSION"));
pub const MAX_BODY: usize = 4 << 20;
const MAX_REDIRECTS: usize = 3;
/// An ETag lapses with the token that it was given to.
const KEEP_PAGES_FOR: TimeDelta = TimeDelta::hours(1);
/// A full page of runners has about 50 KiB.
const LARGEST_KEPT_PAGE: usize = 256 << 10;

/// `builder` brings the proxy and the roots of trust.
pub fn http_client(builder: reqwest::ClientBuilder) -> reqwest::Result<reqwest::Client> {
    let builder = builder.connect_timeout(Duration::from_secs(5)).timeout(TIMEOUT);
    builder.redirect(reqwest::redirect::Policy::none()).retry(reqwest::retry::never()).build()
}

pub struct Transport {
    octocrab: Octocrab,
    api: Url,
    /// How many seconds GitHub's clock is ahead of ours.
    skew: AtomicI64,
    pages: Recall<Url, Response>,
}

impl Transport {
    pub fn new(github: &GithubUrl, http: reqwest::Client) -> anyhow::Result<Self> {
        let api = Url::parse(&github.api_base())?;
        // Given the origin alone, octocrab leaves our paths as they are.
        let builder = Octocrab::builder().base_uri(api.origin().ascii_serialization())?;
        let octocrab = builder.add_header(header::USER_AGENT, USER_AGENT.into()).build_with_reqwest(http)?;
        Ok(Self { octocrab, api, skew: AtomicI64::new(0), pages: Recall::default() })
    }

    pub fn skew(&self) -> TimeDelta {
        TimeDelta::seconds(self.skew.load(Relaxed))
    }

    pub async fn send(
        &self,
        request: &Request,
        bearer: Option<&SecretString>,
        quota: &Quota,
    ) -> Result<Response, Error> {
        let crowded = |_| Error::Unavailable("too many calls are waiting for it".into());
        let _seat = timeout(TIMEOUT, quota.seats.acquire()).await.map_err(crowded)?;
        let mut target = match request.target.starts_with('/') {
            true => format!("{}{}", self.api.as_str().trim_end_matches('/'), request.target),
            false => request.target.clone(),
        };
        for _ in 0..=MAX_REDIRECTS {
            let url = self.on_our_host(&target)?;
            quota.budget.lock().admit(request, Utc::now())?;
            let kept = self.pages.get(&url);
            let etag = kept.as_ref().and_then(|kept| kept.headers.get(header::ETAG));
            let exchanged = self.exchange(request, &url, bearer, etag).await;
            quota.count_call(exchanged.as_ref().ok().map(|(status, _)| *status));
            let (status, response) = exchanged.map_err(|error| Error::Unavailable(root_cause(&*error)))?;

            let message = if status.is_success() { String::new() } else { response.message() };
            self.set_clock(&response.headers);
            let signs = Signs::read(status, &response.headers, &message, Utc::now() + self.skew());
            quota.record(request.written_endpoint(), signs, Utc::now())?;
            let location = response.headers.get(header::LOCATION).and_then(|location| location.to_str().ok());
            match (status, kept, location) {
                (StatusCode::NOT_MODIFIED, Some(kept), _) => return Ok(Response { unchanged: true, ..kept }),
                _ if status.is_success() => {
                    if request.conditional && response.body.len() <= LARGEST_KEPT_PAGE {
                        self.pages.keep(url, response.clone(), Utc::now() + KEEP_PAGES_FOR);
                    }
                    return Ok(response);
                }
                (_, _, Some(location)) if status.is_redirection() => target = location.to_owned(),
                _ => return Err(Error::of(status, message)),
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
        etag: Option<&HeaderValue>,
    ) -> anyhow::Result<(StatusCode, Response)> {
        let mut builder = http::Request::builder().method(request.method.clone()).uri(url.as_str());
        builder = builder.header(header::ACCEPT, "application/vnd.github+json");
        if let Some(bearer) = bearer {
            let mut value = HeaderValue::try_from(format!("{} {}", request.scheme, bearer.expose_secret()))?;
            value.set_sensitive(true);
            builder = builder.header(header::AUTHORIZATION, value);
        }
        if let Some(etag) = etag {
            builder = builder.header(header::IF_NONE_MATCH, etag);
        }
        let built = self.octocrab.build_request(builder, request.body.as_ref())?;
        let (head, body) = self.octocrab.execute(built).await?.into_parts();
        let body = Limited::new(body, MAX_BODY).collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes();
        Ok((head.status, Response { headers: head.headers, body, unchanged: false }))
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

    #[tokio::test]
    async fn follows_links_only_on_its_own_host() {
        let transport = Transport::new(&GithubUrl::dotcom(), http_client(reqwest::Client::builder()).unwrap()).unwrap();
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
