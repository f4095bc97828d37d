//! The proxy and the private CAs, for the controller's own calls to GitHub and for the runners'.
//! They come from the environment and a directory, and from a Secret and a ConfigMap that are watched.

use std::{fs, path::Path, sync::Arc};

use anyhow::{Context, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use parking_lot::Mutex;
use reqwest::{ClientBuilder, NoProxy, Proxy};
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::certificates::Authority;
use crate::{protocol::Network, secret, text::unwrapped};

/// Every agent is sent them all.
const MAX_AUTHORITIES: usize = 1 << 20;

pub struct Sources {
    /// What the process was started with.
    fixed: Network,
    authority: Arc<Authority>,
    /// With its digest, unless there is neither a proxy nor a CA.
    current: Mutex<(Arc<Network>, Option<String>)>,
}

impl Sources {
    pub(super) fn new(trust_directory: &Path, authority: Arc<Authority>) -> anyhow::Result<Self> {
        let mut paths: Vec<_> =
            fs::read_dir(trust_directory).into_iter().flatten().flatten().map(|it| it.path()).collect();
        paths.retain(|path| path.is_file());
        paths.sort();
        let files = paths.iter().map(|path| Ok((path.display().to_string(), fs::read(path)?)));
        let authorities = authorities(files.collect::<std::io::Result<Vec<_>>>()?)?;
        let sources =
            Self { fixed: Network { authorities, ..from_environment()? }, authority, current: Mutex::default() };
        sources.change(|network| network.clone_from(&sources.fixed));
        Ok(sources)
    }

    pub(super) fn current(&self) -> (Arc<Network>, Option<String>) {
        self.current.lock().clone()
    }

    /// Returns whether anything has changed. After an error, the last good settings stay.
    pub(super) fn set_proxy(&self, secret: Option<&Secret>) -> anyhow::Result<bool> {
        let stored = proxies(|name| secret::value(secret?.data.as_ref()?, &[name]))?;
        Ok(self.change(|network| {
            network.http_proxy = stored.http_proxy.or(self.fixed.http_proxy.clone());
            network.https_proxy = stored.https_proxy.or(self.fixed.https_proxy.clone());
            network.no_proxy = stored.no_proxy.or(self.fixed.no_proxy.clone());
        }))
    }

    /// Returns whether anything has changed. After an error, the last good settings stay.
    pub(super) fn set_trust(&self, map: Option<ConfigMap>) -> anyhow::Result<bool> {
        let ConfigMap { data, binary_data, .. } = map.unwrap_or_default();
        let texts = data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
        let stored = authorities(texts.chain(binary_data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0))))?;
        Ok(self.change(|network| network.authorities = self.fixed.authorities.clone() + &stored))
    }

    fn change(&self, change: impl FnOnce(&mut Network)) -> bool {
        let mut current = self.current.lock();
        let mut network = Network::clone(&current.0);
        change(&mut network);
        let digest =
            (network != Network::default()).then(|| self.authority.seal(&serde_json::json!(network).to_string()));
        std::mem::replace(&mut *current, (Arc::new(network), digest)).1 != current.1
    }
}

pub fn from_environment() -> anyhow::Result<Network> {
    proxies(|name| std::env::var(name).ok())
}

fn proxies(setting: impl Fn(&str) -> Option<String>) -> anyhow::Result<Network> {
    // Lower case first, as the runner has it.
    let variable = |name: &str| {
        let text = setting(name).or_else(|| setting(&name.to_uppercase()))?;
        Some(unwrapped(&text).to_owned()).filter(|text| !text.is_empty())
    };
    let proxy = |name: &str| {
        // The value is never quoted, because it may hold a password.
        let cure = format!("{} is not a proxy's address; write it as http://HOST:PORT", name.to_uppercase());
        variable(name).map(|text| proxy_url(&text).context(cure)).transpose()
    };
    Ok(Network {
        http_proxy: proxy("http_proxy")?,
        https_proxy: proxy("https_proxy")?,
        no_proxy: variable("no_proxy"),
        authorities: String::new(),
    })
}

/// The runner ignores an address with no scheme, which other programs take for `http`.
fn proxy_url(text: &str) -> Option<String> {
    let text = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let url = url::Url::parse(&text).ok()?;
    (matches!(url.scheme(), "http" | "https") && url.path() == "/" && !text.contains(char::is_whitespace))
        .then_some(text)
}

fn authorities(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> anyhow::Result<String> {
    let mut all = String::new();
    for (name, content) in files {
        all +=
            &as_pem(&content).context(format!("{name} holds no certificate that can be read; store the CA as PEM"))?;
    }
    ensure!(all.len() <= MAX_AUTHORITIES, "there is over 1 MiB of certificates to trust; keep only the private CAs");
    Ok(all)
}

/// The file's certificates and nothing else, so that a key stored beside one goes no further.
fn as_pem(file: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(file);
    let tidy: String = unwrapped(&text).lines().map(|line| format!("{}\n", line.trim())).collect();
    let certificates: Vec<_> = match tidy.contains("-----BEGIN") {
        true => CertificateDer::pem_slice_iter(tidy.as_bytes()).collect::<Result<_, _>>().ok()?,
        false => vec![file.to_vec().into()],
    };
    let encode = |der: CertificateDer| {
        let lines: String = der.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk) + "\n").collect();
        RootCertStore::empty().add(der).ok()?;
        Some(format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n"))
    };
    certificates.into_iter().map(encode).collect::<Option<String>>().filter(|pem| !pem.is_empty())
}

pub fn http_client(network: &Network) -> anyhow::Result<ClientBuilder> {
    let exceptions = || NoProxy::from_string(network.no_proxy.as_deref()?);
    let proxies = [network.http_proxy.as_ref().map(Proxy::http), network.https_proxy.as_ref().map(Proxy::https)];
    let mut builder = reqwest::Client::builder().no_proxy();
    for proxy in proxies.into_iter().flatten() {
        builder = builder.proxy(proxy?.no_proxy(exceptions()));
    }
    Ok(builder.tls_backend_preconfigured(super::trust::client_config(&network.authorities)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_a_certificate_however_it_is_saved_and_passes_no_key_on() {
        let made = rcgen::generate_simple_self_signed(["ca".to_owned()]).unwrap();
        let (pem, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        for file in [
            format!("\u{feff}{}", pem.replace('\n', "\r\n")).into_bytes(),
            format!("subject=ca\n{}{key}", pem.replace('\n', "\n  ")).into_bytes(),
            pem.trim().into(),
            made.cert.der().to_vec(),
        ] {
            assert_eq!(as_pem(&file).as_ref(), Some(&pem), "{}", String::from_utf8_lossy(&file));
        }
        for file in ["", "text", &key, &pem[..100], &pem.replace("MII", "AAA")] {
            assert_eq!(as_pem(file.as_bytes()), None, "{file}");
        }
    }

    #[test]
    fn a_proxy_has_a_scheme_and_no_path() {
        assert_eq!(proxy_url("user:pass@proxy:3128").unwrap(), "http://user:pass@proxy:3128");
        for text in ["socks5://proxy", "http://proxy/proxy.pac", "http://", "a b"] {
            assert_eq!(proxy_url(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_proxy_that_is_read_can_be_used(text in "(https?://)?[a1:@./ %]{1,8}", junk in any::<Vec<u8>>()) {
            prop_assert!(proxy_url(&text).is_none_or(|url| Proxy::https(url).is_ok()) && as_pem(&junk).is_none());
        }
    }
}
