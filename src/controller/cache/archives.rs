//! Copies an action's archive from GitHub into the store, once for all pods. The runner checks no hash, so only the
//! controller may write these entries.
//!
//! The calls to GitHub carry no credential. They cost no quota, and cannot bring a private action into the pod of a
//! repository that may not use it.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, bail, ensure};
use chrono::TimeDelta;
use futures::TryStreamExt;
use http::header::LOCATION;
use hyper::body::Bytes;
use paddock_api::GithubUrl;
use paddock_core::cache::{Grant, refs};
use paddock_protocol::{
    cache::{self as calls, Access, Action, Archive, Begun, EntryName, Finish, Hit, Lookup},
    text::{one_line, root_cause},
};
use paddock_runtime::{Clock, Http, HttpClient, KeyedMutex, TtlCache};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{sleep, timeout};

use super::signing::GrantSigner;

/// A pod waits this long for one archive. The copy goes on without it, for the pods that come later.
const TIMEOUT: Duration = Duration::from_secs(10);
const TIME_TO_COPY: Duration = Duration::from_mins(4);
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// A job that finds a tag moved downloads the new commit itself.
const KEEP_COMMIT_FOR: TimeDelta = TimeDelta::minutes(10);
const KEEP_FAILURE_FOR: TimeDelta = TimeDelta::seconds(30);
const WHILE_ANOTHER_FETCHES: Duration = Duration::from_millis(250);
const MOST_REDIRECTS: usize = 3;
const VERSION: &str = "tar.gz";

pub struct Archives {
    github: Arc<HttpClient>,
    store: reqwest::Client,
    signer: Arc<GrantSigner>,
    commits: TtlCache<(GithubUrl, Action), Result<String, String>>,
    /// A namespace looks up one ref at a time, because a list of refs can take 4 MiB.
    lookups: KeyedMutex,
    fetches: KeyedMutex,
    /// Why an archive could not be copied a moment ago.
    failures: TtlCache<String, String>,
    clock: Clock,
}

impl Archives {
    pub fn new(github: Arc<HttpClient>, store: reqwest::Client, signer: Arc<GrantSigner>, clock: &Clock) -> Self {
        let (lookups, fetches) = Default::default();
        Self {
            github,
            store,
            signer,
            commits: TtlCache::new(clock),
            lookups,
            fetches,
            failures: TtlCache::new(clock),
            clock: clock.clone(),
        }
    }

    /// `grant` lets the pod read archives. The error is for the pool's owner.
    pub async fn get(self: &Arc<Self>, github: &GithubUrl, action: &Action, grant: Grant) -> Result<Archive, String> {
        let get = async {
            let commit = self.commit(github, action, &grant.namespace).await.map_err(anyhow::Error::msg)?;
            let path = self.stored(github, action, &commit, &self.signer.sign(&grant.clone().and_to_write())).await?;
            Ok(Archive { commit, path, access: self.signer.sign(&grant) })
        };
        let outcome = timeout(TIMEOUT, get).await.unwrap_or_else(|_| Err(anyhow::anyhow!("it takes too long")));
        outcome.map_err(|error| format!("action {action} is not fetched ahead of jobs: {}", describe(&error)))
    }

    async fn commit(&self, github: &GithubUrl, action: &Action, namespace: &str) -> Result<String, String> {
        let Action { owner, repository, git_ref } = action;
        if refs::is_commit(git_ref) {
            return Ok(git_ref.clone());
        }
        let look_up = async {
            let _alone = self.lookups.lock(namespace).await;
            let url = format!("{github}/{owner}/{repository}.git/info/refs?service=git-upload-pack");
            let response = self.github.send(http::Request::get(url).body(Bytes::new())?, CALL_TIMEOUT).await?;
            ensure!(response.status().is_success(), "{}", not_public(github, response.status()));
            let listing = String::from_utf8_lossy(response.body());
            Ok(refs::commit_of(git_ref, &listing).context("its repository has no such tag or branch")?.to_owned())
        };
        let fetch = async {
            let found = look_up.await.map_err(|error: anyhow::Error| describe(&error));
            let keep_for = if found.is_ok() { KEEP_COMMIT_FOR } else { KEEP_FAILURE_FOR };
            Ok::<_, Infallible>((found, self.clock.now() + keep_for))
        };
        let Ok(found) = self.commits.get_or_fetch(&(github.clone(), action.clone()), fetch).await;
        found
    }

