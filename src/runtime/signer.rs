//! Signs a value so that it can pass through a job's hands, and come back unchanged and in time.

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use paddock_api::Time;
use paddock_protocol::text::fingerprint;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub struct Signer(String);

#[derive(Serialize, Deserialize)]
struct Claims<T> {
    exp: i64,
    value: T,
}

impl Signer {
    /// Values that are signed for one `purpose` are of no use for another.
    pub fn new(secret: &str, purpose: &str) -> Self {
        Self(fingerprint(&[secret, purpose], 64))
    }

    pub fn sign(&self, value: &impl Serialize, until: Time) -> String {
        let (claims, key) = (Claims { exp: until.timestamp(), value }, EncodingKey::from_secret(self.0.as_bytes()));
        jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key).expect("the value is plain data")
    }

    pub fn verify<T: DeserializeOwned>(&self, token: &str, now: Time) -> Option<T> {
        let mut rules = Validation::new(Algorithm::HS256);
        // The library would read the system's clock.
        rules.validate_exp = false;
        let decoded = jsonwebtoken::decode(token, &DecodingKey::from_secret(self.0.as_bytes()), &rules).ok()?;
        let Claims { exp, value } = decoded.claims;
        (now.timestamp() < exp).then_some(value)
    }
}
