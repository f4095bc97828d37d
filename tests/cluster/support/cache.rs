//! Jobs that use GitHub's own client for the cache.

use testbed::{
    control::{Job, Origin},
    workflow::Workflow,
};

use super::{Conclusion, Pool};

/// A job of one JavaScript step, which has the functions of `cache.js`.
pub fn javascript(lines: &str) -> Workflow {
    Workflow::of_javascript(&format!("{}\n{lines}", include_str!("cache.js")))
}

impl Pool<'_> {
    /// Entries belong to a repository, so each scenario has its own.
    pub fn repository(&self) -> String {
        format!("acme/{}", self.label().split('/').next().unwrap())
    }

    pub async fn start_javascript(&self, lines: &str) -> u64 {
        self.queue_from(&self.repository(), Origin::default(), javascript(lines)).await
    }

    pub async fn run_javascript(&self, lines: &str) -> Job {
        self.passed(self.start_javascript(lines).await).await
    }

    pub async fn passed(&self, id: u64) -> Job {
        let job = self.ended(id).await;
        assert_eq!(job.conclusion, Some(Conclusion::Success), "{}", job.log);
        job
    }
}

/// Returns the rest of each line of the log that begins with `word`.
pub fn lines<'a>(job: &'a Job, word: &str) -> Vec<&'a str> {
    job.log.lines().filter_map(|line| line.strip_prefix(word)?.strip_prefix(' ')).collect()
}
