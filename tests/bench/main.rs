//! The benchmarks. `make bench` gives each part a new cluster, and `docs/performance.md` has the method.

#![allow(clippy::unwrap_used)]

mod cache;
mod chart;
mod endurance;
mod fleet;
mod growth;
mod idle;
mod meters;
mod neighbours;
mod pods;
mod replay;
mod report;
mod store;
#[allow(dead_code, unused_imports, reason = "the scenarios use the rest")]
#[path = "../cluster/support/mod.rs"]
mod support;
mod tenfold;
mod warm;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use serde::{Serialize, de::DeserializeOwned};

use self::support::{checkout, scenario};

#[derive(Parser)]
struct Flags {
    /// With none, what the parts have found is reported
    part: Option<Part>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// On the real node: turnaround, a burst, and the agent
    Pods,
    /// On the real node: queue-to-start from zero, in a burst and on warm pods, beside bare pods
    Replay,
    /// From 500 pods to 5,000, in ever more pools
    Fleet,
    /// The same in one pool
    Pool,
    /// 1,000 pools, 10,000 pods and 20 jobs a second
    Tenfold,
    /// 10,000 jobs
    Endurance,
    /// Other teams beside a tenant that does harm
    Neighbours,
    /// Five million records of jobs
    Store,
    /// On the real node: the cache beside nginx, under load, and with a million entries
    Cache,
    /// On the real node: autoWarm beside its simulation, and placeholders
    Warm,
    /// Half an hour with no job
    Idle,
}

impl Part {
    fn file(self) -> PathBuf {
        checkout().join(format!("target/bench/{}.json", self.to_possible_value().unwrap().get_name()))
    }

    fn save(self, findings: &impl Serialize) {
        std::fs::create_dir_all(self.file().parent().unwrap()).unwrap();
        std::fs::write(self.file(), serde_json::to_vec_pretty(findings).unwrap()).unwrap();
    }

    /// `None` if it has not been run, or only by a version of the benchmark that found other things.
    fn findings<T: DeserializeOwned>(self) -> Option<T> {
        let findings = serde_json::from_slice(&std::fs::read(self.file()).ok()?);
        findings
            .inspect_err(|error| eprintln!("{} is out of date; run that part again: {error}", self.file().display()))
            .ok()
    }
}

fn main() {
    let Some(part) = Flags::parse().part else { return report::publish() };
    scenario("bench", async |s| match part {
        Part::Pods => part.save(&pods::measure(s).await),
        Part::Replay => part.save(&replay::measure(s).await),
        Part::Fleet => part.save(&growth::in_many_pools(s).await),
        Part::Pool => part.save(&growth::in_one_pool(s).await),
        Part::Tenfold => part.save(&tenfold::measure(s).await),
        Part::Endurance => part.save(&endurance::measure(s).await),
        Part::Neighbours => part.save(&neighbours::measure(s).await),
        Part::Store => part.save(&store::measure(s).await),
        Part::Cache => part.save(&cache::measure(s).await),
        Part::Warm => part.save(&warm::measure(s).await),
        Part::Idle => part.save(&idle::measure(s).await),
    });
}
