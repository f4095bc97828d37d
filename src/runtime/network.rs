//! The proxy and the private CAs, for the controller's own calls to GitHub and for the runners'.
//! Both are read once, at start.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{ClientBuilder, NoProxy, Proxy};
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::{protocol::Network, text::unwrapped};

/// Every agent is sent them all.
const MAX_AUTHORITIES: usize = 1 << 20;

pub fn read(trust_directory: &Path) -> anyhow::Result<Network> {
    Ok(Network { authorities: authorities(trust_directory)?, ..from_environment()? })
}

pub fn from_environment() -> anyhow::Result<Network> {
    // Lower case first, as the runner has it.
    let variable = |name: &str| {
        let text = [name.to_owned(), name.to_uppercase()].iter().find_map(|name| std::env::var(name).ok())?;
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

fn authorities(directory: &Path) -> anyhow::Result<String> {
    let mut files: Vec<_> = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.retain(|path| path.is_file());
    files.sort();
    let mut all = String::new();
    for file in files {
        let cure = format!("{} holds no certificate that can be read; store the CA as PEM", file.display());
        all += &as_pem(&fs::read(&file)?).context(cure)?;
    }
    ensure!(all.len() <= MAX_AUTHORITIES, "{} holds over 1 MiB of certificates", directory.display());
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
