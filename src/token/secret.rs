//! The token Secret's content. It says all that a new leader needs, so none is minted needlessly.

use std::collections::BTreeMap;

use chrono::SubsecRound;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::ResourceExt;
use secrecy::{ExposeSecret, SecretString};

use super::schedule;
use crate::{
    api::{
        RunnerPool, Time,
        names::{self, annotation},
        time::rfc3339,
    },
    github::RegistrationToken,
    text::fingerprint,
};

pub struct Stored {
    pub token: SecretString,
    pub expires_at: Time,
    pub(super) minting: Minting,
}

/// Where a token came from, and when the next is due.
#[derive(Clone)]
pub struct Minting {
    pub credential_version: String,
    pub refresh_at: Time,
}

impl Stored {
    pub(super) fn new(token: RegistrationToken, credential_version: &str, chance: f64) -> Self {
        let refresh_at = schedule::refresh_at(token.minted_at, token.expires_at, chance).round_subsecs(0);
        Self {
            token: token.value,
            expires_at: token.expires_at.trunc_subsecs(0),
            minting: Minting { credential_version: credential_version.into(), refresh_at },
        }
    }

    /// `None` unless `secret` is the pool's, and is as we wrote it.
    pub fn read(pool: &RunnerPool, secret: &Secret) -> Option<Self> {
        let note = |key| secret.annotations().get(key);
        let stored = Self {
            token: std::str::from_utf8(&secret.data.as_ref()?.get(names::TOKEN_KEY)?.0).ok()?.into(),
            expires_at: note(annotation::EXPIRES_AT)?.parse().ok()?,
            minting: Minting {
                credential_version: note(annotation::MINTED_WITH)?.clone(),
                refresh_at: note(annotation::REFRESH_AT)?.parse().ok()?,
            },
        };
        (pool.marks_are_on(&secret.metadata) && *note(annotation::CHECKSUM)? == stored.checksum()).then_some(stored)
    }

    pub(super) fn secret(&self, pool: &RunnerPool) -> Secret {
        let mut secret = Secret {
            metadata: pool.child(&names::token_secret(&pool.name_any())),
            data: Some(BTreeMap::from([(names::TOKEN_KEY.into(), ByteString(self.token.expose_secret().into()))])),
            ..Secret::default()
        };
        secret.annotations_mut().extend([
            (annotation::EXPIRES_AT.into(), rfc3339(self.expires_at)),
            (annotation::REFRESH_AT.into(), rfc3339(self.minting.refresh_at)),
            (annotation::MINTED_WITH.into(), self.minting.credential_version.clone()),
            (annotation::CHECKSUM.into(), self.checksum()),
        ]);
        secret
    }

    fn checksum(&self) -> String {
        fingerprint(&[self.token.expose_secret(), &rfc3339(self.expires_at), &rfc3339(self.minting.refresh_at)], 16)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::pool_from_yaml;

    #[test]
    fn any_damage_is_noticed() {
        let pool = pool_from_yaml("organization: acme");
        let token = RegistrationToken {
            value: "AABB".into(),
            minted_at: "2020-01-22T19:13:35Z".parse().unwrap(),
            expires_at: "2020-01-22T12:13:35.123-08:00".parse().unwrap(),
        };
        let written = Stored::new(token, "v1", 0.5).secret(&pool);
        assert_eq!(written.annotations()[annotation::EXPIRES_AT], "2020-01-22T20:13:35Z");
        assert_eq!(Stored::read(&pool, &written).unwrap().token.expose_secret(), "AABB");

        let damages: [fn(&mut Secret); 5] = [
            |secret| secret.data = None,
            |secret| secret.data.as_mut().unwrap().get_mut("token").unwrap().0.push(b'\n'),
            |secret| {
                drop(secret.annotations_mut().insert(annotation::REFRESH_AT.into(), "2099-01-01T00:00:00Z".into()))
            },
            |secret| secret.metadata.labels = None,
            |secret| secret.metadata.owner_references = None,
        ];
        for (index, damage) in damages.iter().enumerate() {
            let mut secret = written.clone();
            damage(&mut secret);
            assert!(Stored::read(&pool, &secret).is_none(), "damage {index}");
        }
    }
}
