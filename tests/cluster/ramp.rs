//! The ramp with the controller's default window, and with GitHub's delay in handing out a job.

use std::{collections::BTreeSet, time::Instant};

use kube::ResourceExt;

use crate::support::*;

/// The backlog is twice `RAMP_CAP`.
#[test]
fn a_backlog_reaches_the_cap_and_a_few_jobs_start_few_pods() {
    scenario_alone("slow-ramp", async |s| {
        controllers::kubectl("set env deployment/paddock PADDOCK_RAMP_WINDOW-").await;
        controllers::steady().await;
        s.dispatch_at_once(false).await;
        // The scenarios' own default for the delay is zero.
        let cap = setting("RAMP_CAP", 12) as usize;
        let pool = s.warm_pool(&format!("{{replicas: 2, maxRunnerPods: {cap}, scaleDownDelay: 2m}}")).await;

        let mut seen = BTreeSet::new();
        pool.queue("sleep 20", 4).await;
        eventually("four jobs have passed", async || {
            let view = pool.view().await;
            seen.extend(view.pods.iter().map(ResourceExt::name_any));
            if view.all_jobs_passed() { Ok(()) } else { Err(view.to_string()) }
        })
        .await;
        // The pool keeps two warm pods whatever happens.
        let unused = seen.len() - 4 - 2;
        report("pods that 4 jobs left unused, above the floor", &unused.to_string());
        assert!(unused <= 2, "{seen:?}");

        pool.edit("scaleDownDelay: 0s").await;
        pool.settled().await;
        pool.edit("scaleDownDelay: 2m").await;
        let queued = Instant::now();
        let jobs = pool.queue("sleep 20", 2 * cap as u32).await;
        let at_the_cap = |view: &View| view.pods.iter().filter(|pod| !pod.is_terminating()).count() >= cap;
        pool.until("the pool is at its cap", at_the_cap).await;
        measured(&format!("from {} queued jobs to the cap of {cap}", jobs.len()), queued);
        for job in jobs {
            s.order::<()>(Order::Cancel { job }).await;
        }
    });
}