    /// Returns the signed path of the archive, after copying it if the store lacks it.
    async fn stored(
        self: &Arc<Self>,
        github: &GithubUrl,
        action: &Action,
        commit: &str,
        access: &Access,
    ) -> anyhow::Result<String> {
        let key = format!("{}/{}@{commit}", action.owner, action.repository);
        let url = format!("{github}/{}/{}/archive/{commit}.tar.gz", action.owner, action.repository);
        let lookup = Lookup { keys: vec![key.clone()], version: VERSION.into() };
        let name = EntryName { key, version: VERSION.into() };
        loop {
            if let Some(Hit { path, .. }) = self.call(access, calls::LOOK_UP, &lookup).await? {
                return Ok(path);
            }
            let alone = self.fetches.lock(&url).await;
            if let Some(why) = self.failures.get(&url) {
                bail!(why);
            }
            let Begun::Upload { id, path } = self.call(access, calls::BEGIN, &name).await? else {
                drop(alone);
                sleep(WHILE_ANOTHER_FETCHES).await;
                continue;
            };
            let (this, github, url, access) = (self.clone(), github.clone(), url.clone(), access.clone());
            let copy = async move {
                let (_alone, copy) = (alone, async {
                    let bytes = this.copy(&github, url.clone(), &access, &path).await?;
                    this.call::<()>(&access, calls::FINISH, &Finish { id, bytes }).await
                });
                let outcome = timeout(TIME_TO_COPY, copy).await.map_err(anyhow::Error::from).flatten();
                outcome.inspect_err(|error| {
                    this.failures.insert(url.clone(), describe(error), this.clock.now() + KEEP_FAILURE_FOR)
                })
            };
            tokio::spawn(copy).await??;
        }
    }

    /// Returns how many bytes it has copied. GitHub does not say that in advance.
    async fn copy(&self, github: &GithubUrl, url: String, access: &Access, path: &str) -> anyhow::Result<u64> {
        let (count, download) = (Arc::new(parking_lot::Mutex::new(0)), self.download(github, url).await?);
        let counter = count.clone();
        let bytes = download.bytes_stream().inspect_ok(move |chunk| *counter.lock() += chunk.len() as u64);
        let upload = self.store.put(format!("{}{path}", access.origin)).body(reqwest::Body::wrap_stream(bytes));
        accepted(upload.bearer_auth(&access.grant)).await?;
        Ok(*count.lock())
    }

    async fn download(&self, github: &GithubUrl, url: String) -> anyhow::Result<reqwest::Response> {
        let mut url = url::Url::parse(&url)?;
        for _ in 0..=MOST_REDIRECTS {
            let response = self.github.reqwest().get(url.clone()).send().await?;
            let Some(location) = response.headers().get(LOCATION).filter(|_| response.status().is_redirection()) else {
                ensure!(response.status().is_success(), "{}", not_public(github, response.status()));
                return Ok(response);
            };
            let next = url.join(location.to_str()?)?;
            ensure!(
                next.scheme() == "https" || next.origin() == url.origin(),
                "{github} refers to a server without TLS"
            );
            url = next;
        }
        bail!("{github} redirects too often")
    }

    async fn call<T: DeserializeOwned>(
        &self,
        access: &Access,
        route: &str,
        body: &impl Serialize,
    ) -> anyhow::Result<T> {
        let request = self.store.post(format!("{}{route}", access.origin)).timeout(CALL_TIMEOUT);
        Ok(accepted(request.bearer_auth(&access.grant).json(body)).await?.json().await?)
    }
}

async fn accepted(request: reqwest::RequestBuilder) -> anyhow::Result<reqwest::Response> {
    let response =
        request.send().await.map_err(|error| anyhow::anyhow!("the store does not answer ({})", root_cause(&error)))?;
    ensure!(response.status().is_success(), "{}", response.text().await?);
    Ok(response)
}

fn not_public(github: &GithubUrl, status: http::StatusCode) -> String {
    format!("{github} answered {status}; check that the repository is public and has that name and commit")
}

/// Only the root cause is given, because a URL in the others can have a signature.
fn describe(error: &anyhow::Error) -> String {
    one_line(&error.root_cause().to_string(), 300)
}
