//! The providers against the testbed's GitHub simulator, with paused time.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use paddock_api::{ClusterId, Explanation, OwnerLabel, Reason, RegistrationKind, RunnerPool};
use paddock_core::{pod::RunnerPod, provider::Deletion};
use paddock_protocol::{Architecture, Registration};
use paddock_runtime::{Error, Retry};
use testbed::control::{Credentials, Fault, Order};
use tokio::time::{sleep, timeout};

use crate::{
    Quotas,
    admitted::Admitted,
    gate::{Config, Providers, Purpose},
    in_process::{World, clock, live_pool, secret},
    provider::RunnerIdentity,
    state::ProviderState,
};

pub fn providers(world: &World) -> Providers {
    Providers::new(Config {
        client: world.testbed.kubernetes(),
        http: world.http(),
        quotas: Quotas::new(clock(), || {}),
        policy: world.policy.clone(),
        namespace: "paddock-system".into(),
        replica: "leader".into(),
        cluster: Some(ClusterId("here".into())),
        clock: clock(),
    })
}

/// A pool, and the leader's state for it.
struct Served {
    providers: Providers,
    pool: Arc<RunnerPool>,
    state: ProviderState,
}

impl Served {
    fn new(providers: &Providers, name: &str, fields: &str) -> Self {
        let mut pool = live_pool(fields);
        pool.metadata.name = Some(name.into());
        Self { providers: providers.clone(), pool: Arc::new(pool), state: ProviderState::new(|| {}) }
    }

    fn admit(&self, purpose: Purpose) -> Admitted {
        self.providers.admit(&self.pool, purpose).unwrap()
    }

    /// Maintains the pool as the controller would, and returns the problem that is left.
    async fn maintain_for(&self, seconds: u64) -> Option<Explanation> {
        let for_ever = async {
            loop {
                sleep(clock().until(self.admit(Purpose::Serve).maintain(&self.state).await)).await;
            }
        };
        let Err(_) = timeout(Duration::from_secs(seconds), for_ever).await;
        self.state.credential().unwrap().problem
    }

    async fn register(&self, name: &str) -> Result<Registration, Error> {
        let labels = self.pool.runner_labels();
        let runner = RunnerIdentity {
            name: name.into(),
            labels,
            default_labels: true,
            group: None,
            architecture: Architecture::X64,
        };
        self.admit(Purpose::Serve).provider(self.pool.spec.registration).register(&runner).await
    }
}

async fn one_pool(fields: &str) -> (World, Served) {
    let world = World::start().await;
    let pool = Served::new(&providers(&world), "build", fields);
    (world, pool)
}

#[track_caller]
fn assert_says(problem: Option<Explanation>, reason: Reason, cure: &str) {
    assert!(problem.as_ref().is_some_and(|it| it.reason == reason && it.message.contains(cure)), "{problem:?}");
}

