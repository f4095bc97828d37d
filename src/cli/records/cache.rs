//! `paddock cache`: lists and deletes the cache's entries, and says how well it works.

use chrono::Utc;
use clap::{ArgGroup, Subcommand};
use paddock_api::Scope;
use paddock_core::{
    cache::{Entry, EntryCursor, EntryFilter, Stats, Totals},
    records::{LONGEST_PAGE, Question},
};
use serde_json::json;

use super::ask::{self, Selection};
use crate::cli::{
    cluster::Cluster,
    outcome::{Outcome, say},
    output::{Cell, Report, age, draw},
    spreadsheet,
};

#[derive(Subcommand)]
pub enum Action {
    /// List entries, beginning with the one that was used last
    #[command(visible_alias = "list")]
    Ls {
        /// Only keys that begin with this
        prefix: Option<String>,
        #[command(flatten)]
        filters: Filters,
        /// How many to list, or 0 for all
        #[arg(long, default_value_t = 50)]
        limit: usize,
        #[arg(short, long, value_enum, default_value = "table")]
        output: Report,
    },
    /// Delete entries
    #[command(visible_alias = "delete", group = ArgGroup::new("which").required(true))]
    Rm {
        /// The entries that have this key
        #[arg(group = "which")]
        key: Option<String>,
        /// Those whose keys begin with this
        #[arg(long, group = "which", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        prefix: Option<String>,
        /// All that pass the filters
        #[arg(long, group = "which")]
        all: bool,
        #[command(flatten)]
        filters: Filters,
    },
    /// Show each repository's size, hits and misses, and the limits
    Stats {
        /// In every namespace
        #[arg(short = 'A', long)]
        all_namespaces: bool,
        #[arg(short, long, value_enum, default_value = "table")]
        output: Report,
    },
}

#[derive(clap::Args)]
pub struct Filters {
    #[command(flatten)]
    selection: Selection,
    #[arg(long, visible_alias = "repo", value_name = "OWNER/NAME", value_parser = repository)]
    repository: Option<String>,
    /// A branch, or a whole ref such as refs/pull/7/merge
    #[arg(long = "ref", value_name = "REF")]
    git_ref: Option<String>,
}

/// A name with no owner would match nothing.
fn repository(text: &str) -> Result<String, &'static str> {
    Scope::repository(text.trim()).map(|_| text.trim().into()).ok_or("write it with its owner, such as acme/app")
}

impl Filters {
    fn with(&self, key: Option<String>, key_prefix: Option<String>) -> EntryFilter {
        let whole = |name: &str| if name.starts_with("refs/") { name.into() } else { format!("refs/heads/{name}") };
        let (pool, repository) = (self.selection.pool_name(), self.repository.clone());
        EntryFilter {
            pool,
            repository,
            git_ref: self.git_ref.as_ref().map(|it| whole(it.trim())),
            key,
            key_prefix,
            before: None,
        }
    }
}

pub async fn run(action: Action, cluster: Cluster) -> anyhow::Result<Outcome> {
    match action {
        Action::Ls { prefix, filters, limit, output } => {
            let cluster = cluster.at(filters.selection.pool.as_deref());
            list(filters.with(None, prefix), &filters.selection, limit, output, &cluster).await
        }
        Action::Rm { key, prefix, filters, .. } => {
            remove(filters.with(key, prefix), &filters.selection, &cluster.at(filters.selection.pool.as_deref())).await
        }
        Action::Stats { all_namespaces, output } => {
            stats(&Selection { all_namespaces, pool: None }, output, &cluster).await
        }
    }
}

