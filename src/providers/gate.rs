//! The one place that decides whether a pool may use its credential, for what, and where that may be sent.

use std::{collections::BTreeMap, sync::Arc};

use kube::Client;
use paddock_api::{
    ClusterId, CredentialSource, OwnerLabel, PoolKey, Reason, RegistrationKind, RunnerPool, Server, names,
    policy::{PolicyInForce, evaluate},
};
use paddock_github::{Clients, Priority};
use paddock_runtime::{Clock, Error, Http, Live, TtlCache};
use tokio::sync::OnceCell;

use crate::{
    Quotas,
    admitted::Admitted,
    buildkite::{QueueAccount, Stacks},
    credential::SecretRef,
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
    /// Checking whose token a job has, before it may use the cache.
    Cache,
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
    stacks: Arc<Stacks>,
}

impl Providers {
    pub fn new(Config { client, http, quotas, policy, namespace, replica, cluster, clock }: Config) -> Self {
        let stacks = Arc::new(Stacks::new(client.clone(), http.clone(), policy.clone(), clock.clone()));
        let clients = Clients::new(http, quotas, clock.clone());
        let last_access = TtlCache::new(&clock);
        let github = Arc::new(Shared { client, clients, last_access, namespace, replica, clock });
        Self { policy, cluster, github, stacks }
    }

    /// A pool that the policy denies is admitted only to clean up, and to be inspected.
    pub fn admit(&self, pool: &Arc<RunnerPool>, purpose: Purpose) -> Result<Admitted, Error> {
        let policy = self.policy.load();
        let decision = evaluate(pool, &policy);
        let is_live = pool.has_finalizer() && !pool.is_deleting() && pool.pinned_server().is_some();
        match purpose {
            Purpose::CleanUp | Purpose::Sweep | Purpose::Inspect => {}
            _ if decision.permit().is_none() => return Err(denied("the policy denies the pool")),
            Purpose::ReadSource if pool.spec.shared_credential.is_some() => {
                return Err(denied("a shared credential is lent for runners, and not for reading code"));
            }
            Purpose::Serve | Purpose::FindJobs if !is_live => {
                return Err(Error::not_ready("the pool is new, or is being deleted"));
            }
            Purpose::Serve | Purpose::FindJobs | Purpose::Rerun | Purpose::ReadSource | Purpose::Cache => {}
        }
        let (located, clock) = (self.locate_credential(pool, &policy), self.github.clock.clone());
        if let Some(spec) = &pool.spec.buildkite {
            let account = Arc::new(QueueAccount::new(pool, spec, self.owner_label(pool), located, &self.stacks));
            let providers = vec![(RegistrationKind::Buildkite, Box::new(account.clone()) as Box<dyn Provider>)];
            return Ok(Admitted {
                pool: pool.clone(),
                providers,
                account: account.clone(),
                queue: Some(account),
                clock,
            });
        }
        let credential = located.and_then(|(secret, server)| match (server, pool.spec.scope()) {
            (Server::Github(github), Some(scope)) => Ok(CredentialRef { secret, github, scope }),
            _ => Err(denied("the pool has no valid scope, so its credential is not used")),
        });
        let is_urgent = !matches!(purpose, Purpose::FindJobs | Purpose::Rerun | Purpose::Sweep | Purpose::Cache);
        let account = Arc::new(GithubAccount {
            pool: pool.clone(),
            cap: decision.cap(pool),
            owner: self.owner_label(pool),
            credential,
            priority: if is_urgent { Priority::Urgent } else { Priority::Background },
            shared: self.github.clone(),
            access: OnceCell::new(),
        });
        let providers: Vec<(_, Box<dyn Provider>)> = vec![
            (RegistrationKind::Token, Box::new(Token(account.clone()))),
            (RegistrationKind::Jit, Box::new(Jit(account.clone()))),
            (RegistrationKind::ScaleSet, Box::new(ScaleSet(account.clone()))),
        ];
        Ok(Admitted { pool: pool.clone(), providers, account, queue: None, clock })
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
    pub fn listener_inputs(&self, pool: &RunnerPool) -> impl PartialEq + Send + Sync + use<> {
        let (status, decision) = (pool.stored_status(), evaluate(pool, &self.policy.load()));
        (
            pool.id().to_owned(),
            pool.metadata.generation,
            status.registrations.clone(),
            status.scale_set_labels.clone(),
            (pool.has_finalizer(), pool.pinned_server()),
            decision,
        )
    }

    pub fn owner_label(&self, pool: &RunnerPool) -> OwnerLabel {
        // A scale set pool's status has no owner label. The CLI then gets a placeholder, which no runner has.
        let stored = pool.stored_status().owner_label.clone().filter(|_| self.cluster.is_none());
        // An organization may have only 30 stacks, so the pools that use one Secret share one.
        let owner = match (pool.spec.credential(), &pool.spec.buildkite) {
            (_, None) => pool.key(),
            (CredentialSource::Own(name), _) => PoolKey::new(&pool.key().namespace, name),
            (CredentialSource::Shared(name), _) => PoolKey::new(&self.github.namespace, name),
        };
        stored.unwrap_or_else(|| OwnerLabel::new(self.cluster.as_ref().unwrap_or(&ClusterId(String::new())), &owner))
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
    fn locate_credential(&self, pool: &RunnerPool, policy: &PolicyInForce) -> Result<(SecretRef, Server), Error> {
        let service = pool.spec.capabilities().service;
        let unlisted =
            || denied(&format!("the policy does not list the pool's {service}, so its credential is not used"));
        let server = policy.destination(pool).ok_or_else(unlisted)?;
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
        Ok((SecretRef { namespace, name: name.into(), shown }, server))
    }
}

fn denied(why: &str) -> Error {
    Error::new(Reason::PolicyDenied, why)
}
