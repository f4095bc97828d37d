//! The runner's terminal and its `_diag` log, which the official image also copies to the terminal.

use std::{fs::File, io::Write, path::Path};

use chrono::Utc;

pub struct Console {
    log: File,
    /// What starts each trace line on standard output, if they go there.
    echo: Option<&'static str>,
}

impl Console {
    pub fn open(root: &Path, is_worker: bool) -> std::io::Result<Self> {
        let (file, prefix) = if is_worker { ("Worker", "WORKER") } else { ("Runner", "RUNNER") };
        std::fs::create_dir_all(root.join("_diag"))?;
        let path = root.join(format!("_diag/{file}_{}-utc.log", Utc::now().format("%Y%m%d-%H%M%S")));
        let log = File::options().create(true).append(true).open(path)?;
        Ok(Self { log, echo: super::switch_is_on("ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT").then_some(prefix) })
    }

    pub fn say(&self, line: &str) {
        self.trace("Terminal", &format!("WRITE LINE: {line}"));
        println!("{line}");
    }

    pub fn announce(&self, line: &str) {
        self.say(&stamped(line));
    }

    /// In the file only the first line has a prefix. On standard output each has.
    pub fn trace(&self, source: &str, text: &str) {
        // A full disk does not stop the real runner's terminal either.
        let _ = (&self.log).write_all(format!("[{} INFO {source}] {text}\n", timestamp()).as_bytes());
        if let Some(prefix) = self.echo {
            for line in text.lines() {
                // A worker carries on when its listener, which reads its output, has been killed.
                let _ = writeln!(std::io::stdout(), "[{prefix} {} INFO {source}] {line}", timestamp());
            }
        }
    }
}

pub fn stamped(line: &str) -> String {
    format!("{}: {line}", timestamp())
}

fn timestamp() -> String {
    Utc::now().format("%Y-%m-%d %H:%M:%SZ").to_string()
}
