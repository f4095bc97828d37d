//! On the real node: how long jobs wait, from zero and on warm pods, as `testbed replay` measures it for any operator.

use clap::Parser;
use serde::{Deserialize, Serialize};
use testbed::replay::{Figures, Replay};

use crate::support::{Scenario, View, report, words};

#[derive(Serialize, Deserialize)]
pub struct Findings {
    pub cold: Figures,
    pub burst: Figures,
    pub warm: Figures,
}

pub async fn measure(s: &Scenario) -> Findings {
    Findings {
        // The kubelet looks at its containers once a second, so a whole number of seconds would meet it at one phase.
        cold: replay(s, "cold", 0, "--jobs 21 --rate 0.35 --job-seconds 1").await,
        burst: replay(s, "burst", 0, "--jobs 300 --workload burst").await,
        warm: replay(s, "warm", 10, "--jobs 100 --rate 1 --job-seconds 1 --no-floor --scale-down 30s").await,
    }
}

async fn replay(s: &Scenario, name: &str, replicas: usize, workload: &str) -> Figures {
    let spec = format!("{{registration: ScaleSet, replicas: {replicas}, maxRunnerPods: 300, scaleDownDelay: 0s}}");
    let pool = s.pool(name, &spec).await;
    let is_at_rest = |view: &View| view.is_ready() && [view.pods.len(), view.names("idle").len()] == [replicas; 2];
    pool.until("its template has worked", is_at_rest).await;
    let flags = format!("replay -n {} --controller-namespace paddock-system --runs-on {}", s.namespace, pool.label());
    let figures = Replay::parse_from(words(&format!("{flags} {workload}"))).run().await.unwrap();
    report(name, &serde_json::to_string(&figures).unwrap());
    assert_eq!(figures.waits.jobs_lost + figures.floor.as_ref().map_or(0, |floor| floor.jobs_lost), 0);
    s.kubectl("delete runnerpools --all").await;
    figures
}
