//! The permissions with which a pod's service account would let a job read the pool's GitHub credential.

use k8s_openapi::api::core::v1::{PodSpec, Volume};
use paddock_api::{CredentialSource, Explanation, Reason, RunnerPool, names};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Permission {
    pub verb: &'static str,
    pub resource: &'static str,
    pub namespace: String,
    pub name: Option<String>,
}

/// The service account whose token for the Kubernetes API a job would have. `pod` is a template or a live pod.
pub fn account_with_a_token(pod: &PodSpec) -> Option<&str> {
    let has_api_token = |volume: &Volume| {
        let sources = volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten());
        sources
            .filter_map(|it| it.service_account_token.as_ref())
            .any(|it| it.audience.as_deref().unwrap_or_default().is_empty())
    };
    // The API server has added the token's volume to a live pod, if its service account allows that.
    let will_get_one = pod.node_name.is_none() && pod.automount_service_account_token != Some(false);
    let account = pod.service_account_name.as_deref().or(pod.service_account.as_deref()).unwrap_or("default");
    (will_get_one || pod.volumes.iter().flatten().any(has_api_token)).then_some(account)
}

/// Whoever may create a pod can mount any Secret of its namespace, so that permission counts too.
pub fn permissions(pool: &RunnerPool, controller_namespace: &str) -> Vec<Permission> {
    let key = pool.key();
    let (namespace, credential) = match pool.spec.credential() {
        CredentialSource::Own(name) => (key.namespace.as_str(), name),
        CredentialSource::Shared(name) => (controller_namespace, name),
    };
    let token = pool.spec.capabilities().stores_token.then(|| names::token_secret(&key.name));
    let secrets = [credential.to_owned()].into_iter().chain(token);
    let reads = secrets.flat_map(|name| ["get", "list", "watch"].map(|verb| (verb, "secrets", Some(name.clone()))));
    let all = reads.chain([("create", "pods", None)]);
    all.map(|(verb, resource, name)| Permission { verb, resource, namespace: namespace.into(), name }).collect()
}

impl Permission {
    pub fn explain(&self, account: &str) -> Explanation {
        let Self { verb, namespace, .. } = self;
        let what = self
            .name
            .as_ref()
            .map_or_else(|| "pods, which can mount any Secret,".into(), |name| format!("Secret {name}"));
        let message = format!(
            "service account {account} may {verb} {what} in namespace {namespace}, so any job could administer your runners; remove that permission or the pod's token, or use a sharedCredential that the account cannot reach. Paddock itself needs no permission in the pod, even for container jobs"
        );
        Explanation::new(Reason::CredentialExposed, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pool_from_yaml;

    #[test]
    fn only_a_token_for_the_api_counts() {
        let token =
            |more| format!("volumes: [{{name: t, projected: {{sources: [{{serviceAccountToken: {{{more}}}}}]}}}}]");
        for (pod, expected) in [
            ("serviceAccountName: a".into(), Some("a")),
            ("serviceAccountName: a, automountServiceAccountToken: false".into(), None),
            (format!("automountServiceAccountToken: false, {}", token("path: t")), Some("default")),
            (format!("nodeName: node, serviceAccountName: a, {}", token("audience: sts.amazonaws.com")), None),
        ] {
            let pod: String = pod;
            assert_eq!(
                account_with_a_token(&serde_saphyr::from_str(&format!("{{{pod}}}")).unwrap()),
                expected,
                "{pod}"
            );
        }
    }

    #[test]
    fn a_shared_credential_is_looked_for_in_the_controllers_namespace() {
        let pool = pool_from_yaml("{organization: acme, registration: JIT, sharedCredential: app}");
        let all = permissions(&pool, "system");
        assert!(all.len() == 4 && all.iter().all(|it| it.namespace == "system"), "{all:?}");
    }
}
