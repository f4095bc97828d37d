//! Puts questions to the store, through the API server and with the user's own rights.

use std::time::Duration;

use http::{Request, header::CONTENT_TYPE};
use paddock_api::{PoolKey, RunnerPool, Time};
use paddock_core::{
    job::FinishedJob,
    records::{API_GROUP, API_VERSION, Answer, Cursor, JobFilter, LONGEST_PAGE, Query, Question},
    simulation::Arrival,
};

use crate::cli::cluster::Cluster;

/// The store bounds its own time, and then the controller says why it has failed.
const TIMEOUT: Duration = Duration::from_secs(40);

#[derive(Clone, Copy)]
pub enum Reach {
    Namespace,
    All,
    /// Every namespace, or only the current one if `-n` was given or the wider question is forbidden.
    Search,
}

#[derive(clap::Args)]
pub struct Selection {
    /// In every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only this pool
    #[arg(long, value_name = "NAME")]
    pub pool: Option<String>,
}

impl Selection {
    pub fn reach(&self) -> Reach {
        if self.all_namespaces { Reach::All } else { Reach::Namespace }
    }

    /// The pool's name, without the namespace that [`Cluster::at`] takes.
    pub fn pool_name(&self) -> Option<String> {
        self.pool.as_ref().and_then(|pool| pool.trim().rsplit('/').next()).map(Into::into)
    }

    pub fn say_nothing_found(&self, what: &str, cluster: &Cluster) {
        let pool = self.pool_name().map(|name| format!(" of a pool named {name:?}")).unwrap_or_default();
        let place =
            if self.all_namespaces { "any namespace".into() } else { format!("namespace {}", cluster.namespace) };
        anstream::eprintln!("No {what}{pool} found in {place}.");
    }
}

pub async fn one(question: Question, reach: Reach, cluster: &Cluster) -> anyhow::Result<Answer> {
    let (namespace, is_optional) = match reach {
        Reach::All => (None, false),
        Reach::Search if !cluster.namespace_was_given => (None, true),
        Reach::Namespace | Reach::Search => (Some(cluster.namespace.clone()), false),
    };
    let mut query = Query { namespace, question };
    match post(&query, cluster).await {
        Err(error) if is_optional && is_forbidden(&error) => query.namespace = Some(cluster.namespace.clone()),
        outcome => return outcome,
    }
    post(&query, cluster).await
}

fn is_forbidden(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.is_forbidden())
}

pub async fn post(query: &Query, cluster: &Cluster) -> anyhow::Result<Answer> {
    let request = Request::post(format!("/apis/{API_GROUP}/{API_VERSION}/jobqueries"));
    let request = request.header(CONTENT_TYPE, "application/json").body(serde_json::to_vec(query)?)?;
    let outcome = tokio::time::timeout(TIMEOUT, cluster.streams.request(request)).await;
    match outcome.map_err(|_| anyhow::anyhow!("the store of job records does not answer; see paddock doctor"))? {
        // These two come from the API server itself, which has not reached the controller.
        Err(kube::Error::Api(status)) if status.code == 404 && !status.message.contains("store") => anyhow::bail!(
            "this cluster keeps no job records; check --context, or have an administrator turn on Paddock's store"
        ),
        Err(kube::Error::Api(status)) if status.code == 503 && !status.message.contains("store") => {
            anyhow::bail!("the controller does not answer ({}); see paddock doctor", status.message.trim())
        }
        outcome => Ok(outcome?),
    }
}

/// Returns the newest `most` jobs that pass the filter.
pub async fn jobs(
    mut filter: JobFilter,
    most: usize,
    reach: Reach,
    cluster: &Cluster,
) -> anyhow::Result<Vec<FinishedJob>> {
    let mut all: Vec<FinishedJob> = Vec::new();
    loop {
        let limit = (most - all.len()).min(LONGEST_PAGE as usize);
        filter.limit = Some(limit as u32);
        filter.before = all.last().map(|job| Cursor { finished_at: job.finished_at, id: job.id.clone() });
        let page = one(Question::Jobs(filter.clone()), reach, cluster).await?.jobs;
        let is_last = page.len() < limit;
        all.extend(page);
        if is_last || all.len() >= most {
            return Ok(all);
        }
    }
}

pub async fn arrivals(pool: &RunnerPool, since: Time, cluster: &Cluster) -> anyhow::Result<Vec<Arrival>> {
    let PoolKey { namespace, name } = pool.key();
    let query = Query { namespace: Some(namespace), question: Question::Arrivals { pool: name, since } };
    Ok(post(&query, cluster).await?.arrivals)
}
