//! Decides which servers the controller trusts: those whose certificate a system CA or a private CA has signed,
//! and those whose own certificate is among the private CAs.

use std::sync::Arc;

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

/// `authorities` is PEM.
pub fn client_config(authorities: &str) -> anyhow::Result<ClientConfig> {
    let trusted: Vec<_> = CertificateDer::pem_slice_iter(authorities.as_bytes()).collect::<Result<_, _>>()?;
    let provider = Arc::new(default_provider());
    let standard = rustls_platform_verifier::Verifier::new_with_extra_roots(trusted.clone(), provider.clone())?;
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let verifier = Arc::new(Verifier { standard, trusted });
    let mut config = builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(config)
}

/// `openssl req -x509` marks a self-signed certificate as a CA. Go and OpenSSL let a server present
/// such a certificate if it is trusted, and webpki does not.
#[derive(Debug)]
struct Verifier {
    standard: rustls_platform_verifier::Verifier,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.standard.verify_server_cert(certificate, intermediates, name, ocsp_response, now) {
            // webpki checks the dates before it returns this error, but not the name, so the name is checked here.
            Err(Error::InvalidCertificate(CertificateError::Other(OtherError(cause))))
                if matches!(cause.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
                    && self.trusted.contains(certificate) =>
            {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            outcome => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.standard.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.standard.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, Certificate, CertificateParams, IsCa, Issuer, KeyPair, date_time_ymd};
    use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };
    use tokio_rustls::TlsAcceptor;

    use super::*;

    fn authority(name: &str, years: [i32; 2]) -> CertificateParams {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        [params.not_before, params.not_after] = years.map(|year| date_time_ymd(year, 1, 1));
        params
    }

    /// Calls a server on loopback that presents `served`.
    async fn call(served: &Certificate, key: &KeyPair, trusted: &Certificate) -> Result<(), String> {
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let builder =
            ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
        let config = builder.unwrap().with_no_client_auth().with_single_cert(vec![served.der().clone()], key);
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let mut stream = acceptor.accept(listener.accept().await?.0).await?;
            stream.read_u8().await?;
            stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await?;
            stream.read_to_end(&mut Vec::new()).await
        });
        let client =
            reqwest::Client::builder().no_proxy().tls_backend_preconfigured(client_config(&trusted.pem()).unwrap());
        client.build().unwrap().get(url).send().await.map(drop).map_err(|error| format!("{error:?}"))
    }

    #[tokio::test]
    async fn a_trusted_self_signed_certificate_serves_under_its_name_and_within_its_dates() {
        let key = KeyPair::generate().unwrap();
        let make = |name, years| authority(name, years).self_signed(&key).unwrap();
        let good = make("127.0.0.1", [2020, 2999]);
        assert_eq!(call(&good, &key, &good).await, Ok(()));
        for (bad, why) in [
            (make("other.example", [2020, 2999]), "NotValidForName"),
            (make("127.0.0.1", [2020, 2021]), "Expired"),
            (make("127.0.0.1", [2998, 2999]), "NotValidYet"),
        ] {
            let refusal = call(&bad, &key, &bad).await.unwrap_err();
            assert!(refusal.contains(why), "{refusal}");
        }

        let other_key = KeyPair::generate().unwrap();
        let untrusted = authority("127.0.0.1", [2020, 2999]).self_signed(&other_key).unwrap();
        assert!(call(&untrusted, &other_key, &good).await.unwrap_err().contains("CaUsedAsEndEntity"));
    }

    #[tokio::test]
    async fn a_private_authority_vouches_for_a_server() {
        let [key, its_key] = [(); 2].map(|()| KeyPair::generate().unwrap());
        let params = authority("ca.example", [2020, 2999]);
        let leaf = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let leaf = leaf.signed_by(&key, &Issuer::from_params(&params, &its_key)).unwrap();
        assert_eq!(call(&leaf, &key, &params.self_signed(&its_key).unwrap()).await, Ok(()));
    }
}
