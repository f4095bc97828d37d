//! `testbed replay`: plays a workload against whatever serves a label, and measures it. It knows no operator.

mod disruptions;
mod figures;
mod floor;
mod meters;
mod workload;

use std::time::Duration;

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use self::{
    disruptions::{Begun, Disruptions},
    floor::Floor,
    meters::{Audit, Pods, Processes},
    workload::{Arrival, Workload},
};
pub use self::{
    figures::{Figures, Waits, percentile},
    meters::{all_processes, usage},
};
use crate::control::{AccountId, Census, Control, Job, Kind, Order, State, Status};

const PODS_AT_ONCE: usize = 16;
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

#[derive(clap::Parser)]
pub struct Replay {
    /// The labels that the jobs ask for
    #[arg(long, value_name = "A,B", value_delimiter = ',', required = true)]
    runs_on: Vec<String>,
    /// Where the runners' pods are
    #[arg(long, short)]
    namespace: String,
    /// Where the operator's own pods are
    #[arg(long, value_name = "NAMESPACE")]
    controller_namespace: String,
    /// Leave out the floor, which plays the workload again with a bare pod for each job. Only the real node has one
    #[arg(long)]
    no_floor: bool,
    /// Give the remaining jobs up once none has started or ended for this long
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = humantime::parse_duration)]
    patience: Duration,
    /// After the last job, go on counting idle pods for up to this long, until there are no more than at first
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = humantime::parse_duration)]
    scale_down: Duration,
    #[command(flatten)]
    workload: Workload,
    #[command(flatten)]
    disruptions: Disruptions,
}

impl Replay {
    pub async fn run(&self) -> anyhow::Result<Figures> {
        let (arrivals, github) = (self.workload.arrivals()?, Control::connect()?);
        let kind = github.kind().await?;
        ensure!(kind != Some(Kind::Github), "a replay needs the testbed's cluster; start it with `make up`");
        let client = crate::kubernetes().await?;
        for name in [&self.namespace, &self.controller_namespace] {
            let found = Api::<Namespace>::all(client.clone()).get_metadata_opt(name).await?;
            found.with_context(|| format!("there is no namespace {name}; see kubectl get namespaces"))?;
        }
        let mut figures = self.measure(&arrivals, &github, &client).await?;
        if !self.no_floor && kind == Some(Kind::Real) {
            eprintln!("playing the same jobs with bare pods");
            let (api, pods) = (Api::namespaced(client, &self.namespace), Mutex::default());
            let floor = Floor::prepare(api.clone(), arrivals.len(), &github).await?;
            let jobs = tokio::select! {
                jobs = self.play(&arrivals, &github, Some(&floor)) => jobs,
                () = Pods::follow(&pods, api) => Err(anyhow::anyhow!("the watch of pods has ended")),
            };
            floor.remove().await?;
            figures.floor = Some(Waits::of(&jobs?, &pods.lock().starts));
        }
        Ok(figures)
    }

