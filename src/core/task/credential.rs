//! The credential that a task clones its source with.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use paddock_api::{CredentialSource, Explanation, Reason, RunnerPool, Scope, task::RunnerTask};
use paddock_protocol::GitCredential;
use url::Url;

use crate::secret;

/// Where the clone's credential comes from.
pub enum Origin<'a> {
    Secret(&'a str),
    PoolsApp { pool: &'a RunnerPool, repository: String },
}

pub fn origin<'a>(task: &'a RunnerTask, pool: Option<&'a RunnerPool>) -> Option<Origin<'a>> {
    let source = task.spec.source.as_ref()?;
    if let Some(name) = &source.credential_secret_name {
        return Some(Origin::Secret(name));
    }
    // A shared App credential is for managing runners only, and not for reading code.
    let (pool, url) =
        (pool.filter(|pool| matches!(pool.spec.credential(), CredentialSource::Own(_)))?, source.address()?);
    let path = url.path().trim_matches('/');
    let repository = Scope::repository(path.strip_suffix(".git").unwrap_or(path))?;
    let in_scope = pool.spec.scope()?.covers(&repository)
        && pool.pinned_github()?.to_string() == url.origin().ascii_serialization();
    match repository {
        Scope::Repository { name, .. } if in_scope => Some(Origin::PoolsApp { pool, repository: name }),
        _ => None,
    }
}

/// Accepts the keys that Kubernetes' built-in Secret types and Flux use. No message quotes a value.
pub fn parse(secret: &str, data: &BTreeMap<String, ByteString>, address: &Url) -> Result<GitCredential, Explanation> {
    let value = |names: &[&str]| secret::value(data, names);
    let missing = |what: &str| Explanation::new(Reason::SecretKeyMissing, format!("Secret {secret} needs {what}"));
    if address.scheme() == "ssh" {
        let key = value(&["ssh-privatekey", "identity"])
            .ok_or_else(|| missing("the key ssh-privatekey, since the address is for SSH"))?;
        let known_hosts = value(&["known_hosts"])
            .ok_or_else(|| missing("the key known_hosts, to know the server by; ssh-keyscan HOST prints it"))?;
        return Ok(GitCredential::Ssh { key: key + "\n", known_hosts: known_hosts + "\n" });
    }
    let password = value(&["token", "password"]).ok_or_else(|| missing("the key token, or username and password"))?;
    // GitLab wants this name beside some of its tokens, and GitHub takes any.
    let username = value(&["username"]).unwrap_or("oauth2".into());
    match [&username, &password].iter().any(|text| text.contains(char::is_control)) {
        true => Err(Explanation::new(
            Reason::CredentialMalformed,
            format!("Secret {secret} has more than one line in a value; store the token or password alone"),
        )),
        false => Ok(GitCredential::Password { origin: address.origin().ascii_serialization(), username, password }),
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::RunnerPoolStatus;

    use super::*;
    use crate::fixtures::{pool_from_yaml, task_from_yaml};

    #[test]
    fn a_token_is_minted_only_for_the_pools_own_scope_github_and_app() {
        for (pool, url, expected) in [
            ("organization: acme", "https://github.com/ACME/app.git/", Some("app")),
            ("repository: acme/app", "https://github.com/acme/app", Some("app")),
            ("repository: acme/app", "https://github.com/acme/other", None),
            ("organization: acme", "https://github.com/other/app", None),
            ("organization: acme", "https://github.com.evil.example/acme/app", None),
            ("organization: acme", "http://github.com/acme/app", None),
            ("organization: acme", "git@github.com:acme/app", None),
            ("{organization: acme, sharedCredential: app}", "https://github.com/acme/app", None),
        ] {
            let status = Some(RunnerPoolStatus { github_url: Some("https://github.com".into()), ..Default::default() });
            let (pool, task) =
                (RunnerPool { status, ..pool_from_yaml(pool) }, task_from_yaml(&format!("source: {{url: '{url}'}}")));
            let minted = if let Some(Origin::PoolsApp { repository, .. }) = origin(&task, Some(&pool)) {
                Some(repository)
            } else {
                None
            };
            assert_eq!(minted.as_deref(), expected, "{url}");
        }
    }

    #[test]
    fn reads_each_kind_of_secret_as_editors_leave_it() {
        for (pairs, by_ssh, expected) in [
            (
                &[("TOKEN", "\u{feff}glpat-1\r\n")][..],
                false,
                r#"{"password":{"origin":"https://host","username":"oauth2","password":"glpat-1"}}"#,
            ),
            (
                &[("username", "me\n"), ("password", "a b")],
                false,
                r#"{"password":{"origin":"https://host","username":"me","password":"a b"}}"#,
            ),
            (
                &[("ssh-privatekey", "a\r\nb"), ("known_hosts", "h")],
                true,
                r#"{"ssh":{"key":"a\nb\n","knownHosts":"h\n"}}"#,
            ),
            (&[("ssh-privatekey", "a")], true, "SecretKeyMissing"),
            (&[("ssh-privatekey", "a")], false, "SecretKeyMissing"),
            (&[("token", "a\nhost=evil")], false, "CredentialMalformed"),
        ] {
            let data = pairs.iter().map(|(key, text)| (key.to_string(), ByteString(text.as_bytes().into()))).collect();
            let read = parse("s", &data, &(if by_ssh { "ssh://host/a" } else { "https://host/a" }).parse().unwrap())
                .map_or_else(|problem| problem.reason.to_string(), |it| serde_json::to_string(&it).unwrap());
            assert_eq!(read, expected);
        }
    }
}
