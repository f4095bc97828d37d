//! Turns a grant into what its holder shows to the store.

use chrono::TimeDelta;
use paddock_api::names::{port, system};
use paddock_core::cache::Grant;
use paddock_protocol::cache::Access;
use paddock_runtime::{Clock, Signer, store_credentials::grant_signer};

/// A pod that has ended can use the cache for no longer than this.
const LIFETIME_SECONDS: u32 = 300;

pub struct GrantSigner {
    signer: Signer,
    origin: String,
    clock: Clock,
}

impl GrantSigner {
    pub fn new(store_token: &str, namespace: &str, clock: &Clock) -> Self {
        let origin = format!("https://{}:{}", system::service_host(system::STORE, namespace), port::CACHE);
        Self { signer: grant_signer(store_token), origin, clock: clock.clone() }
    }

    pub fn sign(&self, grant: &Grant) -> Access {
        let grant = self.signer.sign(grant, self.clock.now() + TimeDelta::seconds(LIFETIME_SECONDS.into()));
        Access { origin: self.origin.clone(), grant, seconds: LIFETIME_SECONDS }
    }
}
