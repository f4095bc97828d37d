//! TLS without cert-manager. One ten-year CA lives in a Secret. Each replica issues its own serving
//! certificate from it, keeps that in memory, and replaces it daily.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context as _, bail};
use chrono::{Datelike, TimeDelta};
use futures::{StreamExt, stream};
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        core::v1::Secret,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::{
    Api, Client,
    api::PostParams,
    runtime::{WatchStreamExt, watcher::watch_object},
};
use paddock_api::{
    Time,
    names::{FIELD_MANAGER, system},
};
use paddock_protocol::text::fingerprint;
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::PrivatePkcs8KeyDer,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tracing::{error, info, warn};

use crate::{
    clock::Clock,
    front_proxy::AnyClientCertificate,
    signer::Signer,
    store_credentials::StoreCredentials,
    write::{Object, is_conflict},
};

const CA_LIFE: TimeDelta = TimeDelta::days(3653);
const LEAF_LIFE: TimeDelta = TimeDelta::days(30);
const LEAF_RENEWAL: TimeDelta = TimeDelta::days(1);
const CERTIFICATE_KEY: &str = "tls.crt";
const PRIVATE_KEY: &str = "tls.key";

pub struct Authority {
    certificate: String,
    key: KeyPair,
}

impl Authority {
    /// Replicas that start together all try to create the Secret, and all use the CA that was stored first.
    pub async fn create_or_read(client: &Client, namespace: &str, now: Time) -> anyhow::Result<Self> {
        let name = system::CA_SECRET;
        let secret = Self::generate(now)?
            .stored_or_this(client, namespace)
            .await
            .with_context(|| format!("cannot read or create Secret {name}"))?;
        let text = |key| Some(String::from_utf8_lossy(&secret.data.as_ref()?.get(key)?.0).into_owned());
        let read =
            || Some(Self { certificate: text(CERTIFICATE_KEY)?, key: KeyPair::from_pem(&text(PRIVATE_KEY)?).ok()? });
        read()
            .with_context(|| format!("Secret {name} does not hold Paddock's CA; delete it, and a new one will be made"))
    }

    pub fn certificate(&self) -> &str {
        &self.certificate
    }

    /// Returns a hash that is the same on every replica. It is keyed with the CA's key, so it does not reveal `text`.
    pub fn keyed_hash(&self, text: &str) -> String {
        fingerprint(&[&self.key.serialize_pem(), text], 16)
    }

    /// Returns the settings of the gateway, and those of the port that the API server calls.
    pub fn server_configs(self: &Arc<Self>, namespace: &str, clock: Clock) -> anyhow::Result<[Arc<ServerConfig>; 2]> {
        let names =
            [system::GATEWAY_SERVICE, system::WEBHOOK_SERVICE].map(|service| system::service_host(service, namespace));
        let certificate = Arc::new(ServingCertificate::new(self.clone(), names.into(), clock)?);
        let any = Arc::new(AnyClientCertificate(default_provider().signature_verification_algorithms));
        let builder =
            ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
        let builders = [builder.clone().with_no_client_auth(), builder.with_client_cert_verifier(any)];
        Ok(builders.map(|builder| Arc::new(builder.with_cert_resolver(certificate.clone()))))
    }

    /// Every replica has the same signer, and the store has none of them.
    pub fn signer(&self, purpose: &str) -> Signer {
        Signer::new(&self.key.serialize_pem(), purpose)
    }

    pub fn store_token(&self) -> String {
        fingerprint(&[&self.key.serialize_pem(), system::STORE], 64)
    }

    /// The certificate lasts as long as the CA, because the store does not get the CA's key to renew it with.
    pub fn store_credentials(&self, namespace: &str, now: Time) -> anyhow::Result<StoreCredentials> {
        let (certificate, key) = self.sign(&[system::service_host(system::STORE, namespace)], now, CA_LIFE)?;
        Ok(StoreCredentials { certificate: certificate.pem(), key: key.serialize_pem(), token: self.store_token() })
    }

