//! The Secret that holds a pool's registration token. Its annotations let a new leader keep using that token.

use std::{collections::BTreeMap, time::Duration};

use chrono::SubsecRound;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, Client, ResourceExt};
use paddock_api::{
    Explanation, RunnerPool, Time,
    names::{self, annotation},
    time::{rfc3339, until},
};
use paddock_github::RegistrationToken;
use paddock_protocol::text::fingerprint;
use paddock_runtime::{Error, write};
use secrecy::{ExposeSecret, SecretString};
use tracing::info;

use crate::state::RefreshState;

pub struct TokenSecret<'a> {
    pool: &'a RunnerPool,
    secrets: Api<Secret>,
    live: Option<Secret>,
}

impl<'a> TokenSecret<'a> {
    pub async fn read(pool: &'a RunnerPool, client: &Client) -> Result<Self, Error> {
        let name = names::token_secret(&pool.name_any());
        let secrets = Api::<Secret>::namespaced(client.clone(), &pool.key().namespace);
        let live = secrets.get_opt(&name).await?;
        if live.as_ref().is_some_and(|live| !pool.controls(&live.metadata)) {
            return Err(Explanation::name_conflict("Secret", &name).into());
        }
        Ok(Self { pool, secrets, live })
    }

    pub fn token(&self) -> Option<StoredToken> {
        StoredToken::read(self.pool, self.live.as_ref()?)
    }

    pub async fn store(self, fresh: &StoredToken) -> Result<(), Error> {
        write::secret(&self.secrets, fresh.secret(self.pool), self.live).await?;
        info!(expires_at = %fresh.expires_at, "stored a new registration token");
        Ok(())
    }

    pub async fn delete(self) -> Result<(), Error> {
        let Some(live) = &self.live else { return Ok(()) };
        Ok(write::delete(&self.secrets, &live.metadata).await?)
    }
}

pub struct StoredToken {
    pub token: SecretString,
    pub expires_at: Time,
    pub refresh: RefreshState,
}

impl StoredToken {
    pub fn new(token: RegistrationToken, credential_version: &str, chance: f64) -> Self {
        let refresh_at = refresh_at(token.minted_at, token.expires_at, chance).round_subsecs(0);
        Self {
            token: token.value,
            expires_at: token.expires_at.trunc_subsecs(0),
            refresh: RefreshState { credential_version: credential_version.into(), refresh_at },
        }
    }

    /// Returns `None` unless `secret` is the pool's, and is unchanged since Paddock wrote it.
    fn read(pool: &RunnerPool, secret: &Secret) -> Option<Self> {
        let note = |key| secret.annotations().get(key);
        let stored = Self {
            token: std::str::from_utf8(&secret.data.as_ref()?.get(names::TOKEN_KEY)?.0).ok()?.into(),
            expires_at: note(annotation::EXPIRES_AT)?.parse().ok()?,
            refresh: RefreshState {
                credential_version: note(annotation::MINTED_WITH)?.clone(),
                refresh_at: note(annotation::REFRESH_AT)?.parse().ok()?,
            },
        };
        (pool.has_child_metadata(&secret.metadata) && *note(annotation::CHECKSUM)? == stored.checksum())
            .then_some(stored)
    }

    fn secret(&self, pool: &RunnerPool) -> Secret {
        let mut secret = Secret {
            metadata: pool.child(&names::token_secret(&pool.name_any())),
            data: Some(BTreeMap::from([(names::TOKEN_KEY.into(), ByteString(self.token.expose_secret().into()))])),
            ..Secret::default()
        };
        secret.annotations_mut().extend([
            (annotation::EXPIRES_AT.into(), rfc3339(self.expires_at)),
            (annotation::REFRESH_AT.into(), rfc3339(self.refresh.refresh_at)),
            (annotation::MINTED_WITH.into(), self.refresh.credential_version.clone()),
            (annotation::CHECKSUM.into(), self.checksum()),
        ]);
        secret
    }

    fn checksum(&self) -> String {
        fingerprint(&[self.token.expose_secret(), &rfc3339(self.expires_at), &rfc3339(self.refresh.refresh_at)], 16)
    }
}

/// Returns a time between 45% and 55% of the token's lifetime, so that pools created together refresh apart.
/// `chance` is a random number from 0 to 1.
fn refresh_at(minted_at: Time, expires_at: Time, chance: f64) -> Time {
    // The lower bound prevents a tight loop if GitHub issues tokens that have already expired.
    let life = until(expires_at, minted_at).clamp(Duration::from_secs(4), Duration::from_hours(2));
    minted_at + life.mul_f64(0.45 + chance / 10.0)
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;
    use crate::fixtures::pool_from_yaml;

    #[test]
    fn refreshes_at_about_half_life() {
        let now = Time::UNIX_EPOCH;
        let at = |life, chance| (refresh_at(now, now + TimeDelta::seconds(life), chance) - now).num_seconds();
        assert_eq!([at(3600, 0.0), at(3600, 1.0), at(-5, 0.5), at(1 << 33, 0.5)], [1620, 1980, 2, 3600]);
    }

    #[test]
    fn any_damage_is_noticed() {
        let pool = pool_from_yaml("organization: acme");
        let token = RegistrationToken {
            value: "AABB".into(),
            minted_at: "2020-01-22T19:13:35Z".parse().unwrap(),
            expires_at: "2020-01-22T12:13:35.123-08:00".parse().unwrap(),
        };
        let written = StoredToken::new(token, "v1", 0.5).secret(&pool);
        assert_eq!(written.annotations()[annotation::EXPIRES_AT], "2020-01-22T20:13:35Z");
        assert_eq!(StoredToken::read(&pool, &written).unwrap().token.expose_secret(), "AABB");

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
            assert!(StoredToken::read(&pool, &secret).is_none(), "damage {index}");
        }
    }
}
