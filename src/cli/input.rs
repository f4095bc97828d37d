//! The flags that name manifests, as kubectl has them: files, folders and kustomizations.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use paddock_protocol::text::{decoded, one_line};
use tokio::{process::Command, time::timeout};
use walkdir::WalkDir;

use super::documents::{self, Document};

const MAX_FILES: usize = 20_000;
const KUSTOMIZE_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct Flags {
    /// A file, a folder, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", group = "input")]
    pub files: Vec<PathBuf>,
    /// Read the subfolders of each folder too
    #[arg(short = 'R', long, requires = "files")]
    pub recursive: bool,
    /// Build this kustomization with kubectl or kustomize, and read the result
    #[arg(short, long, value_name = "FOLDER", group = "input")]
    pub kustomize: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Input {
    pub documents: Vec<Document>,
    pub unreadable: Vec<Unreadable>,
    /// The subfolders that have manifests, and were not read.
    pub skipped: Vec<PathBuf>,
}

pub struct Unreadable {
    pub path: PathBuf,
    pub is_named: bool,
    pub error: anyhow::Error,
}

impl Flags {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.kustomize.is_empty()
    }

    pub async fn read(&self) -> anyhow::Result<Input> {
        let mut input = Input::default();
        for given in &self.files {
            let is_named = !given.is_dir();
            for path in if is_named { vec![given.clone()] } else { self.manifests_in(given, &mut input.skipped)? } {
                match documents::read(&path) {
                    Ok(all) => input.documents.extend(all.into_iter().map(|it| Document { is_named, ..it })),
                    Err(error) => input.unreadable.push(Unreadable { path, is_named, error }),
                }
            }
        }
        for folder in &self.kustomize {
            let file = folder.display().to_string();
            let built =
                kustomize(folder).await.with_context(|| format!("the kustomization in {file} cannot be built"))?;
            let contents = documents::parse(&built)?.into_iter();
            input.documents.extend(contents.map(|content| Document {
                file: file.clone(),
                content,
                ..Document::default()
            }));
        }
        Ok(input)
    }

    fn manifests_in(&self, folder: &Path, skipped: &mut Vec<PathBuf>) -> anyhow::Result<Vec<PathBuf>> {
        let is_hidden = |entry: &walkdir::DirEntry| {
            entry.depth() > 0 && entry.file_type().is_dir() && entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        let mut files = Vec::new();
        for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(|entry| !is_hidden(entry)) {
            let entry = entry?;
            let end = entry.path().extension().unwrap_or_default();
            if !["yaml", "yml", "json"].iter().any(|it| end.eq_ignore_ascii_case(it)) || entry.path().is_dir() {
                continue;
            }
            if self.recursive || entry.depth() == 1 {
                files.push(entry.into_path());
            } else {
                skipped.extend(entry.path().ancestors().nth(entry.depth() - 1).map(Path::to_owned));
                skipped.dedup();
            }
            ensure!(files.len() <= MAX_FILES, "{} has more than {MAX_FILES} manifests; name a part", folder.display());
        }
        Ok(files)
    }
}

async fn kustomize(folder: &Path) -> anyhow::Result<String> {
    ensure!(folder.is_dir(), "it is not a folder");
    let folder = std::path::absolute(folder)?;
    for [program, verb] in [["kubectl", "kustomize"], ["kustomize", "build"]] {
        let run = Command::new(program).arg(verb).arg(&folder).stdin(Stdio::null()).kill_on_drop(true).output();
        let output = match timeout(KUSTOMIZE_TIMEOUT, run).await.context("it took more than 2 minutes")? {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            output => output?,
        };
        ensure!(
            output.status.success(),
            "{}; if it needs flags, pipe the output of kustomize build into -f -, or to import its helmCharts, name the folder with -f",
            one_line(&decoded(&output.stderr), 400)
        );
        ensure!(output.stdout.len() as u64 <= documents::MAX_BYTES, "its output is larger than 8 MiB; split it");
        return Ok(decoded(&output.stdout));
    }
    bail!("neither kubectl nor kustomize is on the PATH; install one")
}
