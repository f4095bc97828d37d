//! What a fleet with no job costs in half an hour.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Part,
    fleet::Fleet,
    meters::{Controllers, Tail, Writes, tally},
    support::Scenario,
};

const POOLS: usize = 60;
/// A token is renewed 27 to 33 minutes after it was issued. The half hour begins this late, so that it has each renewal.
const DELAY: Duration = Duration::from_mins(4);
const MOST_REFRESHES: usize = POOLS;
/// The default `recreateDeadline` replaces each of 500 idle pods after 22.8 hours on average.
const REPLACED: usize = 11;

#[derive(Serialize, Deserialize)]
pub struct HalfHour {
    pub writes: Writes,
    pub github_calls: BTreeMap<String, usize>,
    pub cpu_s: f64,
}

impl HalfHour {
    /// A refresh writes the token's Secret, and its expiry into the pool's status.
    pub fn writes_beside_refreshes(&self) -> usize {
        let count = |kind| self.writes.0.get(kind).copied().unwrap_or_default();
        let refreshes = count("patch secrets").min(MOST_REFRESHES);
        self.writes.0.values().sum::<usize>() - refreshes - count("patch runnerpools/status").min(refreshes)
    }
}

pub async fn measure(s: &Scenario) -> HalfHour {
    let mut fleet = Fleet::new(s);
    fleet.grow(POOLS, 500).await;
    std::fs::write(Part::Idle.file().with_extension("begun"), "").unwrap();
    tokio::time::sleep(DELAY).await;
    let (controllers, audit, since) = (Controllers::find(s).await, Tail::of("audit"), chrono::Utc::now());
    let cpu_before = controllers.cpu();
    tokio::time::sleep(Duration::from_mins(30)).await;
    let (writes, cpu_s) = (Writes::in_audit_log(&audit), (controllers.cpu() - cpu_before).as_secs_f64());

    // A fleet's first day has none of these, and every later one does.
    fleet.replace_pods(REPLACED).await;
    let calls = s.requests().await.into_iter().filter(|call| call.at >= since);
    let kinds =
        calls.map(|call| format!("{} {} {}", call.method, call.path.replace(char::is_numeric, ""), call.status));
    HalfHour { writes, github_calls: tally(kinds), cpu_s }
}
