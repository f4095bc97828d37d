//! `paddock migrate`, against a stand-in for ARC whose listener is GitHub's own.

use std::{cell::Cell, collections::BTreeSet, time::Duration};

use chrono::{DateTime, Utc};
use testbed::control::{Job, State};

use crate::support::*;

const BETWEEN_JOBS: Duration = Duration::from_secs(4);

async fn github(s: &Scenario) -> State {
    s.order(Order::State { label: Some(s.namespace.clone()), account: Some(s.account()) }).await
}

async fn queue(s: &Scenario, script: &str) -> u64 {
    let labels = vec![s.namespace.clone(), format!("{}-extra", s.namespace)];
    s.order::<Vec<u64>>(Order::Queue { repository: "acme/app".into(), labels, script: script.into(), count: 1 }).await
        [0]
}

fn ran_under_arc(job: &Job) -> bool {
    job.runner.as_ref().is_some_and(|runner| runner.contains("-runner-"))
}

async fn job_where(s: &Scenario, what: &str, test: impl Fn(&Job) -> bool) -> Job {
    let look = async || {
        let jobs = github(s).await.jobs;
        let logs = async || s.try_kubectl(&words("logs arc --tail=20"), "").await.unwrap_or_default();
        match jobs.iter().find(|job| test(job)) {
            Some(job) => Ok(job.clone()),
            None => Err(format!("{:?}\n{}", jobs.last(), logs().await)),
        }
    };
    eventually(what, look).await
}

/// Waits until a job that is queued from now on has run under ARC, or under Paddock.
async fn is_served(s: &Scenario, by_arc: bool) -> DateTime<Utc> {
    let since = Utc::now();
    let test = |job: &Job| job.created_at > since && job.status == Status::Completed && ran_under_arc(job) == by_arc;
    job_where(s, &format!("a job has run, under ARC: {by_arc}"), test).await;
    Utc::now()
}

async fn scale_sets(s: &Scenario) -> Vec<ScaleSet> {
    let all = s.order::<State>(Order::State { label: None, account: Some(s.account()) }).await.scale_sets;
    all.into_iter().filter(|set| set.name.starts_with(&s.namespace)).collect()
}

#[test]
fn a_scale_set_moves_from_arc_back_and_again_while_every_job_runs_once() {
    scenario("migrate", async |s| {
        let name = &s.namespace;
        s.kubectl("delete secret github-credentials").await;
        s.dispatch_at_once(false).await;
        arc::install(s).await;
        let long = queue(s, GATED).await;
        let long =
            job_where(s, "ARC runs the long job", |job| job.id == long && job.status == Status::InProgress).await;
        let [original] = &scale_sets(s).await[..] else { panic!("ARC has not one set") };
        let spec = async || s.kubectl(&format!("get autoscalingrunnerset {name} -o jsonpath={{.spec}}")).await;
        let (spec_before, is_over) = (spec().await, Cell::new(false));

        let feed = async {
            while !is_over.get() {
                queue(s, "sleep 1").await;
                tokio::time::sleep(BETWEEN_JOBS).await;
            }
        };
        let migrate = async {
            is_served(s, true).await;
            let began = is_served(s, true).await;
            let plan = s.paddock("migrate --dry-run").await.into_result().unwrap();
            assert!(
                plan.contains("existingScaleSet: Join") && s.kubectl("get runnerpools -o name").await.is_empty(),
                "{plan}"
            );

            // With no time to wait, each run stops at its first wait, as an interrupted one would.
            let interrupted = Cell::new(0);
            let once_more = async || {
                let ran = s.paddock(&format!("migrate {name} --timeout 0s")).await;
                interrupted.set(interrupted.get() + ran.code);
                ran.into_result()
            };
            eventually("the migration is complete", once_more).await;
            assert!(interrupted.get() >= 2);
            is_served(s, false).await;
            let _ = s.try_kubectl(&["exec", long.runner.as_ref().unwrap(), "--", "touch", "/tmp/go"], "").await;

            let said = s.paddock("migrate --undo").await.into_result().unwrap();
            assert_eq!(spec().await, spec_before, "{said}");
            let [back] = &scale_sets(s).await[..] else { panic!("the spare set remains: {said}") };
            assert_eq!((back.id, &back.labels), (original.id, &original.labels));
            s.kubectl("delete runnerpools --all").await;
            is_served(s, true).await;

            let said = s.paddock("migrate").await.into_result().unwrap();
            assert!(said.contains(&format!("helm uninstall -n {name} {name}")), "{said}");
            s.kubectl(&format!("delete autoscalingrunnerset/{name} secret/{name}-gha-rs-github-secret")).await;
            is_served(s, false).await;
            is_over.set(true);
            began
        };
        let ((), began) = tokio::join!(feed, migrate);

        let all_have_ended = async || {
            let jobs = github(s).await.jobs;
            let left = jobs.iter().find(|job| job.status != Status::Completed);
            left.map_or(Ok(jobs.clone()), |job| Err(format!("{job:?}")))
        };
        let jobs = eventually("every job has ended", all_have_ended).await;
        assert!(jobs.iter().all(|job| job.conclusion == Some(Conclusion::Success)), "{jobs:#?}");
        assert_eq!(jobs.iter().map(|job| &job.runner).collect::<BTreeSet<_>>().len(), jobs.len());
        assert_eq!(scale_sets(s).await.iter().map(|set| set.id).collect::<Vec<_>>(), [original.id]);
        let longest_wait = |during: bool| {
            let chosen = jobs.iter().filter(|job| job.id != long.id && (job.created_at > began) == during);
            chosen.map(|job| (job.started_at.unwrap() - job.created_at).as_seconds_f32()).fold(0.0, f32::max)
        };
        let figure =
            format!("{:.1} s of {} jobs, and {:.1} s before", longest_wait(true), jobs.len(), longest_wait(false));
        report("the longest wait through two migrations and an undo", &figure);
    });
}
