//! The administrator's rules on where pools may register. The webhook and the reconciler both
//! judge with [`judge`].

use regex::{Regex, RegexBuilder};
use serde::Deserialize;

use super::{
    ConditionType, GithubUrl, Reason, RunnerPool, Scope,
    names::system::{POLICY_CONFIG_MAP, POLICY_KEY},
    validate::Fault,
};
use crate::text::one_line;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Policy {
    #[serde(default = "only_dotcom")]
    github_urls: Vec<GithubUrl>,
    #[serde(default, deserialize_with = "stated")]
    organization_rule: Option<Rule>,
    #[serde(default, deserialize_with = "stated")]
    repository_rule: Option<Rule>,
}

fn only_dotcom() -> Vec<GithubUrl> {
    vec![GithubUrl::dotcom()]
}

/// A key with nothing after it is a slip, and must not read as "no rule".
fn stated<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Rule>, D::Error> {
    let pattern = Option::<String>::deserialize(deserializer)?.unwrap_or_default();
    Rule::new(pattern.trim()).map(Some).map_err(serde::de::Error::custom)
}

/// A regular expression that must match a whole name, in any letter case.
#[derive(Clone, Debug)]
struct Rule {
    pattern: String,
    whole: Regex,
}

impl Rule {
    fn new(pattern: &str) -> Result<Self, String> {
        if pattern.is_empty() {
            return Err("a rule is empty; write a pattern, or remove the key".into());
        }
        let compile = |pattern: &str| RegexBuilder::new(pattern).case_insensitive(true).size_limit(1 << 20).build();
        // Compiled alone first, or `a)|(b` would slip out of the anchors.
        let whole = compile(pattern).and_then(|_| compile(&format!("^(?:{pattern})$")));
        let whole = whole.map_err(|error| format!("{pattern:?} is not a regular expression: {error}"))?;
        Ok(Self { pattern: pattern.into(), whole })
    }
}

impl Policy {
    pub fn parse(text: &str) -> Result<Self, String> {
        let read = serde_saphyr::from_str::<Option<Self>>(text.trim_start_matches('\u{feff}'));
        match read.map_err(|error| one_line(&error.without_snippet().to_string(), 400))? {
            None => {
                Err("it is empty; to allow every scope on github.com, write `githubUrls: [https://github.com]`".into())
            }
            Some(policy) if policy.github_urls.is_empty() => {
                Err("githubUrls is empty; list at least one GitHub".into())
            }
            Some(policy) => Ok(policy),
        }
    }

    pub fn allows_github(&self, url: &GithubUrl) -> bool {
        self.github_urls.contains(url)
    }

    /// The GitHub that `pool` uses, or would.
    pub fn github_for(&self, pool: &RunnerPool) -> Option<GithubUrl> {
        match (pool.pinned_github(), &pool.spec.github_url) {
            (Some(pinned), _) => Some(pinned),
            (None, Some(asked)) => asked.parse().ok(),
            (None, None) => self.github_urls.first().cloned(),
        }
    }

    /// Every way in which `pool` breaks the rules.
    pub fn violations(&self, pool: &RunnerPool) -> Vec<Fault> {
        let host = self.github_for(pool).filter(|url| !self.allows_github(url)).map(|url| {
            let listed: Vec<String> = self.github_urls.iter().map(ToString::to_string).collect();
            denial("spec.githubUrl", &format!("{url} is not among the policy's githubUrls ({})", listed.join(", ")))
        });
        let scope = pool.spec.scope().and_then(|scope| self.scope_violation(&scope));
        host.into_iter().chain(scope).collect()
    }

