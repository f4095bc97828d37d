//! `paddock logs`: prints the end of the logs of the pods whose jobs have failed.

use anyhow::ensure;
use paddock_core::records::{JobFilter, Query, Question};
use serde::Serialize;
use serde_json::json;

use super::ask::{self, Reach};
use crate::cli::{
    cluster::Cluster,
    outcome::{Outcome, say},
    output::Report,
    spreadsheet,
    target::Target,
};

/// A matrix has up to 256 jobs, and a run can have several of them and several attempts.
pub const MOST_OF_A_RUN: usize = 5000;

#[derive(Default, Serialize)]
struct Row<'a> {
    namespace: &'a str,
    pod: &'a str,
    job: &'a str,
    attempt: Option<u32>,
    result: &'static str,
    log: String,
}

pub async fn run(target: &Target, output: Report, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let filter = match target {
        Target::Run(run) => run.filter(),
        Target::Pod { name, .. } if let Ok(run) = name.parse() => JobFilter { run: Some(run), ..JobFilter::default() },
        Target::Pod { name, .. } => JobFilter { pod: Some(name.clone()), ..JobFilter::default() },
    };
    let mut jobs = ask::jobs(filter, MOST_OF_A_RUN, Reach::Search, cluster).await?;
    jobs.retain(|job| match target {
        Target::Run(run) => run.includes(Some(&job.job)),
        Target::Pod { namespace, .. } => namespace.as_ref().is_none_or(|it| *it == job.namespace),
    });
    ensure!(
        !jobs.is_empty(),
        "no finished job that you can see has that run or pod; paddock jobs lists them, and kubectl logs shows a running one"
    );
    let mut rows = Vec::new();
    for job in jobs.iter().rev().filter(|job| job.has_failed()) {
        let query = Query { namespace: Some(job.namespace.clone()), question: Question::Log(job.id.clone()) };
        let Some(log) = ask::post(&query, cluster).await?.log else {
            let why = "its pod or its node was gone, or the log has expired; paddock why has the cause";
            anstream::eprintln!("Job {} {}, and has no log: {why}.", job.job, job.result.verb());
            continue;
        };
        let (attempt, result) = (job.job.run.as_ref().map(|run| run.attempt), job.result.as_str());
        if output == Report::Table {
            let attempt = attempt.map(|number| format!(", attempt {number},")).unwrap_or_default();
            say!("Job {}{attempt} {} in pod {}/{}\n{log}", job.job, job.result.verb(), job.namespace, job.pod);
        }
        rows.push(Row { namespace: &job.namespace, pod: &job.pod, job: &job.job.name, attempt, result, log });
    }
    if !jobs.iter().any(|job| job.has_failed()) {
        anstream::eprintln!(
            "None of its finished jobs has failed, and only a failed or interrupted job's log is kept."
        );
    }
    match output {
        Report::Table => {}
        Report::Json => say!("{:#}", json!({"items": rows})),
        Report::Csv => spreadsheet::print(&rows)?,
    }
    Ok(Outcome::Good)
}
