//! What one pod may do in the cache. The controller signs this, and the store needs to know nothing else.

use paddock_api::{GithubUrl, PoolKey};
use serde::{Deserialize, Serialize};

const READ: u8 = 1;
const WRITE: u8 = 2;
/// A pull request's token has three.
const MOST_SCOPES: usize = 10;
const LONGEST_SCOPE: usize = 300;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub namespace: String,
    pub pool: String,
    /// The pod's UID.
    pub pod: String,
    pub repository: Repository,
    /// The refs whose entries it may restore, in the order in which they are searched.
    pub reads: Vec<String>,
    /// The ref that its entries are saved under.
    pub writes: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repository {
    /// Entries belong to this, because a name can pass to another repository.
    pub id: String,
    pub name: String,
}

/// The claims of a job's token that concern the cache.
#[derive(Debug, Deserialize)]
pub struct JobClaims {
    pub repository_id: String,
    /// The scopes, as JSON in a string. The job's OpenID Connect token has the same issuer, and lacks this.
    pub ac: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Scope {
    scope: String,
    permission: u8,
}

impl Grant {
    /// `name` must be known to be that of the token's repository. Returns `None` if the scopes cannot be read.
    pub fn for_job(claims: &JobClaims, github: &GithubUrl, name: &str, pool: PoolKey, pod: &str) -> Option<Self> {
        let scopes: Vec<Scope> = serde_json::from_str(&claims.ac).ok()?;
        let scopes = || scopes.iter().filter(|it| it.scope.len() <= LONGEST_SCOPE).take(MOST_SCOPES);
        let with = |bit: u8| scopes().filter(move |it| it.permission & bit != 0).map(|it| it.scope.clone());
        Some(Self {
            namespace: pool.namespace,
            pool: pool.name,
            pod: pod.into(),
            repository: Repository { id: format!("{github}/{}", claims.repository_id), name: name.into() },
            reads: with(READ).collect(),
            writes: with(WRITE).next(),
        })
    }

    /// The archives of actions are kept as one repository's entries. No job's token can name that repository.
    pub fn to_read_archives(github: &GithubUrl, pool: PoolKey, pod: &str) -> Self {
        Self {
            namespace: pool.namespace,
            pool: pool.name,
            pod: pod.into(),
            repository: Repository { id: format!("actions of {github}"), name: "(actions)".into() },
            reads: vec![String::new()],
            writes: None,
        }
    }

    /// The controller uses this grant itself, and never hands it out.
    pub fn and_to_write(self) -> Self {
        Self { writes: self.reads.first().cloned(), ..self }
    }
}
