//! The one server that a pool's credential may be sent to.

use crate::{BuildkiteUrl, GithubUrl, RunnerPool, RunnerPoolStatus, Scope};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Server {
    Github(GithubUrl),
    Buildkite(BuildkiteUrl),
}

impl Server {
    /// The web page of a run. `repository` comes from the job, so it is checked.
    pub fn run_url(&self, repository: &str, id: u64, attempt: u32) -> Option<String> {
        let repository = Scope::repository(repository)?;
        Some(match self {
            Self::Github(github) => {
                let attempt = if attempt > 1 { format!("/attempts/{attempt}") } else { String::new() };
                format!("{}/actions/runs/{id}{attempt}", repository.web_url(github))
            }
            Self::Buildkite(_) => format!("https://buildkite.com/{}/builds/{id}", repository.full_name()),
        })
    }
}

impl RunnerPool {
    /// The server that the pool is bound to. Nothing is sent anywhere until this is stored.
    pub fn pinned_server(&self) -> Option<Server> {
        let status = self.status.as_ref()?;
        match self.spec.buildkite {
            Some(_) => status.endpoint.as_ref()?.parse().ok().map(Server::Buildkite),
            None => status.github_url.as_ref()?.parse().ok().map(Server::Github),
        }
    }

    pub fn pinned_github(&self) -> Option<GithubUrl> {
        if let Server::Github(url) = self.pinned_server()? { Some(url) } else { None }
    }
}

impl RunnerPoolStatus {
    /// Binds the pool to `server`, unless it is bound already.
    pub fn pin(&mut self, server: &Server) {
        match server {
            Server::Github(url) => self.github_url.get_or_insert(url.to_string()),
            Server::Buildkite(url) => self.endpoint.get_or_insert(url.to_string()),
        };
    }
}