    /// Makes sure that the Secret exists and that each `caBundle` of Paddock's is this CA, and returns whether
    /// that worked. An error is fatal: the Secret holds another CA, which only a restart loads.
    pub async fn publish(&self, client: &Client, namespace: &str) -> anyhow::Result<bool> {
        let attempt = async {
            let stored =
                self.stored_or_this(client, namespace).await?.data.and_then(|mut data| data.remove(CERTIFICATE_KEY));
            let ours = stored.is_some_and(|stored| stored.0 == self.certificate.as_bytes());
            if ours {
                self.set_ca_bundles(
                    client,
                    system::WEBHOOK_CONFIGURATION,
                    |it: &mut ValidatingWebhookConfiguration| {
                        it.webhooks.iter_mut().flatten().map(|webhook| &mut webhook.client_config.ca_bundle).collect()
                    },
                )
                .await?;
                self.set_ca_bundles(
                    client,
                    system::SIDECAR_WEBHOOK_CONFIGURATION,
                    |it: &mut MutatingWebhookConfiguration| {
                        it.webhooks.iter_mut().flatten().map(|webhook| &mut webhook.client_config.ca_bundle).collect()
                    },
                )
                .await?;
                self.set_ca_bundles(client, system::API_SERVICE, |it: &mut APIService| {
                    it.spec.iter_mut().map(|spec| &mut spec.ca_bundle).collect()
                })
                .await?;
            }
            kube::Result::<bool>::Ok(ours)
        };
        match attempt.await {
            Ok(true) => Ok(true),
            Ok(false) => bail!("Secret {} holds another CA now; restarting to use it", system::CA_SECRET),
            Err(error) => {
                if !is_conflict(&error) {
                    warn!("cannot publish the CA: {error}");
                }
                Ok(false)
            }
        }
    }

    pub async fn keep_published(
        self: Arc<Self>,
        namespace: String,
        client: Client,
        watches: Client,
    ) -> anyhow::Result<()> {
        let namespace = &namespace;
        let secret = watch_object(Api::<Secret>::namespaced(watches.clone(), namespace), system::CA_SECRET);
        let validating =
            watch_object(Api::<ValidatingWebhookConfiguration>::all(watches.clone()), system::WEBHOOK_CONFIGURATION);
        let mutating = watch_object(
            Api::<MutatingWebhookConfiguration>::all(watches.clone()),
            system::SIDECAR_WEBHOOK_CONFIGURATION,
        );
        let aggregated = watch_object(Api::<APIService>::all(watches), system::API_SERVICE);
        let mut changes = stream::select_all([
            secret.default_backoff().map(drop).boxed(),
            validating.default_backoff().map(drop).boxed(),
            mutating.default_backoff().map(drop).boxed(),
            aggregated.default_backoff().map(drop).boxed(),
        ]);
        while changes.next().await.is_some() {
            while !self.publish(&client, namespace).await? {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
        Ok(())
    }

    async fn stored_or_this(&self, client: &Client, namespace: &str) -> kube::Result<Secret> {
        let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
        if let Some(stored) = secrets.get_opt(system::CA_SECRET).await? {
            return Ok(stored);
        }
        let data = [(CERTIFICATE_KEY, self.certificate.clone()), (PRIVATE_KEY, self.key.serialize_pem())];
        let secret = Secret {
            metadata: ObjectMeta { name: Some(system::CA_SECRET.into()), ..ObjectMeta::default() },
            type_: Some("kubernetes.io/tls".into()),
            data: Some(BTreeMap::from(data.map(|(key, text)| (key.into(), ByteString(text.into()))))),
            ..Secret::default()
        };
        match secrets.create(&PostParams::default(), &secret).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => secrets.get(system::CA_SECRET).await,
            outcome => outcome,
        }
    }

    async fn set_ca_bundles<K: Object<DynamicType = ()> + PartialEq>(
        &self,
        client: &Client,
        name: &str,
        bundles: fn(&mut K) -> Vec<&mut Option<ByteString>>,
    ) -> kube::Result<()> {
        let api = Api::<K>::all(client.clone());
        let Some(live) = api.get_opt(name).await? else { return Ok(()) };
        let mut wanted = live.clone();
        for bundle in bundles(&mut wanted) {
            *bundle = Some(ByteString(self.certificate.clone().into()));
        }
        if wanted != live {
            let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
            api.replace(name, &params, &wanted).await?;
            info!(name, "set the caBundle");
        }
        Ok(())
    }

    fn generate(now: Time) -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate()?;
        Ok(Self { certificate: valid_for(ca_params(), now, CA_LIFE).self_signed(&key)?.pem(), key })
    }

