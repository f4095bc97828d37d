//! The one place that decides whether a pool may use its credential, for what, and where that may be sent.

use std::{collections::BTreeMap, sync::Arc};

use kube::Client;
use paddock_api::{
    ClusterId, CredentialSource, OwnerLabel, Reason, RegistrationKind, RunnerPool, names,
    policy::{PolicyInForce, evaluate},
};
use paddock_github::{Clients, Priority};
use paddock_runtime::{Clock, Error, Http, Live, TtlCache};
use tokio::sync::OnceCell;

use crate::{
    Quotas,
    admitted::Admitted,
    github::{CredentialRef, GithubAccount, Jit, ScaleSet, Shared, Token},
    provider::Provider,
};

/// What the caller wants the credential for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Keeping registration working, and registering runners.
    Serve,
    FindJobs,
    Rerun,
    /// Cloning a task's source.
    ReadSource,
    /// Deleting runners and all else that a pool has made.
    CleanUp,
    /// Comparing the provider's runners with the pods, and deleting those that are left over.
    Sweep,
    /// Answering a CLI user, who is allowed to read the credential anyway.
    Inspect,
}

pub struct Config {
    pub client: Client,
    pub http: Arc<dyn Http>,
    pub quotas: Arc<Quotas>,
    pub policy: Live<PolicyInForce>,
    /// The controller's namespace.
    pub namespace: String,
    /// The name of this replica.
    pub replica: String,
    /// Outside the controller this is `None`, and a pool's owner label is read from its status.
    pub cluster: Option<ClusterId>,
    pub clock: Clock,
}

#[derive(Clone)]
pub struct Providers {
    policy: Live<PolicyInForce>,
    cluster: Option<ClusterId>,
    github: Arc<Shared>,
}

impl Providers {
    pub fn new(Config { client, http, quotas, policy, namespace, replica, cluster, clock }: Config) -> Self {
        let clients = Clients::new(http, quotas, clock.clone());
        let last_access = TtlCache::new(&clock);
        Self { policy, cluster, github: Arc::new(Shared { client, clients, last_access, namespace, replica, clock }) }
    }

    /// A pool that the policy denies is admitted only to clean up, and to be inspected.
    pub fn admit(&self, pool: &Arc<RunnerPool>, purpose: Purpose) -> Result<Admitted, Error> {
        let policy = self.policy.load();
        let decision = evaluate(pool, &policy);
        let is_live = pool.has_finalizer() && !pool.is_deleting() && pool.pinned_github().is_some();
        match purpose {
            Purpose::CleanUp | Purpose::Sweep | Purpose::Inspect => {}
            _ if decision.permit().is_none() => return Err(denied("the policy denies the pool")),
            Purpose::ReadSource if pool.spec.shared_credential.is_some() => {
                return Err(denied("a shared credential is lent for runners, and not for reading code"));
            }
            Purpose::Serve | Purpose::FindJobs if !is_live => {
                return Err(Error::not_ready("the pool is new, or is being deleted"));
            }
            Purpose::Serve | Purpose::FindJobs | Purpose::Rerun | Purpose::ReadSource => {}
        }
        let is_urgent = !matches!(purpose, Purpose::FindJobs | Purpose::Rerun | Purpose::Sweep);
        let account = Arc::new(GithubAccount {
            pool: pool.clone(),
            cap: decision.cap(pool),
            owner: self.owner_label(pool),
            credential: self.locate_credential(pool, &policy),
            priority: if is_urgent { Priority::Urgent } else { Priority::Background },
            shared: self.github.clone(),
            access: OnceCell::new(),
        });
        let provider = |kind| -> Box<dyn Provider> {
            match kind {
                RegistrationKind::Token => Box::new(Token(account.clone())),
                RegistrationKind::Jit => Box::new(Jit(account.clone())),
                RegistrationKind::ScaleSet => Box::new(ScaleSet(account.clone())),
            }
        };
        let providers = RegistrationKind::ALL.map(|kind| (kind, provider(kind))).into();
        Ok(Admitted { pool: pool.clone(), providers, account, clock: self.github.clock.clone() })
    }

    /// Groups the pools by account. A pool with no usable credential is left out, since its conditions report that.
    pub async fn admit_by_account<P>(
        &self,
        pools: Vec<P>,
        object: fn(&P) -> &Arc<RunnerPool>,
        purpose: Purpose,
    ) -> Vec<Vec<(P, Admitted)>> {
        let mut groups = BTreeMap::<String, Vec<_>>::new();
        for pool in pools {
            let Ok(admitted) = self.admit(object(&pool), purpose) else { continue };
            let Ok(id) = admitted.account.id().await else { continue };
            groups.entry(id).or_default().push((pool, admitted));
        }
        groups.into_values().collect()
    }

    /// Returns all of a pool that listening depends on. A listener goes on for as long as this stays the same.
    pub fn listener_inputs(&self, pool: &RunnerPool) -> impl PartialEq + use<> {
        let (status, decision) = (pool.stored_status(), evaluate(pool, &self.policy.load()));
        (
            pool.id().to_owned(),
            pool.metadata.generation,
            status.registrations.clone(),
            status.scale_set_labels.clone(),
            decision,
        )
    }

    pub fn owner_label(&self, pool: &RunnerPool) -> OwnerLabel {
        // A scale set pool's status has no owner label. The CLI then gets a placeholder, which no runner has.
        let stored = pool.stored_status().owner_label.clone().filter(|_| self.cluster.is_none());
        stored
            .unwrap_or_else(|| OwnerLabel::new(self.cluster.as_ref().unwrap_or(&ClusterId(String::new())), &pool.key()))
    }

    /// Whether a change of this Secret matters to the pool's providers.
    pub fn reads_secret(&self, pool: &RunnerPool, namespace: &str, name: &str) -> bool {
        let is_beside_pool = pool.metadata.namespace.as_deref() == Some(namespace);
        let is_credential = match pool.spec.credential() {
            CredentialSource::Own(own) => own == name && is_beside_pool,
            CredentialSource::Shared(shared) => shared == name && namespace == self.github.namespace,
        };
        is_credential
            || is_beside_pool && name.strip_prefix(names::TOKEN_SECRET_PREFIX) == pool.metadata.name.as_deref()
    }

    /// An error from here is reported only when the credential is used, because some cleanup needs no credential.
    fn locate_credential(&self, pool: &RunnerPool, policy: &PolicyInForce) -> Result<CredentialRef, Error> {
        let (Some(github), Some(scope)) = (policy.destination(pool), pool.spec.scope()) else {
            return Err(denied(
                "the pool's GitHub is not among the policy's githubUrls, so its credential is not used",
            ));
        };
        let own_namespace = &self.github.namespace;
        let (namespace, name, shown) = match pool.spec.credential() {
            CredentialSource::Own(name) => (pool.key().namespace, name, name.to_owned()),
            CredentialSource::Shared(name) if policy.allows_shared_credential(pool) => {
                (own_namespace.clone(), name, format!("{own_namespace}/{name}"))
            }
            CredentialSource::Shared(_) => {
                return Err(denied("the policy does not lend spec.sharedCredential to this pool"));
            }
        };
        Ok(CredentialRef { namespace, name: name.into(), shown, github, scope })
    }
}

fn denied(why: &str) -> Error {
    Error::new(Reason::PolicyDenied, why)
}