    fn scope_violation(&self, scope: &Scope) -> Option<Fault> {
        let field = match scope {
            Scope::Organization(_) => "spec.organization",
            Scope::Repository { .. } => "spec.repository",
        };
        let (key, rule, name) = match (scope, &self.organization_rule, &self.repository_rule) {
            (_, None, None) => return None,
            (Scope::Repository { .. }, _, Some(rule)) => ("repositoryRule", rule, scope.full_name()),
            (_, Some(rule), _) => ("organizationRule", rule, scope.owner().to_owned()),
            (Scope::Organization(_), None, Some(_)) => {
                return Some(denial(
                    field,
                    "the policy has a repositoryRule and no organizationRule, so it allows only repository pools",
                ));
            }
        };
        let cause = || format!("{name:?} does not match the policy's {key} {:?}", rule.pattern);
        (!rule.whole.is_match(&name)).then(|| denial(field, &cause()))
    }
}

fn denial(field: &str, cause: &str) -> Fault {
    Fault::new(field, format!("{cause}; change it, or ask an administrator to extend ConfigMap {POLICY_CONFIG_MAP}"))
}

/// The policy in force. It fails closed: a missing or broken one is never an empty one.
#[derive(Clone, Debug, Default)]
pub struct PolicyInForce {
    /// The last valid policy since the controller started.
    pub policy: Option<Policy>,
    /// Why the ConfigMap's present content is not in use.
    pub error: Option<String>,
}

impl PolicyInForce {
    /// What is in force once the ConfigMap holds `text`, or is gone.
    pub fn after(&self, text: Option<&str>) -> Self {
        match text.ok_or_else(|| "it is missing".to_owned()).and_then(Policy::parse) {
            Ok(policy) => Self { policy: Some(policy), error: None },
            Err(cause) => Self {
                policy: self.policy.clone(),
                error: Some(format!("{POLICY_KEY} in ConfigMap {POLICY_CONFIG_MAP} cannot be used: {cause}")),
            },
        }
    }

