//! What a fleet with no job costs in an hour.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Part,
    fleet::Fleet,
    meters::{Controllers, Tail, Writes, tally},
    support::Scenario,
};

#[derive(Serialize, Deserialize)]
pub struct Hour {
    pub writes: Writes,
    pub github_calls: BTreeMap<String, usize>,
    pub cpu_s: f64,
}

pub async fn measure(s: &Scenario) -> Hour {
    let mut fleet = Fleet::new(s);
    fleet.grow(60, 500).await;
    let (controllers, audit, since) = (Controllers::find(s).await, Tail::of("audit"), chrono::Utc::now());
    let cpu_before = controllers.cpu();
    std::fs::write(Part::Idle.file().with_extension("begun"), "").unwrap();
    tokio::time::sleep(Duration::from_hours(1)).await;

    let calls = s.requests().await.into_iter().filter(|call| call.at >= since);
    let kinds =
        calls.map(|call| format!("{} {} {}", call.method, call.path.replace(char::is_numeric, ""), call.status));
    let cpu_s = (controllers.cpu() - cpu_before).as_secs_f64();
    let hour = Hour { writes: Writes::in_audit_log(&audit), github_calls: tally(kinds), cpu_s };
    fleet.rested().await;
    hour
}