async fn list(
    mut filter: EntryFilter,
    selection: &Selection,
    limit: usize,
    output: Report,
    cluster: &Cluster,
) -> anyhow::Result<Outcome> {
    let (mut entries, most): (Vec<Entry>, _) = (Vec::new(), if limit == 0 { usize::MAX } else { limit });
    loop {
        filter.before = entries.last().map(|last| EntryCursor { used_at: last.used_at, id: last.id.clone() });
        let page = ask::one(Question::CacheEntries(filter.clone()), selection.reach(), cluster).await?.entries;
        let is_last = page.len() < LONGEST_PAGE as usize;
        entries.extend(page);
        if is_last || entries.len() > most {
            break;
        }
    }
    let has_more = entries.drain(most.min(entries.len())..).next().is_some();
    match output {
        Report::Json => say!("{:#}", json!({"items": entries})),
        Report::Csv => spreadsheet::print(&entries)?,
        Report::Table if entries.is_empty() => selection.say_nothing_found(&describe(&filter), cluster),
        Report::Table => {
            let now = Utc::now();
            let cells = |it: &Entry| {
                let names = [&it.namespace, &it.repository, &it.git_ref, &it.key].map(Cell::from);
                let figures = [size(it.bytes), it.hits.to_string(), age(it.used_at, now), age(it.created_at, now)];
                names.into_iter().chain(figures.map(Cell::from)).collect()
            };
            let heading = ["NAMESPACE", "REPOSITORY", "REF", "KEY", "SIZE", "HITS", "UNUSED", "AGE"];
            table(&heading, entries.iter().map(cells), selection);
        }
    }
    if has_more {
        anstream::eprintln!("There are more entries; --limit 0 lists all.");
    }
    Ok(Outcome::Good)
}

async fn remove(filter: EntryFilter, selection: &Selection, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let (mut count, mut bytes) = (0, 0);
    loop {
        let page = ask::one(Question::CacheRemoval(filter.clone()), selection.reach(), cluster).await?.entries;
        if page.is_empty() {
            break;
        }
        (count, bytes) = (count + page.len(), bytes + page.iter().map(|entry| entry.bytes).sum::<u64>());
    }
    match count {
        0 => selection.say_nothing_found(&describe(&filter), cluster),
        _ => say!("Deleted {count} {} of {}.", if count == 1 { "entry" } else { "entries" }, size(bytes)),
    }
    // As with kubectl, a name that is not found is an error, and a selection that is empty is none.
    Ok(Outcome::of(count > 0 || filter.key.is_none()))
}

async fn stats(selection: &Selection, output: Report, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let stats = ask::one(Question::CacheStats, selection.reach(), cluster).await?.cache.unwrap_or_default();
    let Stats { items, used_bytes, limits } = &stats;
    match output {
        Report::Json => say!("{:#}", json!(stats)),
        Report::Csv => spreadsheet::print(items)?,
        Report::Table => {
            let cells = |it: &Totals| {
                let rate = (100 * it.hits).checked_div(it.hits + it.misses).map(|percent| format!("{percent}%"));
                let sizes = [it.namespace.clone(), it.repository.clone(), it.entries.to_string(), size(it.bytes)];
                let lookups =
                    [it.hits.to_string(), it.misses.to_string(), rate.unwrap_or_default(), it.evictions.to_string()];
                sizes.into_iter().chain(lookups).map(Cell::from).collect()
            };
            if items.is_empty() {
                selection.say_nothing_found("use of the cache", cluster);
            } else {
                let heading = ["NAMESPACE", "REPOSITORY", "ENTRIES", "SIZE", "HITS", "MISSES", "HIT RATE", "EVICTED"];
                table(&heading, items.iter().map(cells), selection);
                say!();
            }
            let [used, all, repository, entry] =
                [*used_bytes, limits.bytes, limits.repository_bytes, limits.largest_entry()].map(size);
            say!("The whole cache holds {used} of {all}. A repository may have {repository}, and an entry {entry}.");
            say!("An entry is deleted after {} days without a hit.", limits.unused_days);
        }
    }
    Ok(Outcome::Good)
}

fn describe(filter: &EntryFilter) -> String {
    let parts = [
        ("with the key", &filter.key),
        ("whose keys begin with", &filter.key_prefix),
        ("for the repository", &filter.repository),
        ("on the ref", &filter.git_ref),
    ];
    let given = parts.into_iter().filter_map(|(words, value)| Some(format!(" {words} {:?}", value.as_ref()?)));
    format!("cache entries{}", String::from_iter(given))
}

fn table(heading: &[&str], rows: impl Iterator<Item = Vec<Cell>>, selection: &Selection) {
    let lines = [heading.iter().map(Cell::from).collect()].into_iter().chain(rows);
    draw(&Vec::from_iter(lines), (!selection.all_namespaces).into(), &mut Vec::new());
}

fn size(bytes: u64) -> String {
    match [(30, "Gi"), (20, "Mi"), (10, "Ki")].into_iter().find(|(bits, _)| bytes >> bits > 0) {
        Some((bits, unit)) => format!("{:.1}{unit}", bytes as f64 / f64::from(1 << bits)),
        None => format!("{bytes}B"),
    }
}
