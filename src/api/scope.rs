//! Where runners register: which GitHub, and which organisation, repository or enterprise on it.

use std::{fmt, hash::Hash, str::FromStr};

use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Organization(String),
    Repository { owner: String, name: String },
    Enterprise(String),
}

impl Scope {
    pub fn organization(name: &str) -> Option<Self> {
        is_name(name, "-_").then(|| Self::Organization(name.to_owned()))
    }

    pub fn enterprise(slug: &str) -> Option<Self> {
        is_name(slug, "-_").then(|| Self::Enterprise(slug.to_owned()))
    }

    pub fn repository(full_name: &str) -> Option<Self> {
        let (owner, name) = full_name.split_once('/')?;
        let valid = is_name(owner, "-_") && is_name(name, "-_.") && !matches!(name, "." | "..");
        valid.then(|| Self::Repository { owner: owner.to_owned(), name: name.to_owned() })
    }

    /// The field of the spec that names such a scope.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Organization(_) => "organization",
            Self::Repository { .. } => "repository",
            Self::Enterprise(_) => "enterprise",
        }
    }

    pub fn has_groups(&self) -> bool {
        !matches!(self, Self::Repository { .. })
    }

    pub fn owner(&self) -> &str {
        match self {
            Self::Organization(owner) | Self::Repository { owner, .. } | Self::Enterprise(owner) => owner,
        }
    }

    /// Whether `repository`'s jobs can reach this scope's runners. Nothing here knows an enterprise's organisations.
    pub fn covers(&self, repository: &Self) -> bool {
        match self {
            Self::Organization(name) => name.eq_ignore_ascii_case(repository.owner()),
            Self::Repository { .. } => self.api_path() == repository.api_path(),
            Self::Enterprise(_) => true,
        }
    }

    /// `acme` or `acme/app`.
    pub fn full_name(&self) -> String {
        match self {
            Self::Organization(name) | Self::Enterprise(name) => name.clone(),
            Self::Repository { owner, name } => format!("{owner}/{name}"),
        }
    }

    /// The address that a runner is told to register with.
    pub fn web_url(&self, github: &GithubUrl) -> String {
        let prefix = if matches!(self, Self::Enterprise(_)) { "enterprises/" } else { "" };
        format!("{github}/{prefix}{}", self.full_name())
    }

    /// The scope's path in the REST API. GitHub ignores case, so equal scopes give equal paths.
    pub fn api_path(&self) -> String {
        let kind = match self {
            Self::Organization(_) => "orgs",
            Self::Repository { .. } => "repos",
            Self::Enterprise(_) => "enterprises",
        };
        format!("/{kind}/{}", self.full_name().to_lowercase())
    }
}

/// Checks a name's characters strictly, because names go into URLs unescaped.
fn is_name(name: &str, punctuation: &str) -> bool {
    (1..=100).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.full_name())
    }
}

/// The web address of a GitHub, reduced to its origin so that equal addresses compare equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct GithubUrl(String);

impl GithubUrl {
    pub fn dotcom() -> Self {
        Self("https://github.com".into())
    }

    /// Who signs the tokens of jobs. An enterprise's own issuer has its slug after this.
    pub fn token_issuer(&self) -> String {
        match self {
            _ if *self == Self::dotcom() => "https://token.actions.githubusercontent.com".into(),
            Self(origin) if origin.ends_with(".ghe.com") => origin.replacen("://", "://token.actions.", 1),
            Self(origin) => format!("{origin}/_services/token"),
        }
    }

    /// Where workflows get public actions. GHE.com has no public repositories.
    pub fn of_public_actions(self) -> Self {
        if self.0.ends_with(".ghe.com") { Self::dotcom() } else { self }
    }

    pub fn api_base(&self) -> String {
        let hosted = self.0.ends_with("://github.com") || self.0.ends_with(".ghe.com");
        if hosted { self.0.replacen("://", "://api.", 1) } else { format!("{}/api/v3", self.0) }
    }
}

impl FromStr for GithubUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.as_str() == format!("{}/", url.origin().ascii_serialization())
        };
        // The text is not quoted back, because it might hold a password.
        let url = Url::parse(text).ok().filter(bare).ok_or(
            "must be a GitHub's address alone, such as https://github.com, with no organization, path or password",
        )?;
        let origin = url.origin().ascii_serialization();
        Ok(if origin == "https://www.github.com" { Self::dotcom() } else { Self(origin) })
    }
}

impl TryFrom<String> for GithubUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<GithubUrl> for String {
    fn from(url: GithubUrl) -> Self {
        url.0
    }
}

impl fmt::Display for GithubUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn finds_the_api_of_each_kind_of_github() {
        for (web, api) in [
            ("https://github.com", "https://api.github.com"),
            ("HTTPS://GitHub.com:443/", "https://api.github.com"),
            ("https://www.github.com", "https://api.github.com"),
            ("https://acme.ghe.com", "https://api.acme.ghe.com"),
            ("https://git.acme.example", "https://git.acme.example/api/v3"),
            ("https://notgithub.com", "https://notgithub.com/api/v3"),
        ] {
            assert_eq!(web.parse::<GithubUrl>().unwrap().api_base(), api);
        }
    }

    #[test]
    fn refuses_more_than_an_origin() {
        for text in ["github.com", "https://github.com/acme", "https://a:b@github.com", "ftp://x", "https://x/?y"] {
            assert!(text.parse::<GithubUrl>().is_err(), "{text}");
        }
    }

    #[test]
    fn names_cannot_escape_their_path() {
        for text in ["acme", "acme/", "/app", "acme/..", "acme/a/b", "acme/a?b", "a cme/app", "../app"] {
            assert_eq!(Scope::repository(text), None, "{text}");
        }
        assert_eq!(Scope::organization("acme/app"), None);
        assert_eq!(Scope::repository("Acme/.github").unwrap().api_path(), "/repos/acme/.github");
    }

    proptest! {
        #[test]
        fn a_scope_is_always_the_path_that_a_url_takes_it_for(text in r"[aB.%?#\\ -]{0,3}/?[aB.%?#\\/-]{0,3}") {
            for scope in [Scope::organization, Scope::repository, Scope::enterprise].into_iter().filter_map(|read| read(&text)) {
                let url = Url::parse(&format!("https://x{}/actions", scope.api_path())).unwrap();
                prop_assert_eq!(url.path(), format!("{}/actions", scope.api_path()));
            }
        }

        #[test]
        fn an_address_reads_back_as_itself(text in r"(https?|HTTP|ftp)://[aB.@:/?#1\[\]-]{1,6}") {
            if let Ok(url) = text.parse::<GithubUrl>() {
                prop_assert!(!url.0.contains(['@', '?', '#']) && url.0.parse() == Ok(url));
            }
        }
    }
}
