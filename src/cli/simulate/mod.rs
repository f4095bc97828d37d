//! `paddock simulate`: what fixed counts and `autoWarm` would have made of a pool's jobs, or of a trace's.

mod chart;
mod trace;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use chrono::Utc;
use clap::{ArgGroup, value_parser};
use paddock_api::RunnerPool;
use paddock_core::{
    forecast::Goal,
    records::MOST_ARRIVALS,
    simulation::{DAY, Policy, Replay},
};
use serde::Serialize;
use serde_json::json;

use super::{
    cluster, documents,
    outcome::{Outcome, say},
    output::{Cell, Report, draw, rounded},
    records::{ask, since::Since},
    spreadsheet,
};

const PERCENTS: [u8; 5] = [50, 80, 90, 95, 99];
const FEWEST_DAYS: f64 = 3.0;
const MOST_PODS: u32 = 10_000;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("jobs").required(true))]
pub struct Flags {
    /// The pool whose jobs to take from the store
    #[arg(group = "jobs")]
    pool: Option<String>,
    /// A CSV file of arrival_unix_s,duration_s, or - for standard input. It needs no cluster
    #[arg(long, value_name = "FILE", group = "jobs")]
    trace: Option<PathBuf>,
    /// Take the pool's jobs from then on, such as 14d or 2026-01-01
    #[arg(long, default_value = "30d", conflicts_with = "trace")]
    since: Since,
    /// How long a pod takes until its runner is ready [default: as measured for the pool, or 30]
    #[arg(long, value_name = "SECONDS", value_parser = |text: &str| within(text, 1.0, 1800.0))]
    start_seconds: Option<f64>,
    /// Learn from the first days, and do not score them
    #[arg(long, value_name = "DAYS", default_value = "0", value_parser = |text: &str| within(text, 0.0, 800.0))]
    skip_days: f64,
    /// Make one run, with this fixed number of idle runners
    #[arg(long, conflicts_with = "instant_start_percent", value_parser = value_parser!(u32).range(..=i64::from(MOST_PODS)))]
    replicas: Option<u32>,
    /// Make one run, with autoWarm and this goal
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    instant_start_percent: Option<u8>,
    #[arg(short, long, value_enum, default_value = "table")]
    output: Report,
}

fn percent(text: &str) -> Result<u8, &'static str> {
    let percent = text.trim().trim_end_matches('%').parse().ok().filter(|it| (1..=99).contains(it));
    percent.ok_or("write a whole number from 1 to 99, such as 90")
}

fn within(text: &str, least: f64, most: f64) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| format!("write a number from {least} to {most}"))
}

/// Scripts read these fields, so they may be added to but never renamed or removed.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    replicas: Option<u32>,
    instant_start_percent: Option<u8>,
    jobs: usize,
    instant_share: f64,
    idle_hours_per_day: f64,
    mean_wait_seconds: f64,
    /// Whether the share is within a point of the goal, or above it.
    goal_met: Option<bool>,
}

impl Row {
    fn of(policy: &Policy, replay: &Replay) -> Self {
        let score = replay.score(policy);
        let (replicas, percent) = match policy {
            Policy::Fixed(count) => (Some(*count), None),
            Policy::AutoWarm(goal) => (None, Some(goal.percent)),
        };
        Self {
            replicas,
            instant_start_percent: percent,
            jobs: score.jobs,
            instant_share: rounded(score.instant_share),
            idle_hours_per_day: rounded(score.idle_hours_per_day),
            mean_wait_seconds: rounded(score.mean_wait),
            goal_met: percent.map(|percent| 100.0 * score.instant_share >= f64::from(percent) - 1.0),
        }
    }

    fn cells(&self) -> Vec<Cell> {
        let name = match self.instant_start_percent {
            Some(percent) => format!("* autoWarm {percent}%"),
            None => format!("o replicas {}", self.replicas.unwrap_or_default()),
        };
        let missed = if self.goal_met == Some(false) { ", below the goal" } else { "" };
        let (share, hours, wait) = (100.0 * self.instant_share, self.idle_hours_per_day, self.mean_wait_seconds);
        [name, format!("{share:.1}%{missed}"), format!("{hours:.1}"), format!("{wait:.1}s")].map(Cell::from).into()
    }
}

