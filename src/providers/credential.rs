//! Where a pool's credential is kept.

use paddock_api::Reason;
use paddock_runtime::Error;

/// The Secret that `Providers::admit` has allowed a pool to use.
#[derive(Clone)]
pub struct SecretRef {
    pub namespace: String,
    pub name: String,
    /// How messages name the Secret.
    pub shown: String,
}

impl SecretRef {
    /// `keys` are the flags with which kubectl would fill the Secret.
    pub fn not_found(&self, keys: &str) -> Error {
        let Self { namespace, name, shown } = self;
        let cure = format!("kubectl -n {namespace} create secret generic {name} {keys}");
        Error::new(Reason::SecretNotFound, format!("Secret {shown} does not exist; create it: {cure}"))
    }
}
