//! Connects Paddock's crates to the testbed's simulators, in one process and with no socket.

#![allow(dead_code, reason = "each crate uses some of this")]

use std::{sync::Arc, time::Duration};

use hyper::body::Bytes;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, api::Patch};
use paddock_api::{RunnerPool, RunnerPoolStatus, names::FINALIZER, policy::PolicyInForce};
use paddock_runtime::{Clock, Http, Live, NoAnswer, write};
use testbed::{
    control::{Credentials, Fault, Order},
    in_process::{BUILDKITE, InProcess, ORIGIN},
};

use crate::fixtures::pool_from_yaml;

pub struct World {
    pub testbed: InProcess,
    /// A GitHub App, which Secret `ci/github-credentials` holds.
    pub app: Credentials,
    pub policy: Live<PolicyInForce>,
}

struct Simulators(InProcess);

#[async_trait::async_trait]
impl Http for Simulators {
    async fn send(
        &self,
        mut request: http::Request<Bytes>,
        limit: Duration,
    ) -> Result<http::Response<Bytes>, NoAnswer> {
        // The real client adds this header, and GitHub refuses a request without it.
        request.headers_mut().entry(http::header::USER_AGENT).or_insert(paddock_runtime::USER_AGENT.parse().unwrap());
        tokio::time::timeout(limit, self.0.send(request)).await.map_err(|_| NoAnswer("timed out".into()))
    }
}

pub fn clock() -> Clock {
    Clock::new(testbed::now)
}

/// A pool that the reconciler has seen, and bound to the simulator.
pub fn live_pool(fields: &str) -> RunnerPool {
    let has_scope =
        ["organization", "repository", "enterprise", "buildkite"].iter().any(|scope| fields.contains(scope));
    let mut pool = pool_from_yaml(&format!("{{{}{fields}}}", if has_scope { "" } else { "organization: acme, " }));
    pool.metadata.finalizers = Some(vec![FINALIZER.into()]);
    let (github_url, endpoint) = (Some(ORIGIN.into()), Some(BUILDKITE.into()));
    pool.status = Some(RunnerPoolStatus { github_url, endpoint, ..Default::default() });
    pool
}

pub fn secret<K: AsRef<str>, V: AsRef<str>>(values: impl IntoIterator<Item = (K, V)>) -> Secret {
    let data = values.into_iter().map(|(key, value)| (key.as_ref().into(), ByteString(value.as_ref().into())));
    Secret { data: Some(data.collect()), ..Secret::default() }
}

impl World {
    pub async fn start() -> Self {
        let testbed = InProcess::start();
        let world = Self { app: testbed.order(Order::NewApp), testbed, policy: Live::default() };
        world.set_policy("");
        world.store("ci", "github-credentials", secret(&world.app.secret)).await;
        world
    }

    pub fn http(&self) -> Arc<dyn Http> {
        Arc::new(Simulators(self.testbed.clone()))
    }

    pub fn set_policy(&self, rules: &str) {
        let in_force = PolicyInForce::default().after(Some(&format!("{{githubUrls: ['{ORIGIN}'], {rules}}}")));
        assert_eq!(in_force.error, None);
        self.policy.store(Arc::new(in_force));
    }

    /// Creates or replaces a Secret.
    pub async fn store(&self, namespace: &str, name: &str, secret: Secret) {
        let secrets = Api::<Secret>::namespaced(self.testbed.kubernetes(), namespace);
        write::delete_with(&secrets, name, Default::default()).await.unwrap();
        secrets.patch(name, &write::as_paddock(), &Patch::Apply(secret)).await.unwrap();
    }

    pub fn misbehave(&self, fault: Fault) {
        self.testbed.order(Order::Misbehave { fault, account: None, lasting: None })
    }

    pub fn behave(&self) {
        self.testbed.order(Order::Behave { account: None })
    }

    /// The statuses of the REST calls so far whose path ends so.
    pub fn statuses(&self, ending: &str) -> Vec<u16> {
        self.testbed
            .state()
            .requests
            .iter()
            .filter(|call| call.path.ends_with(ending))
            .map(|call| call.status)
            .collect()
    }
}