#[tokio::test(start_paused = true)]
async fn each_bad_secret_has_its_reason_and_heals() {
    let (world, pool) = one_pool("credentialSecretName: own").await;
    let id = &world.app.secret["app-id"];
    let anothers_key = &world.testbed.order::<Credentials>(Order::NewApp).secret["app-private-key"];
    assert_says(
        pool.maintain_for(1).await,
        Reason::SecretNotFound,
        "Secret own does not exist; create it: kubectl -n ci create secret",
    );
    for (values, reason, cure) in [
        (vec![("app-id", id)], Reason::SecretKeyMissing, "add the .pem file"),
        (
            vec![("app-id", id), ("app-private-key", anothers_key)],
            Reason::CredentialRejected,
            "a current key of that App",
        ),
    ] {
        world.store("ci", "own", secret(values)).await;
        assert_says(pool.maintain_for(1).await, reason, cure);
        world.store("ci", "own", secret(&world.app.secret)).await;
        assert_eq!(pool.maintain_for(1).await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cure_at_github_is_noticed_within_seconds_and_later_within_a_minute() {
    for (fault, reason, cure) in [
        (Fault::Uninstalled, Reason::AppNotInstalled, "install the App"),
        (Fault::NoPermission, Reason::PermissionDenied, "Self-hosted runners (write)"),
    ] {
        let (world, pool) = one_pool("").await;
        world.misbehave(fault);
        assert_says(pool.maintain_for(60).await, reason, cure);
        world.behave();
        assert_eq!(pool.maintain_for(3).await, None);
    }
    let (world, pool) = one_pool("").await;
    let others = ["a", "b"].map(|name| Served::new(&pool.providers, name, ""));
    world.misbehave(Fault::NoPermission);
    let calls_within = async |seconds| {
        let before = world.statuses("/registration-token").len();
        join_all(others.iter().chain([&pool]).map(|it| it.maintain_for(seconds))).await;
        world.statuses("/registration-token").len() - before
    };
    // Each pool makes its own first call. After those, the pools share one call every 2 s.
    let (close_watch, afterwards) = (calls_within(15 * 60).await, calls_within(10 * 60).await);
    assert!(
        (400..=3 + 450).contains(&close_watch) && (10..=11).contains(&afterwards),
        "three pools: {close_watch}, {afterwards}"
    );
    world.behave();
    assert_eq!(pool.maintain_for(61).await, None);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_organization_is_named_as_such() {
    let (_world, pool) = one_pool("organization: amce").await;
    assert_says(pool.maintain_for(1).await, Reason::OrganizationNotFound, "no account named amce; check the spelling");
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_asked_about_less_and_less() {
    let (world, pool) = one_pool("").await;
    world.misbehave(Fault::Outage);
    assert_says(pool.maintain_for(184).await, Reason::GitHubUnavailable, "; Paddock keeps trying");
    let times: Vec<_> = world.testbed.state().requests.iter().map(|call| call.at).collect();
    let waits: Vec<_> = times.windows(2).map(|pair| (pair[1] - pair[0]).as_seconds_f64()).collect();
    // The jitter takes up to a quarter off each wait.
    let fits = |(wait, full): (&f64, f64)| (full * 0.75..full + 0.5).contains(wait);
    assert!(waits.len() >= 8 && waits.iter().zip([1., 2., 4., 8., 16., 32., 60., 60.]).all(fits), "{waits:?}");
}

#[tokio::test(start_paused = true)]
async fn a_stored_token_stays_valid_although_githubs_clock_is_ahead() {
    let (world, pool) = one_pool("").await;
    world.misbehave(Fault::ClockSkew);
    for _ in 0..4 {
        assert_eq!(pool.maintain_for(3600).await, None);
        let left = pool.state.credential().unwrap().expires_at.unwrap() - testbed::now();
        assert!((26..=60).contains(&left.num_minutes()) && pool.register("pod").await.is_ok(), "{left}");
    }
    assert!((7..=10).contains(&world.statuses("/registration-token").len()));
}

#[tokio::test(start_paused = true)]
async fn a_stored_token_outlives_its_credential_and_goes_with_its_provider() {
    let (world, mut pool) = one_pool("").await;
    assert_eq!(pool.register("pod").await.err().map(|error| error.retry), Some(Retry::NotReady));
    pool.maintain_for(1).await;
    world.store("ci", "github-credentials", Secret::default()).await;
    assert!(pool.maintain_for(1).await.is_some() && pool.register("pod").await.is_ok());

    Arc::make_mut(&mut pool.pool).spec.registration = RegistrationKind::Jit;
    pool.maintain_for(1).await;
    assert!(pool.state.credential().unwrap().expires_at.is_none());
    assert_eq!(world.testbed.objects::<Secret>("secrets").len(), 1, "only the credential is left");
}

#[tokio::test(start_paused = true)]
async fn pools_with_copies_of_a_credential_share_its_tokens() {
    let (world, pool) = one_pool("").await;
    let copy = [
        ("github_app_id", &world.app.secret["app-id"]),
        ("github_app_private_key", &world.app.secret["app-private-key"]),
    ];
    world.store("ci", "copy", secret(copy)).await;
    let others = ["a", "b", "c"].map(|name| Served::new(&pool.providers, name, "credentialSecretName: copy"));
    join_all(others.iter().chain([&pool]).map(|it| it.maintain_for(40 * 60))).await;
    let secrets = world.testbed.objects::<Secret>("secrets");
    let tokens: Vec<_> = secrets.iter().filter_map(|it| it.data.as_ref()?.get("token")).collect();
    assert!(tokens.len() == 4 && tokens.iter().all(|token| *token == tokens[0]));
    assert_eq!(world.statuses("/installation").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn no_call_comes_before_a_rate_limit_ends() {
    for fault in [Fault::SecondaryRateLimit, Fault::RateLimit] {
        let (world, pool) = one_pool("").await;
        world.testbed.order::<()>(Order::Misbehave { fault, account: None, lasting: Some(Duration::from_secs(50)) });
        assert_says(pool.maintain_for(40).await, Reason::RateLimited, "resumes at");
        assert_eq!(pool.maintain_for(15).await, None);
        assert_eq!(world.statuses("").iter().filter(|status| **status >= 400).count(), 1, "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_just_in_time_pool_registers_runners_while_the_core_quota_is_empty() {
    let (world, pool) = one_pool("registration: JIT").await;
    pool.maintain_for(1).await;
    world.misbehave(Fault::RateLimit);
    assert_eq!(pool.admit(Purpose::CleanUp).account.runners().await.unwrap_err().reason, Reason::RateLimited);
    assert_eq!(pool.maintain_for(40 * 60).await, None);
    assert!(pool.register("pod").await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn work_that_no_job_waits_for_gives_way_when_the_quota_is_low() {
    let (world, pool) = one_pool("registration: JIT").await;
    world.testbed.order::<()>(Order::Spend { account: world.app.account, leaving: 100 });
    pool.maintain_for(1).await;
    for (purpose, goes_on) in
        [(Purpose::Sweep, false), (Purpose::FindJobs, false), (Purpose::Rerun, false), (Purpose::CleanUp, true)]
    {
        assert_eq!(pool.admit(purpose).account.runners().await.is_ok(), goes_on, "{purpose:?}");
    }
    assert!(pool.register("pod").await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_runner_is_the_pools_only_by_this_clusters_owner_label() {
    let (world, pool) = one_pool("registration: JIT").await;
    for (name, cluster) in [("ours", "here"), ("theirs", "there")] {
        let owner = OwnerLabel::new(&ClusterId(cluster.into()), &pool.pool.key());
        world.testbed.order::<()>(Order::AddRunner {
            name: name.into(),
            labels: vec!["ci/build".into(), owner.as_str().to_uppercase()],
        });
    }
    let admitted = pool.admit(Purpose::CleanUp);
    for (name, expected) in [("theirs", None), ("ours", Some(Deletion::Gone)), ("ours", None)] {
        assert_eq!(admitted.retire(&RunnerPod { name: name.into(), ..RunnerPod::default() }).await.unwrap(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_denied_pool_is_admitted_only_to_clean_up() {
    let (world, pool) = one_pool("").await;
    world.set_policy("organizationRule: other");
    for purpose in [Purpose::Serve, Purpose::FindJobs, Purpose::Rerun, Purpose::ReadSource] {
        assert_eq!(
            pool.providers.admit(&pool.pool, purpose).err().map(|it| it.reason),
            Some(Reason::PolicyDenied),
            "{purpose:?}"
        );
    }
    assert!(pool.admit(Purpose::CleanUp).account.runners().await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_shared_credential_reads_no_source_and_goes_only_to_a_pool_that_it_is_lent_to() {
    let (world, pool) = one_pool("registration: JIT, sharedCredential: app").await;
    world.store("paddock-system", "app", secret(&world.app.secret)).await;
    assert_eq!(pool.admit(Purpose::CleanUp).account.runners().await.unwrap_err().reason, Reason::PolicyDenied);
    world.set_policy("namespaces: [{match: ci, sharedCredentials: [app]}]");
    assert!(pool.register("pod").await.is_ok() && pool.providers.admit(&pool.pool, Purpose::ReadSource).is_err());
}

#[tokio::test(start_paused = true)]
async fn failures_from_before_a_session_was_opened_do_not_end_it() {
    let (world, pool) = one_pool("registration: ScaleSet").await;
    let listen = async || pool.admit(Purpose::Serve).listen(&pool.state, sleep(Duration::from_secs(10))).await;
    let session = || pool.state.listener().and_then(|listener| listener.set?.session);
    world.misbehave(Fault::Outage);
    for _ in 0..5 {
        assert!(listen().await.is_some());
    }
    world.behave();
    assert_eq!(listen().await, None);
    let first = session();
    assert_eq!(listen().await, None);
    assert!(first.is_some() && session() == first, "{first:?} became {:?}", session());
}