    async fn measure(&self, arrivals: &[Arrival], github: &Control, client: &kube::Client) -> anyhow::Result<Figures> {
        let (runners, controllers, processes) = (Mutex::default(), Mutex::default(), Mutex::default());
        let follow = |pods, namespace| Pods::follow(pods, Api::namespaced(client.clone(), namespace));
        let meters = async {
            tokio::join!(
                follow(&runners, &self.namespace),
                follow(&controllers, &self.controller_namespace),
                Processes::follow(&processes, &controllers)
            )
        };
        let play = async {
            // The watches have their first lists by then.
            sleep(Duration::from_secs(1)).await;
            let (audit, before) = (Audit::from_now()?, github.order::<Census>(&Order::Census).await?);
            let pods_at_first = runners.lock().count();
            let time_at_first = runners.lock().time();
            eprintln!("playing {} jobs", arrivals.len());
            let begun = Begun::default();
            let jobs = tokio::select! {
                jobs = self.play(arrivals, github, None) => jobs?,
                Err(error) = self.disruptions.inflict(client, &self.namespace, &self.controller_namespace, &begun) => return Err(error),
            };
            let scaled_down = async {
                while runners.lock().count() > pods_at_first {
                    sleep(BETWEEN_LOOKS).await;
                }
            };
            let longest = humantime::format_duration(self.scale_down);
            eprintln!("waiting up to {longest} for the added pods to go, whose idle time counts too");
            let has_scaled_down = timeout(self.scale_down, scaled_down).await.is_ok();
            let calls = github.order::<Census>(&Order::Census).await?.operator_calls - before.operator_calls;
            let (used, runners) = (processes.lock(), runners.lock());
            Ok(Figures {
                waits: Waits::of(&jobs, &runners.starts),
                idle_pod_seconds: (runners.time() - time_at_first).as_secs_f64() - figures::busy_seconds(&jobs),
                has_scaled_down,
                rollouts: begun.rollouts.into_inner(),
                drains: begun.drains.into_inner(),
                writes_per_job: audit.writes([&self.namespace, &self.controller_namespace]) as f64 / jobs.len() as f64,
                github_calls_per_job: calls as f64 / jobs.len() as f64,
                controller_cpu_seconds: used.cpu().as_secs_f64(),
                controller_peak_mib: used.peak_rss_kib as f64 / 1024.0,
                floor: None,
            })
        };
        tokio::select! {
            figures = play => figures,
            _ = meters => anyhow::bail!("the watch of pods has ended"),
        }
    }

    /// Returns the jobs once all have ended, or been given up.
    async fn play(&self, arrivals: &[Arrival], github: &Control, floor: Option<&Floor>) -> anyhow::Result<Vec<Job>> {
        let (labels, began) = (floor.map_or(self.runs_on.clone(), |it| vec![it.runs_on.clone()]), Instant::now());
        let queue = async {
            let mut ids: Vec<u64> = Vec::new();
            for Arrival { at, length, dispatch_delay } in arrivals {
                sleep_until(began + *at).await;
                let script = format!("sleep {:.3}", length.as_secs_f64());
                ids.push(
                    github
                        .order(&Order::QueueWithDelay { labels: labels.clone(), script, delay: *dispatch_delay })
                        .await?,
                );
            }
            Ok(ids)
        };
        let create_pods =
            stream::iter(floor.iter().flat_map(|floor| arrivals.iter().enumerate().map(move |it| (floor, it))));
        let create_pods =
            create_pods.map(Ok).try_for_each_concurrent(PODS_AT_ONCE, async |(floor, (number, arrival))| {
                sleep_until(began + arrival.at).await;
                floor.create_pod(number).await
            });
        let (ids, ()) = tokio::try_join!(queue, create_pods)?;
        let (mut seen, mut moved_at) = (Vec::new(), Instant::now());
        loop {
            let State { mut jobs, .. } =
                github.order(&Order::State { label: labels.first().cloned(), account: Some(AccountId(0)) }).await?;
            jobs.retain(|job| ids.binary_search(&job.id).is_ok());
            let statuses: Vec<Status> = jobs.iter().map(|job| job.status).collect();
            let longest = arrivals.iter().map(|it| it.length).max().filter(|_| statuses.contains(&Status::InProgress));
            if statuses != seen {
                (seen, moved_at) = (statuses, Instant::now());
            }
            if seen.iter().all(|it| *it == Status::Completed)
                || moved_at.elapsed() > self.patience + longest.unwrap_or_default()
            {
                for job in jobs.iter().filter(|job| job.status != Status::Completed) {
                    eprintln!(
                        "job {} has not ended; check that something serves the labels {}",
                        job.id,
                        labels.join(",")
                    );
                    github.order::<()>(&Order::Cancel { job: job.id }).await?;
                }
                return Ok(jobs);
            }
            sleep(BETWEEN_LOOKS).await;
        }
    }
}
