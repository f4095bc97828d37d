//! Verifies a job's token against the keys that its issuer publishes.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use chrono::TimeDelta;
use hyper::body::Bytes;
use jsonwebtoken::{Algorithm, DecodingKey, Validation, dangerous::insecure_decode};
use paddock_api::{GithubUrl, Reason, Scope, Time};
use paddock_core::cache::JobClaims;
use paddock_protocol::cache::Granted;
use paddock_runtime::{Clock, Error, Http, TtlCache};
use serde::{Deserialize, de::DeserializeOwned};
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(4);
const KEEP_KEYS_FOR: TimeDelta = TimeDelta::hours(1);
/// A token with an unknown key may follow a rotation, and causes another fetch if the last is older than this.
const BETWEEN_FETCHES: TimeDelta = TimeDelta::minutes(1);
const MOST_KEYS: usize = 32;
const CLOCK_SKEW_SECONDS: i64 = 60;

pub struct JobTokens {
    http: Arc<dyn Http>,
    /// Each issuer's keys, and when they were fetched.
    keys: TtlCache<String, (Arc<Vec<Key>>, Time)>,
    clock: Clock,
}

#[derive(Deserialize)]
struct Claims {
    iss: String,
    exp: i64,
    #[serde(default)]
    nbf: i64,
    #[serde(flatten)]
    job: JobClaims,
}

#[derive(Deserialize)]
struct Discovery {
    jwks_uri: Url,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Key>,
}

/// The library's type refuses a whole set if one key is of a kind that it does not know.
#[derive(Deserialize)]
struct Key {
    kid: Option<String>,
    x5t: Option<String>,
    n: Option<String>,
    e: Option<String>,
}

impl JobTokens {
    pub fn new(http: Arc<dyn Http>, clock: &Clock) -> Self {
        Self { http, keys: TtlCache::new(clock), clock: clock.clone() }
    }

    pub async fn verify(&self, token: &str, github: &GithubUrl) -> Result<Granted<JobClaims>, Error> {
        let refused = |why: &str| Ok(Err(format!("the job's token {why}")));
        let Ok(unverified) = insecure_decode::<Claims>(token) else { return refused("names no repository and scopes") };
        let (header, Claims { iss, exp, nbf, job }) = (unverified.header, unverified.claims);
        let is_slug = |rest: &str| rest.strip_prefix('/').and_then(Scope::enterprise).is_some();
        if !iss.strip_prefix(&github.token_issuer()).is_some_and(|rest| rest.is_empty() || is_slug(rest)) {
            return refused(&format!("was not issued by {}", github.token_issuer()));
        }
        let now = self.clock.now();
        if !(nbf.saturating_sub(CLOCK_SKEW_SECONDS)..exp).contains(&now.timestamp()) {
            return refused("has expired, or is not valid yet");
        }
        let is_named =
            |key: &&Key| key.kid.is_some() && key.kid == header.kid || key.x5t.is_some() && key.x5t == header.x5t;
        self.keys.remove_if(&iss, |(keys, at)| !keys.iter().any(|key| is_named(&key)) && now - *at > BETWEEN_FETCHES);
        let (keys, _) = self.keys.get_or_fetch(&iss, self.fetch_keys(&iss)).await?;
        let key = keys.iter().find(is_named);
        let key = key.and_then(|key| DecodingKey::from_rsa_components(key.n.as_ref()?, key.e.as_ref()?).ok());
        let mut rules = Validation::new(Algorithm::RS256);
        // GitHub does not document the audience. The times have been checked above, by Paddock's clock.
        (rules.validate_aud, rules.validate_exp) = (false, false);
        match key.is_some_and(|key| jsonwebtoken::decode::<Claims>(token, &key, &rules).is_ok()) {
            true => Ok(Ok(job)),
            false => refused("does not have its issuer's signature"),
        }
    }

    async fn fetch_keys(&self, issuer: &str) -> Result<((Arc<Vec<Key>>, Time), Time), Error> {
        let fetch = async {
            let Discovery { jwks_uri } = self.get(&format!("{issuer}/.well-known/openid-configuration")).await?;
            ensure!(jwks_uri.origin() == Url::parse(issuer)?.origin(), "it keeps them on another host");
            let KeySet { mut keys } = self.get(jwks_uri.as_str()).await?;
            keys.truncate(MOST_KEYS);
            Ok(keys)
        };
        let failed = |error: anyhow::Error| {
            Error::new(
                Reason::CacheUnavailable,
                format!("the controller cannot fetch the keys of {issuer} ({error}); let it reach that host"),
            )
        };
        let (keys, now) = (fetch.await.map_err(failed)?, self.clock.now());
        Ok(((Arc::new(keys), now), now + KEEP_KEYS_FOR))
    }

    async fn get<T: DeserializeOwned>(&self, url: &str) -> anyhow::Result<T> {
        let response = self.http.send(http::Request::get(url).body(Bytes::new())?, TIMEOUT).await?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        serde_json::from_slice(response.body()).ok().context("its answer cannot be read")
    }
}
