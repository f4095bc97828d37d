//! Tables as kubectl draws them, and its flags for lists.

use kube::runtime::watcher;
use std::{collections::BTreeMap, time::Duration};

use anstyle::{AnsiColor, Style};
use clap::ValueEnum;
use futures::{FutureExt, StreamExt, stream::BoxStream};
use kube::runtime::WatchStreamExt;
use paddock_api::{Time, time::until};
use paddock_protocol::text::one_line;
use paddock_runtime::write::Namespaced;
use serde::Serialize;

use super::{cluster::Cluster, outcome::say};

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

#[derive(clap::Args)]
pub struct Listing {
    /// In every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    #[arg(short, long, value_enum, default_value_t = Format::Table)]
    output: Format,
    /// After the list, print each row that changes
    #[arg(short, long)]
    watch: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
}

pub struct Cell(String, Style);

impl<T: ToString> From<T> for Cell {
    fn from(text: T) -> Self {
        let text = one_line(&text.to_string(), 1000);
        Self(if text.is_empty() { "-".into() } else { text }, Style::new())
    }
}

impl Cell {
    /// A cell of Paddock's own text, which shows no dash if it is empty.
    pub fn or_blank(text: String) -> Self {
        Self(text, Style::new())
    }

    pub fn styled(self, style: Style) -> Self {
        Self(self.0, style)
    }
}

/// A row of a listing. Scripts read its serialised fields, so fields may be added but never renamed or removed.
pub trait Row: Serialize {
    /// The first column is the namespace, which is shown only with `-A`.
    const COLUMNS: &[&str];
    const PLURAL: &str;

    fn key(&self) -> (String, String);
    fn cells(&self, now: Time) -> Vec<Cell>;
}

impl Listing {
    /// Returns the namespace to list, or `None` for every namespace.
    pub fn namespace<'a>(&self, cluster: &'a Cluster) -> Option<&'a str> {
        (!self.all_namespaces).then_some(&cluster.namespace)
    }

    pub fn changes<K: Namespaced + Send + 'static>(
        &self,
        config: watcher::Config,
        cluster: &Cluster,
    ) -> BoxStream<'static, ()> {
        let client = cluster.streams.clone();
        let api = self
            .namespace(cluster)
            .map_or(kube::Api::all(client.clone()), |name| kube::Api::<K>::namespaced(client, name));
        watcher(api, config).default_backoff().map(drop).boxed()
    }

    /// Prints the rows. With `--watch`, it fetches them again after each of `changes`, at most once per `pause`.
    pub async fn show<R: Row>(
        &self,
        mut fetch: impl AsyncFnMut() -> anyhow::Result<Vec<R>>,
        mut changes: BoxStream<'static, ()>,
        pause: Duration,
    ) -> anyhow::Result<Vec<R>> {
        let (mut shown, mut widths) = (BTreeMap::new(), Vec::new());
        loop {
            let rows = fetch().await?;
            let now: BTreeMap<_, _> = rows.iter().map(|row| (row.key(), serde_json::json!(row))).collect();
            let news: Vec<&R> = rows.iter().filter(|row| shown.get(&row.key()) != now.get(&row.key())).collect();
            match (self.output, self.watch) {
                (Format::Table, _) => self.draw(&news, &mut widths),
                (Format::Json, false) => say!("{}", serde_json::to_string_pretty(&rows)?),
                (Format::Yaml, false) => say!("{}", serde_saphyr::to_string(&rows)?.trim_end()),
                (Format::Json, true) => news.iter().for_each(|row| say!("{}", now[&row.key()])),
                (Format::Yaml, true) => news
                    .iter()
                    .try_for_each(|row| serde_saphyr::to_string(row).map(|it| say!("---\n{}", it.trim_end())))?,
            }
            if !self.watch {
                if rows.is_empty() && self.output == Format::Table {
                    anstream::eprintln!(
                        "No {} found{}",
                        R::PLURAL,
                        if self.all_namespaces { "." } else { " in this namespace; try -A." }
                    );
                }
                return Ok(rows);
            }
            shown
                .keys()
                .filter(|key| !now.contains_key(key))
                .for_each(|(namespace, name)| anstream::eprintln!("{namespace}/{name} is gone"));
            shown = now;
            tokio::join!(changes.next(), tokio::time::sleep(pause));
            while changes.next().now_or_never().flatten().is_some() {}
        }
    }

    /// Prints a second table below the first. A script that asks for JSON or YAML gets only one kind of row.
    pub async fn append<R: Row>(&self, rows: impl Future<Output = Vec<R>>) {
        let rows = if self.output == Format::Table { rows.await } else { Vec::new() };
        if !rows.is_empty() {
            say!();
            self.draw(&Vec::from_iter(&rows), &mut Vec::new());
        }
    }

    /// `widths` is empty until the heading has been drawn.
    fn draw<R: Row>(&self, rows: &[&R], widths: &mut Vec<usize>) {
        let heading = (widths.is_empty() && !rows.is_empty()).then(|| R::COLUMNS.iter().map(Cell::from).collect());
        let lines: Vec<Vec<Cell>> =
            heading.into_iter().chain(rows.iter().map(|row| row.cells(chrono::Utc::now()))).collect();
        draw(&lines, (!self.all_namespaces).into(), widths);
    }
}

/// Prints lines in columns, without the first `hidden` of them. `widths` has those of any earlier lines.
pub fn draw(lines: &[Vec<Cell>], hidden: usize, widths: &mut Vec<usize>) {
    for line in lines {
        widths.resize(line.len(), 0);
        widths.iter_mut().zip(line).for_each(|(width, Cell(text, _))| *width = text.chars().count().max(*width));
    }
    for line in lines {
        let cells = line.iter().zip(&*widths).skip(hidden);
        let pad = |(Cell(text, style), width): (&Cell, &usize)| {
            format!("{style}{text}{style:#}{}", " ".repeat(width + 3 - text.chars().count()))
        };
        say!("{}", cells.map(pad).collect::<String>().trim_end());
    }
}

/// The formats of a command that reports figures.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Report {
    #[value(alias = "text")]
    Table,
    Json,
    Csv,
}

/// Rounds a figure for scripts, so that it shows no error of floating point.
pub fn rounded(figure: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (figure * 1e6).round() / 1e6 + 0.0
}

pub fn age(since: Time, now: Time) -> String {
    match until(now, since).as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86400),
    }
}
