//! Finds a job's pod by its name or by the address of its run.

use std::{fmt, str::FromStr};

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use paddock_api::{PoolKey, names::label, review::is_dns_label};
use paddock_core::{
    pod::{RunnerPod, Stage},
    records::JobFilter,
};
use paddock_protocol::Job;
use url::Url;

use super::cluster::Cluster;

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Pod { namespace: Option<String>, name: String },
    Run(RunUrl),
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunUrl {
    pub repository: String,
    pub id: u64,
    pub attempt: Option<u32>,
    /// It is a pipeline's build, whose jobs go to queues, and not a workflow's run.
    pub is_build: bool,
}

impl FromStr for RunUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let url = Url::parse(text.trim()).ok()?;
            let segments: Vec<&str> = url.path_segments()?.collect();
            let ([owner, name, "actions", "runs", id, ref rest @ ..] | [owner, name, "builds", id, ref rest @ ..]) =
                segments[..]
            else {
                return None;
            };
            let attempt = if let ["attempts", number, ..] = rest { number.parse().ok() } else { None };
            Some(Self {
                repository: format!("{owner}/{name}"),
                id: id.parse().ok()?,
                attempt,
                is_build: segments[2] == "builds",
            })
        };
        read().ok_or("a run's address looks like https://github.com/OWNER/NAME/actions/runs/ID, and a build's ends in /ORGANIZATION/PIPELINE/builds/NUMBER")
    }
}

impl fmt::Display for RunUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} of {}", if self.is_build { "build" } else { "run" }, self.id, self.repository)
    }
}

impl RunUrl {
    pub fn filter(&self) -> JobFilter {
        JobFilter { run: Some(self.id), repository: Some(self.repository.clone()), ..JobFilter::default() }
    }

    pub fn includes(&self, job: Option<&Job>) -> bool {
        job.and_then(|job| job.run.as_ref()).is_some_and(|run| {
            run.id == self.id
                && run.repository.eq_ignore_ascii_case(&self.repository)
                && self.attempt.is_none_or(|attempt| attempt == run.attempt)
        })
    }
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains("://") {
            return text.parse().map(Self::Run);
        }
        let (namespace, name) = match text.trim().split_once('/') {
            Some(("pod" | "pods", name)) => (None, name),
            Some((namespace, name)) => (Some(namespace), name),
            None => (None, text.trim()),
        };
        let valid = namespace.into_iter().chain(name.split('.')).all(is_dns_label);
        let pod = Self::Pod { namespace: namespace.map(Into::into), name: name.into() };
        valid.then_some(pod).ok_or("give a pod's name, or the address of a run")
    }
}

/// Returns the pod's summary, with the pool that its label names.
pub fn member(pod: &Pod) -> Option<(PoolKey, RunnerPod)> {
    Some((PoolKey::labelled_on(&pod.metadata)?, RunnerPod::of(pod)))
}

impl Target {
    pub async fn find(&self, cluster: &Cluster) -> anyhow::Result<(PoolKey, RunnerPod)> {
        let run = match self {
            Self::Run(run) => run,
            Self::Pod { namespace, name } => {
                let namespace = namespace.as_ref().unwrap_or(&cluster.namespace);
                let pod = cluster.api::<Pod>(namespace).get_opt(name).await?;
                let pod = pod.with_context(|| {
                    format!("namespace {namespace} has no pod {name}; its hold may have ended, or it needs -n")
                })?;
                return member(&pod).with_context(|| format!("pod {name} is not a runner's; see paddock runners"));
            }
        };
        let pods = cluster.search::<Pod>(&ListParams::default().labels(label::POOL)).await?;
        let mut found: Vec<_> =
            pods.iter().filter_map(member).filter(|(_, pod)| run.includes(pod.report.job.as_ref())).collect();
        found.retain(|(_, pod)| pod.stage() == Stage::Busy || !pod.is_terminating());
        if found.iter().any(|(_, pod)| pod.is_held()) {
            found.retain(|(_, pod)| pod.is_held());
        }
        let describe = |(pool, pod): &(PoolKey, RunnerPod)| {
            format!("\n  {}/{}  job {}", pool.namespace, pod.name, pod.report.job.clone().unwrap_or_default())
        };
        match found.len() {
            0 => bail!(
                "no pod that you can see is running {run}, or is held after it; a pool keeps failed jobs' pods only with spec.hold"
            ),
            1 => Ok(found.remove(0)),
            _ => bail!("{run} has several pods; name one of them:{}", found.iter().map(describe).collect::<String>()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_people_paste() {
        let run =
            |attempt| Some(Target::Run(RunUrl { repository: "acme/app".into(), id: 7, attempt, is_build: false }));
        let build = RunUrl { repository: "acme/app".into(), id: 7, attempt: None, is_build: true };
        let pod = |namespace: Option<&str>| {
            Some(Target::Pod { namespace: namespace.map(Into::into), name: "build-1".into() })
        };
        for (text, expected) in [
            ("https://github.com/acme/app/actions/runs/7", run(None)),
            ("https://git.example/acme/app/actions/runs/7/job/9?pr=3#step:2:1\r", run(None)),
            ("https://github.com/acme/app/actions/runs/7/attempts/2", run(Some(2))),
            ("https://ci.example/acme/app/builds/7/steps/canvas?jid=1#0190", Some(Target::Run(build))),
            ("https://github.com/acme/app/pull/7", None),
            ("build-1", pod(None)),
            ("pod/build-1", pod(None)),
            ("ci/build-1", pod(Some("ci"))),
            ("../secrets", None),
        ] {
            assert_eq!(text.parse().ok(), expected, "{text}");
        }
    }
}
