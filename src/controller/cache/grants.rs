//! Gives a job the rights that its token has at GitHub, if that token is for the job that its pod is running.

use std::sync::Arc;

use chrono::TimeDelta;
use paddock_api::{RunnerPool, Scope};
use paddock_core::{cache::Grant, pod::RunnerPod};
use paddock_protocol::cache::Granted;
use paddock_providers::{Providers, Purpose};
use paddock_runtime::{Clock, Error, Http, TtlCache};

use super::job_tokens::JobTokens;

const KEEP_ID_FOR: TimeDelta = TimeDelta::hours(1);
/// An answer that refuses a job is kept only this long, because its cause may be mended.
const BETWEEN_LOOKUPS: TimeDelta = TimeDelta::minutes(1);

pub struct Grants {
    tokens: JobTokens,
    providers: Providers,
    /// Repositories' ids, by the UID of the pool whose credential has seen them, and by name.
    ids: TtlCache<(String, Scope), Option<String>>,
    clock: Clock,
}

impl Grants {
    pub fn new(http: Arc<dyn Http>, providers: Providers, clock: &Clock) -> Self {
        Self { tokens: JobTokens::new(http, clock), providers, ids: TtlCache::new(clock), clock: clock.clone() }
    }

    pub async fn grant(&self, pool: &Arc<RunnerPool>, pod: &RunnerPod, token: &str) -> Result<Granted<Grant>, Error> {
        let (Some(github), Some(scope), true) =
            (pool.pinned_github(), pool.spec.scope(), pool.spec.has_actions_cache())
        else {
            return Ok(Err("the pool no longer has spec.cache".into()));
        };
        if pod.report.ending.is_some() || pod.is_over {
            return Ok(Err("the pod's job is over".into()));
        }
        let run = pod.report.job.as_ref().and_then(|job| job.run.as_ref());
        let name = &run.ok_or_else(|| Error::not_ready("this replica has not heard of the pod's job yet"))?.repository;
        let Some(repository) = Scope::repository(name).filter(|it| scope.covers(it)) else {
            return Ok(Err(format!("the job's repository is outside {scope}")));
        };
        let claims = match self.tokens.verify(token, &github).await? {
            Ok(claims) => claims,
            Err(why) => return Ok(Err(why)),
        };
        // A token has only its repository's id, and every repository at GitHub can get a valid one.
        let look_up = async {
            let id = self.providers.admit(pool, Purpose::Cache)?.account.repository_id(&repository).await?;
            let id = id.map(|id| id.to_string());
            let keep_for = if id.as_ref() == Some(&claims.repository_id) { KEEP_ID_FOR } else { BETWEEN_LOOKUPS };
            Ok::<_, Error>((id, self.clock.now() + keep_for))
        };
        Ok(match self.ids.get_or_fetch(&(pool.id().into(), repository.clone()), look_up).await? {
            None => Err(format!(
                "the pool's credential cannot see {name}; give the App the repository permission Metadata (read) there, or the token the scope repo"
            )),
            Some(id) if id != claims.repository_id => Err(format!("the job's token is not for {name}")),
            Some(_) => Grant::for_job(&claims, &github, name, pool.key(), &pod.uid)
                .ok_or_else(|| "the scopes of the job's token cannot be read".into()),
        })
    }
}