    /// The GitHub that `pool`'s credential may be sent to, if any. A pool that is denied for its
    /// scope still has one, so that its runners can be retired.
    pub fn destination(&self, pool: &RunnerPool) -> Option<GithubUrl> {
        match &self.policy {
            Some(policy) => pool.pinned_github().filter(|url| policy.allows_github(url)),
            None => last_allowed(pool),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Judgement {
    Allowed(Option<GithubUrl>),
    Denied(Vec<Fault>),
    /// There is no policy to judge a new pool by.
    Unavailable(String),
}

pub fn judge(pool: &RunnerPool, in_force: &PolicyInForce) -> Judgement {
    match (&in_force.policy, last_allowed(pool)) {
        (Some(policy), _) => match policy.violations(pool) {
            faults if faults.is_empty() => Judgement::Allowed(policy.github_for(pool)),
            faults => Judgement::Denied(faults),
        },
        (None, Some(pinned)) => Judgement::Allowed(Some(pinned)),
        (None, None) => Judgement::Unavailable(format!(
            "new pools are refused until an administrator mends the policy: {}",
            in_force.error.as_deref().unwrap_or("it has not been read yet")
        )),
    }
}

/// The pool's GitHub, if the last policy to judge it let it in. Its scope cannot have changed since.
fn last_allowed(pool: &RunnerPool) -> Option<GithubUrl> {
    let accepted = pool.status.as_ref()?.condition(ConditionType::Accepted);
    let refused = [Reason::PolicyDenied, Reason::PolicyUnavailable].map(|reason| reason.to_string());
    pool.pinned_github().filter(|_| accepted.is_none_or(|accepted| !refused.contains(&accepted.reason)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{RunnerPoolStatus, pool_from_yaml};

    fn refusals(policy: &str, spec: &str) -> String {
        Fault::join(&Policy::parse(policy).unwrap().violations(&pool_from_yaml(spec)))
    }

    #[test]
    fn rules_match_whole_names_in_any_case() {
        let both = "organizationRule: acme\nrepositoryRule: acme/a-.*";
        for (policy, spec, refused_by) in [
            ("{}", "organization: anyone", None),
            ("organizationRule: acme|labs", "organization: ACME", None),
            ("organizationRule: acme|labs", "organization: acme-evil", Some("organizationRule")),
            ("organizationRule: acme|labs", "organization: evil-labs", Some("organizationRule")),
            ("organizationRule: acme", "repository: acme/app", None),
            ("organizationRule: acme", "repository: evil/acme", Some("organizationRule")),
            (both, "repository: acme/A-1", None),
            (both, "repository: acme/b-1", Some("repositoryRule")),
            ("repositoryRule: acme/.*", "organization: acme", Some("no organizationRule")),
            ("{}", "{organization: acme, githubUrl: 'https://GitHub.com/'}", None),
            ("{}", "{organization: acme, githubUrl: 'https://github.com.evil.example'}", Some("githubUrls")),
        ] {
            let text = refusals(policy, spec);
            assert!(refused_by.map_or(text.is_empty(), |rule| text.contains(rule)), "{policy} / {spec}: {text}");
        }
    }

    #[test]
    fn reads_a_policy_as_editors_save_it() {
        for policy in [
            "\u{feff}organizationRule: acme\r\n",
            "---\norganizationRule: >\n  acme\n\n",
            r#"{"organizationRule": "acme"}"#,
        ] {
            assert_eq!(refusals(policy, "organization: acme"), "");
            assert_ne!(refusals(policy, "organization: evil"), "");
        }
    }

    #[test]
    fn a_slip_is_an_error_and_never_an_open_door() {
        for (policy, named) in [
            ("", "empty"),
            ("# nothing", "empty"),
            ("organisationRule: acme", "organisationRule"),
            ("organizationRule:", "empty"),
            ("organizationRule: 'a)|(b'", "not a regular expression"),
            ("organizationRule: a\norganizationRule: b", "duplicate"),
            ("githubUrls: []", "githubUrls"),
            ("githubUrls: [github.com]", "such as https://github.com"),
        ] {
            let error = Policy::parse(policy).unwrap_err();
            assert!(error.contains(named), "{policy}: {error}");
        }
    }

    #[test]
    fn a_broken_or_deleted_policy_keeps_the_last_good_one() {
        let good = PolicyInForce::default().after(Some("organizationRule: acme"));
        for in_force in [good.after(Some("oops: 1")), good.after(None)] {
            assert!(in_force.error.is_some());
            assert!(matches!(judge(&pool_from_yaml("organization: evil"), &in_force), Judgement::Denied(_)));
            assert!(matches!(judge(&pool_from_yaml("organization: acme"), &in_force), Judgement::Allowed(_)));
        }
    }

    #[test]
    fn with_no_policy_only_existing_pools_run() {
        let none = PolicyInForce::default().after(None);
        let mut pool = pool_from_yaml("organization: acme");
        assert!(matches!(judge(&pool, &none), Judgement::Unavailable(_)));
        pool.status = Some(RunnerPoolStatus { github_url: Some("https://git.example".into()), ..Default::default() });
        assert!(matches!(judge(&pool, &none), Judgement::Allowed(_)));
        assert!(none.destination(&pool).is_some());
        assert_eq!(none.after(Some("{}")).destination(&pool), None, "a host that is struck off gets no credential");

        let denied = "{type: Accepted, status: 'False', reason: PolicyDenied, message: '', lastTransitionTime: '2026-01-01T00:00:00Z'}";
        pool.status.as_mut().unwrap().conditions.push(serde_saphyr::from_str(denied).unwrap());
        assert!(matches!(judge(&pool, &none), Judgement::Unavailable(_)) && none.destination(&pool).is_none());
    }

    #[test]
    fn the_shipped_policies_are_valid() {
        let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/webhooks/policies");
        let texts: Vec<_> = std::fs::read_dir(examples)
            .unwrap()
            .map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap())
            .collect();
        assert!(!texts.is_empty());
        texts.iter().for_each(|text| drop(Policy::parse(text).unwrap()));
    }
}