pub async fn run(flags: Flags, cluster: &cluster::Flags) -> anyhow::Result<Outcome> {
    let (jobs, pool) = match (&flags.trace, &flags.pool) {
        (Some(file), _) => {
            let jobs = trace::parse(&documents::text(file)?).with_context(|| documents::name_of(file))?;
            (jobs, None)
        }
        (None, name) => {
            let cluster = cluster.connect().await?;
            let (pool, since) =
                (cluster.pool(name.as_deref().unwrap_or_default()).await?, flags.since.time(Utc::now()));
            let jobs = ask::arrivals(&pool, since, &cluster).await?;
            ensure!(jobs.len() > 1, "pool {} has too few finished jobs; let it run, or pass --trace", pool.key());
            if jobs.len() == MOST_ARRIVALS {
                anstream::eprintln!("Only the pool's newest {MOST_ARRIVALS} jobs are replayed.");
            }
            (jobs, Some(pool))
        }
    };
    let of_pool = Replay::of(&jobs, pool.as_ref().unwrap_or(&RunnerPool::example("example")));
    let replay = Replay {
        start_up: flags.start_seconds.unwrap_or(of_pool.start_up),
        skipped: flags.skip_days * DAY,
        cap: if pool.is_some() { of_pool.cap } else { MOST_PODS },
        ..of_pool
    };
    let (from, until) = replay.period();
    let days = (until - from) / DAY;
    ensure!(
        days > 0.0,
        "the jobs span {:.2} days, so none would be scored; give jobs from more time than --skip-days",
        days + flags.skip_days
    );

    if days + flags.skip_days < FEWEST_DAYS {
        let hours = 24.0 * (days + flags.skip_days);
        anstream::eprintln!(
            "The jobs span only {hours:.1} hours, so autoWarm is still learning, and hours a day are a rough guess."
        );
    }
    if pool.as_ref().is_some_and(|pool| !pool.spec.capabilities().assigns_jobs) {
        anstream::eprintln!(
            "Unless the pool has a webhook, a job counts as queued when it started, which hides its bursts."
        );
    }

    // A pool that has autoWarm keeps its floor and its limit, and one that has none would start from zero.
    let own = pool.as_ref().and_then(|pool| Some((pool.spec.replicas, pool.spec.auto_warm?.max)));
    let (floor, most) = own.map_or((0, replay.cap), |(floor, max)| (floor, max.unwrap_or(replay.cap)));
    let learning = |percent| Policy::AutoWarm(Goal::new(percent, floor, most));
    let single = flags.replicas.map(Policy::Fixed).or(flags.instant_start_percent.map(learning));
    let policies = single.clone().map_or_else(
        || {
            let enough = PERCENTS.into_iter().filter_map(|percent| replay.best_fixed(f64::from(percent) / 100.0));
            let counts = enough.chain([0]).chain(pool.as_ref().map(|pool| pool.spec.replicas));
            std::collections::BTreeSet::from_iter(counts)
                .into_iter()
                .map(Policy::Fixed)
                .chain(PERCENTS.map(learning))
                .collect()
        },
        |policy| vec![policy],
    );
    let rows: Vec<_> = policies.iter().map(|policy| Row::of(policy, &replay)).collect();
    match flags.output {
        Report::Json if single.is_some() => say!("{:#}", json!(rows[0])),
        Report::Json => say!("{:#}", json!({"items": rows})),
        Report::Csv => spreadsheet::print(&rows)?,
        Report::Table => {
            say!("{} jobs in {days:.1} days, with a start-up of {}s.\n", rows[0].jobs, replay.start_up);
            let heading = ["POLICY", "STARTED AT ONCE", "IDLE HOURS A DAY", "MEAN WAIT"].map(Cell::from).into();
            draw(&Vec::from_iter([heading].into_iter().chain(rows.iter().map(Row::cells))), 0, &mut Vec::new());
            if single.is_none() {
                let mark = |row: &Row| if row.replicas.is_some() { 'o' } else { '*' };
                let points = rows.iter().map(|row| (mark(row), row.instant_share, row.idle_hours_per_day));
                say!("\n{}", chart::lines(&Vec::from_iter(points)).join("\n"));
            }
        }
    }
    Ok(Outcome::Good)
}
