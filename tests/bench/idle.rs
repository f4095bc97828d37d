//! What a fleet with no job costs in an hour.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Part,
    fleet::Fleet,
    meters::{Controllers, Tail, Writes, tally},
    support::Scenario,
};

const POOLS: usize = 60;
/// A token lasts an hour, and is renewed at about half of that.
const MOST_REFRESHES: usize = 3 * POOLS;
/// The default `recreateDeadline` replaces each of 500 idle pods after 22.8 hours on average.
const REPLACED_AN_HOUR: usize = 22;

#[derive(Serialize, Deserialize)]
pub struct Hour {
    pub writes: Writes,
    pub github_calls: BTreeMap<String, usize>,
    pub cpu_s: f64,
}

impl Hour {
    /// A refresh writes the token's Secret, and its expiry into the pool's status.
    pub fn writes_beside_refreshes(&self) -> usize {
        let count = |kind| self.writes.0.get(kind).copied().unwrap_or_default();
        let refreshes = count("patch secrets").min(MOST_REFRESHES);
        self.writes.0.values().sum::<usize>() - refreshes - count("patch runnerpools/status").min(refreshes)
    }
}

pub async fn measure(s: &Scenario) -> Hour {
    let mut fleet = Fleet::new(s);
    fleet.grow(POOLS, 500).await;
    let (controllers, audit, since) = (Controllers::find(s).await, Tail::of("audit"), chrono::Utc::now());
    let cpu_before = controllers.cpu();
    std::fs::write(Part::Idle.file().with_extension("begun"), "").unwrap();
    tokio::time::sleep(Duration::from_hours(1)).await;
    let (writes, cpu_s) = (Writes::in_audit_log(&audit), (controllers.cpu() - cpu_before).as_secs_f64());

    // A fleet's first hour has none of these, and every later one does.
    fleet.replace_pods(REPLACED_AN_HOUR).await;
    let calls = s.requests().await.into_iter().filter(|call| call.at >= since);
    let kinds =
        calls.map(|call| format!("{} {} {}", call.method, call.path.replace(char::is_numeric, ""), call.status));
    Hour { writes, github_calls: tally(kinds), cpu_s }
}
