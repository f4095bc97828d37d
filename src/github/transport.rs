//! One HTTP exchange with GitHub. It is bounded in time and size, stays within the rate limits, is never
//! retried, and never goes to another host.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use chrono::{DateTime, TimeDelta};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use hyper::body::Bytes;
use paddock_api::{GithubUrl, Time};
use paddock_runtime::{Clock, Http, TtlCache};
use secrecy::{ExposeSecret, SecretString};
use tokio::time::timeout;
use url::Url;

use crate::{
    error::ApiError,
    limits::RateLimitHeaders,
    quota::Quota,
    request::{Request, Response, error_message},
};

/// The timeout is a little longer than the 10 s after which GitHub ends a request itself.
pub const TIMEOUT: Duration = Duration::from_secs(12);
const MAX_REDIRECTS: usize = 3;
/// Pages are cached for an installation token's lifetime, because an ETag is valid only with the same token.
const KEEP_PAGES_FOR: TimeDelta = TimeDelta::hours(1);
/// A full page of runners has about 50 KiB.
const LARGEST_KEPT_PAGE: usize = 256 << 10;

pub struct Transport {
    pub http: Arc<dyn Http>,
    pub clock: Clock,
    api: String,
    /// How many seconds GitHub's clock is ahead of the local clock.
    skew: AtomicI64,
    pages: TtlCache<Url, Response>,
}

/// Marks a response that came from the cache, because GitHub answered 304 Not Modified.
#[derive(Clone)]
pub struct NotModified;

impl Transport {
    pub fn new(github: &GithubUrl, http: Arc<dyn Http>, clock: Clock) -> Self {
        Self { http, api: github.api_base(), skew: AtomicI64::new(0), pages: TtlCache::new(&clock), clock }
    }

    pub fn skew(&self) -> TimeDelta {
        TimeDelta::seconds(self.skew.load(Relaxed))
    }

    pub async fn send(
        &self,
        request: &Request,
        bearer: Option<&SecretString>,
        quota: &Quota,
    ) -> Result<Response, ApiError> {
        let busy = |_| ApiError::Unavailable("too many calls are waiting for it".into());
        let _permit = timeout(TIMEOUT, quota.permits.acquire(&request.tenant)).await.map_err(busy)?;
        let mut target = match request.target.starts_with('/') {
            true => format!("{}{}", self.api, request.target),
            false => request.target.clone(),
        };
        for _ in 0..=MAX_REDIRECTS {
            let url = self.on_our_host(&target)?;
            quota.limits.lock().admit(request, self.clock.now())?;
            let kept = self.pages.get(&url);
            let etag = kept.as_ref().and_then(|kept| kept.headers().get(header::ETAG));
            let exchanged = self.http.send(build(request, &url, bearer, etag)?, TIMEOUT).await;
            quota.count_call(exchanged.as_ref().ok().map(Response::status));
            let response = exchanged?;

            let status = response.status();
            let message = if status.is_success() { String::new() } else { error_message(&response) };
            self.measure_skew(response.headers());
            let now = self.clock.now();
            let limits = RateLimitHeaders::read(status, response.headers(), &message, now + self.skew());
            quota.record(request.written_endpoint(), limits, now)?;
            let location = response.headers().get(header::LOCATION).and_then(|location| location.to_str().ok());
            match (status, kept, location) {
                (StatusCode::NOT_MODIFIED, Some(mut kept), _) => {
                    kept.extensions_mut().insert(NotModified);
                    return Ok(kept);
                }
                _ if status.is_success() => {
                    if request.conditional && response.body().len() <= LARGEST_KEPT_PAGE {
                        self.pages.insert(url, response.clone(), now + KEEP_PAGES_FOR);
                    }
                    return Ok(response);
                }
                (_, _, Some(location)) if status.is_redirection() => target = location.to_owned(),
                _ => return Err(ApiError::of(status, message)),
            }
        }
        Err(ApiError::Unavailable("it redirects without end".into()))
    }

    fn on_our_host(&self, url: &str) -> Result<Url, ApiError> {
        let url =
            Url::parse(&self.api).ok().and_then(|api| api.join(url).ok().filter(|url| url.origin() == api.origin()));
        url.ok_or_else(|| ApiError::Unavailable("it points to another host, where the credential may not go".into()))
    }

    fn measure_skew(&self, headers: &HeaderMap) {
        let Some(date) =
            headers.get(header::DATE).and_then(|date| DateTime::parse_from_rfc2822(date.to_str().ok()?).ok())
        else {
            return;
        };
        let ahead = (Time::from(date) - self.clock.now()).num_seconds();
        // A small difference is only latency and rounding.
        self.skew.store(if ahead.abs() > 5 { ahead } else { 0 }, Relaxed);
    }
}

fn build(
    request: &Request,
    url: &Url,
    bearer: Option<&SecretString>,
    etag: Option<&HeaderValue>,
) -> http::Result<http::Request<Bytes>> {
    let mut builder = http::Request::builder().method(request.method.clone()).uri(url.as_str());
    builder = builder.header(header::ACCEPT, "application/vnd.github+json");
    if request.method == Method::POST {
        builder = builder.header(header::CONTENT_LENGTH, request.json.len());
    }
    if !request.json.is_empty() {
        builder = builder.header(header::CONTENT_TYPE, "application/json");
    }
    if let Some(bearer) = bearer {
        builder = builder.header(header::AUTHORIZATION, format!("{} {}", request.scheme, bearer.expose_secret()));
    }
    if let Some(etag) = etag {
        builder = builder.header(header::IF_NONE_MATCH, etag);
    }
    builder.body(request.json.clone())
}

#[cfg(test)]
mod tests {
    use paddock_protocol::Network;
    use paddock_runtime::HttpClient;

    use super::*;

    #[tokio::test]
    async fn follows_links_only_on_its_own_host() {
        let transport = Transport::new(
            &GithubUrl::dotcom(),
            Arc::new(HttpClient::new(&Network::default()).unwrap()),
            Clock::system(),
        );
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
