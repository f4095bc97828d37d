//! `paddock migrate`: moves ARC's scale sets to pools while they serve jobs, or hands them back.

mod scale_set;
mod step;
mod text;

use std::io::{IsTerminal, stdin};

use anyhow::{Context, ensure};
use futures::future::join_all;
use paddock_api::GoDuration;
use serde_json::Value;

use self::{scale_set::Migration, step::Goal};
use super::{
    cluster::{self, Cluster},
    documents::Document,
    findings::{Finding, report},
    import::{self, arc::CHART_SECRET_SUFFIX, live},
    outcome::{Outcome, say},
};

#[derive(clap::Args)]
pub struct Flags {
    /// An AutoscalingRunnerSet [default: all that the namespace has]
    name: Option<String>,
    /// Stop once the pool's runners have joined ARC's
    #[arg(long)]
    canary: bool,
    /// Hand the scale set back to ARC
    #[arg(long, conflicts_with = "canary")]
    undo: bool,
    /// Only show the plan
    #[arg(long)]
    dry_run: bool,
    /// Do not ask before starting. Only a terminal is ever asked
    #[arg(short, long)]
    yes: bool,
    /// How long to wait for the pool and for ARC
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = |text: &str| GoDuration::try_from(text.to_owned()))]
    timeout: GoDuration,
}

pub async fn run(flags: &Flags, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let goal =
        [(flags.undo, Goal::Arc), (flags.canary, Goal::Canary)].iter().find(|it| it.0).map_or(Goal::Paddock, |it| it.1);
    let documents = live::read(cluster, Some(&cluster.namespace)).await?;
    let is_chosen = |it: &&Value| {
        it["kind"] == "AutoscalingRunnerSet" && flags.name.as_ref().is_none_or(|name| it["metadata"]["name"] == **name)
    };
    let chosen: Vec<&Value> = documents.iter().map(|document| &document.content).filter(is_chosen).collect();
    ensure!(
        !chosen.is_empty(),
        "namespace {} has no AutoscalingRunnerSet {}; {}",
        cluster.namespace,
        flags.name.as_deref().unwrap_or("at all"),
        if flags.undo {
            "install ARC's release again, and then repeat this"
        } else {
            "check -n, or for other runners use paddock import"
        }
    );
    let (mut migrations, mut findings) = (Vec::new(), Vec::new());
    for arc in chosen {
        match plan(arc, goal, &documents, cluster).await? {
            Ok(migration) => migrations.push(migration),
            Err(fault) => findings.push(fault),
        }
    }
    if flags.dry_run || migrations.is_empty() {
        return Ok(report(&findings));
    }
    if !flags.yes && stdin().is_terminal() {
        say!("Go ahead? [y/N]");
        let answer = stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(answer.trim().to_lowercase().starts_with('y'), "nothing was changed");
    }
    let outcomes = join_all(migrations.iter().map(|migration| migration.run(flags.timeout.length()))).await;
    let failed =
        |migration: &Migration, error| Finding::Fault(format!("{}: {}", migration.name, cluster::explain(&error)));
    findings.extend(
        migrations.iter().zip(outcomes).map(|(migration, it)| it.unwrap_or_else(|error| failed(migration, error))),
    );
    Ok(report(&findings))
}

/// Prints the plan for one scale set. The inner error says why that set cannot be moved.
async fn plan<'a>(
    arc: &Value,
    goal: Goal,
    documents: &[Document],
    cluster: &'a Cluster,
) -> anyhow::Result<Result<Migration<'a>, Finding>> {
    let name = arc["metadata"]["name"].as_str().unwrap_or_default();
    let mut migration = Migration { cluster, goal, name: name.into(), new_pool: None };
    say!("AutoscalingRunnerSet {}/{name}", cluster.namespace);
    let pool = migration.observe().await?.pool;
    if let Some(pool) = &pool {
        say!("Its pool is {}, which is used as it is.", pool.key());
    } else if goal != Goal::Arc {
        let mut imported = import::import_live(arc, documents).context("it cannot be read")?;
        let Some(pool) = imported.pool.as_mut().filter(|_| imported.faults.is_empty()) else {
            report(&imported.findings());
            let cure = format!(
                "run paddock import --from-cluster -n {}, mend the pool and apply it, and then repeat this",
                cluster.namespace
            );
            return Ok(Err(Finding::Fault(format!("{name}: not all of its jobs would pass; {cure}"))));
        };
        if pool["spec"]["suspend"] == true {
            return Ok(Err(Finding::Fault(format!(
                "{name}: with maxRunners: 0, no pod can be proven; raise that first"
            ))));
        }
        pool["spec"]["existingScaleSet"] = "Join".into();
        if pool["spec"]["credentialSecretName"].as_str().is_some_and(|name| name.ends_with(CHART_SECRET_SUFFIX)) {
            pool["spec"]["credentialSecretName"] =
                scale_set::saved_credential(pool["metadata"]["name"].as_str().unwrap_or_default()).into();
        }
        migration.new_pool = Some(serde_json::from_value(pool.clone())?);
        say!("Its pool will be:\n---\n{}---", imported.manifest().unwrap_or_default());
    }
    say!("{}", text::plan(goal, arc));
    text::gitops_tool(arc)
        .filter(|_| pool.is_none() && goal != Goal::Arc)
        .inspect(|tool| say!("{}", text::commits(tool, arc)));
    say!("");
    Ok(Ok(migration))
}
