//! Authenticates the requests that the API server passes on to an aggregated API.
//!
//! The API server presents a client certificate, and names the user in headers. A ConfigMap in `kube-system` says
//! which certificates and which headers count.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use http::HeaderMap;
use k8s_openapi::api::{authentication::v1::UserInfo, core::v1::ConfigMap};
use paddock_api::{Time, time::until};
use percent_encoding::percent_decode_str;
use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs::default_provider, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{
        WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};
use x509_cert::{
    Certificate,
    der::{Decode, oid::db::rfc4519::COMMON_NAME},
};

pub const NAMESPACE: &str = "kube-system";
pub const CONFIG_MAP: &str = "extension-apiserver-authentication";

/// The other end of a connection.
#[derive(Default)]
pub struct Peer {
    /// The caller has the first one's key, but nothing else is checked yet.
    pub(crate) certificates: OnceLock<Vec<CertificateDer<'static>>>,
    /// The API server only passes on what users ask, so nothing on its connection is held against its address.
    pub(crate) is_api_server: AtomicBool,
}

impl Peer {
    pub fn has_certificate(&self) -> bool {
        self.certificates.get().is_some()
    }
}

pub struct FrontProxy {
    verifier: Arc<dyn ClientCertVerifier>,
    /// With no names, every certificate of the CA counts.
    allowed_names: Vec<String>,
    user_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

impl FrontProxy {
    /// Returns `None` if the cluster has no aggregation layer.
    pub fn read(map: &ConfigMap) -> Option<Self> {
        let data = map.data.as_ref()?;
        let list = |key: &str| data.get(key).map_or(Some(Vec::new()), |json| serde_json::from_str(json).ok());
        let mut roots = RootCertStore::empty();
        let authorities = CertificateDer::pem_slice_iter(data.get("requestheader-client-ca-file")?.as_bytes());
        roots.add_parsable_certificates(authorities.flatten());
        Some(Self {
            verifier: WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into())
                .build()
                .ok()?,
            allowed_names: list("requestheader-allowed-names")?,
            user_headers: list("requestheader-username-headers")?,
            uid_headers: list("requestheader-uid-headers")?,
            group_headers: list("requestheader-group-headers")?,
            extra_prefixes: list("requestheader-extra-headers-prefix")?,
        })
    }

    /// Returns the user, if it is the API server that names one.
    pub fn user(&self, peer: &Peer, headers: &HeaderMap, now: Time) -> Option<UserInfo> {
        let now = UnixTime::since_unix_epoch(until(now, Time::UNIX_EPOCH));
        let (own, intermediates) = peer.certificates.get()?.split_first()?;
        self.verifier.verify_client_cert(own, intermediates, now).ok()?;
        // One CA may sign the certificates of the API server and of ordinary users, and then only the name differs.
        let subject = Certificate::from_der(own).ok()?.tbs_certificate.subject;
        let name = subject.0.iter().flat_map(|part| part.0.iter()).rfind(|it| it.oid == COMMON_NAME);
        let is_named = |allowed: &String| name.is_some_and(|name| name.value.value() == allowed.as_bytes());
        (self.allowed_names.is_empty() || self.allowed_names.iter().any(is_named)).then_some(())?;
        peer.is_api_server.store(true, Relaxed);

        let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let values = |names: &[String]| Vec::from_iter(names.iter().flat_map(|it| headers.get_all(it)).map(text));
        let mut extra = BTreeMap::<String, Vec<String>>::new();
        for (name, value) in headers {
            let key = self.extra_prefixes.iter().find_map(|prefix| name.as_str().strip_prefix(&prefix.to_lowercase()));
            if let Some(key) = key {
                extra.entry(percent_decode_str(key).decode_utf8_lossy().into()).or_default().push(text(value));
            }
        }
        Some(UserInfo {
            username: Some(values(&self.user_headers).into_iter().next()?),
            uid: values(&self.uid_headers).into_iter().next(),
            groups: Some(values(&self.group_headers)),
            extra: Some(extra),
        })
    }
}

/// Asks for a client certificate, and takes any or none. The webhooks share the port, and an API server may call them
/// with a certificate of another CA, so only [`FrontProxy::user`] checks the chain.
#[derive(Debug)]
pub(crate) struct AnyClientCertificate(pub WebPkiSupportedAlgorithms);

impl ClientCertVerifier for AnyClientCertificate {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
    use serde_json::json;

    use super::*;

    fn named(name: &str) -> CertificateParams {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params
    }

    #[test]
    fn only_the_api_servers_certificate_can_name_a_user() {
        let [ours, other] = [(); 2].map(|()| {
            let mut params = named("ca");
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
        });
        let map = json!({"data": {
            "requestheader-client-ca-file": ours.pem(),
            "requestheader-allowed-names": r#"["front-proxy"]"#,
            "requestheader-username-headers": r#"["X-Remote-User"]"#,
            "requestheader-group-headers": r#"["X-Remote-Group"]"#,
            "requestheader-extra-headers-prefix": r#"["X-Remote-Extra-"]"#,
        }});
        let proxy = FrontProxy::read(&serde_json::from_value(map).unwrap()).unwrap();
        let headers =
            [("x-remote-user", "dev"), ("x-remote-group", "a"), ("x-remote-group", "b"), ("x-remote-extra-a%2fb", "c")];
        let headers =
            headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).into_iter().collect();
        let user = |name, issuer| {
            let certificate = named(name).signed_by(&KeyPair::generate().unwrap(), issuer).unwrap();
            let peer = Peer { certificates: vec![certificate.der().clone()].into(), ..Peer::default() };
            proxy.user(&peer, &headers, Time::UNIX_EPOCH + chrono::Days::new(20_000))
        };
        assert_eq!(
            json!(user("front-proxy", &ours)),
            json!({"username": "dev", "groups": ["a", "b"], "extra": {"a/b": ["c"]}})
        );
        assert_eq!([user("dev", &ours), user("front-proxy", &other)], [None, None]);
        assert_eq!(proxy.user(&Peer::default(), &headers, Time::UNIX_EPOCH + chrono::Days::new(20_000)), None);
    }
}