    fn sign(&self, names: &[String], now: Time, life: TimeDelta) -> Result<(Certificate, KeyPair), rcgen::Error> {
        let (mut params, key) = (valid_for(CertificateParams::new(names)?, now, life), KeyPair::generate()?);
        params.distinguished_name.push(DnType::CommonName, "Paddock");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        Ok((params.signed_by(&key, &Issuer::new(ca_params(), &self.key))?, key))
    }

    fn issue(&self, names: &[String], now: Time) -> anyhow::Result<Arc<CertifiedKey>> {
        let (certificate, key) = self.sign(names, now, LEAF_LIFE)?;
        let private = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        Ok(Arc::new(CertifiedKey::from_der(vec![certificate.into()], private, &default_provider())?))
    }
}

/// These parameters must never change: serving certificates take their issuer from them, and not from the stored CA.
fn ca_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Paddock CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn valid_for(mut params: CertificateParams, now: Time, life: TimeDelta) -> CertificateParams {
    let midnight = |time: Time| rcgen::date_time_ymd(time.year(), time.month() as u8, time.day() as u8);
    // The certificate is valid from yesterday, so that peers whose clocks are behind accept it.
    (params.not_before, params.not_after) = (midnight(now - TimeDelta::days(1)), midnight(now + life));
    params
}

/// Renews the serving certificate on the first handshake that finds it old, so it needs no timer.
struct ServingCertificate {
    authority: Arc<Authority>,
    names: Vec<String>,
    current: Mutex<(Time, Arc<CertifiedKey>)>,
    clock: Clock,
}

impl ServingCertificate {
    fn new(authority: Arc<Authority>, names: Vec<String>, clock: Clock) -> anyhow::Result<Self> {
        let now = clock.now();
        Ok(Self { current: Mutex::new((now, authority.issue(&names, now)?)), authority, names, clock })
    }

    fn at(&self, now: Time) -> Arc<CertifiedKey> {
        let mut current = self.current.lock();
        if (now - current.0).abs() >= LEAF_RENEWAL {
            match self.authority.issue(&self.names, now) {
                Ok(leaf) => *current = (now, leaf),
                Err(error) => error!("cannot renew the serving certificate: {error}"),
            }
        }
        current.1.clone()
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.at(self.clock.now()))
    }
}

impl std::fmt::Debug for ServingCertificate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ServingCertificate").field("names", &self.names).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use rustls::{
        RootCertStore,
        client::WebPkiServerVerifier,
        pki_types::{CertificateDer, UnixTime, pem::PemObject},
    };

    use rustls::client::danger::ServerCertVerifier as _;

    use super::*;

    #[test]
    fn the_serving_certificate_is_renewed_before_it_expires() {
        let (start, name) = (Clock::system().now(), "paddock-gateway.paddock-system.svc");
        let authority = Arc::new(Authority::generate(start).unwrap());
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority.certificate().as_bytes()).unwrap()).unwrap();
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), default_provider().into()).build().unwrap();
        let trusted = |leaf: &CertifiedKey, at: Time| {
            let at = UnixTime::since_unix_epoch(Duration::from_secs(at.timestamp().try_into().unwrap()));
            verifier.verify_server_cert(&leaf.cert[0], &[], &name.try_into().unwrap(), &[], at).is_ok()
        };

        let certificate = ServingCertificate::new(authority, vec![name.into()], Clock::new(move || start)).unwrap();
        let (first, years_later) = (certificate.at(start), start + TimeDelta::days(9 * 365));
        assert!(Arc::ptr_eq(&first, &certificate.at(start + TimeDelta::hours(1))));
        assert!(trusted(&first, start) && !trusted(&first, years_later));
        assert!(trusted(&certificate.at(years_later), years_later));
    }
}
