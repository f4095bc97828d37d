//! Reads the proxy and the private CAs that the controller and the runners use to reach GitHub.

use anyhow::{Context, ensure};
use paddock_protocol::{Network, text::decoded};
use rustls::RootCertStore;

/// The size of the private CAs is limited, because every agent is sent all of them.
const MAX_AUTHORITIES: usize = 1 << 20;

pub fn from_environment() -> anyhow::Result<Network> {
    proxies(|name| std::env::var(name).ok())
}

pub fn proxies(setting: impl Fn(&str) -> Option<String>) -> anyhow::Result<Network> {
    // The lower-case variable takes precedence, as it does in GitHub's runner.
    let variable = |name: &str| {
        let text = setting(name).or_else(|| setting(&name.to_uppercase()))?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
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

/// Adds `http://` to an address with no scheme. Other programs assume that, but the runner ignores such an address.
fn proxy_url(text: &str) -> Option<String> {
    let text = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let url = url::Url::parse(&text).ok()?;
    (matches!(url.scheme(), "http" | "https") && url.path() == "/" && !text.contains(char::is_whitespace))
        .then_some(text)
}

pub fn authorities(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> anyhow::Result<String> {
    let mut all = String::new();
    for (name, content) in files {
        all +=
            &as_pem(&content).context(format!("{name} holds no certificate that can be read; store the CA as PEM"))?;
    }
    ensure!(all.len() <= MAX_AUTHORITIES, "there is over 1 MiB of certificates to trust; keep only the private CAs");
    Ok(all)
}

/// Returns only the file's certificates, so that a private key stored in the same file is never passed on.
fn as_pem(file: &[u8]) -> Option<String> {
    let mut blocks = pem::parse_many(decoded(file)).ok()?;
    if blocks.is_empty() {
        // Windows exports a certificate as DER.
        blocks.push(pem::Pem::new("CERTIFICATE", file));
    }
    blocks.retain(|block| block.tag() == "CERTIFICATE");
    let is_usable = |block: &pem::Pem| RootCertStore::empty().add(block.contents().into()).is_ok();
    let unix = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    (!blocks.is_empty() && blocks.iter().all(is_usable))
        .then(|| blocks.iter().map(|block| pem::encode_config(block, unix)).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use reqwest::Proxy;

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
        #[test]
        fn a_proxy_that_is_read_can_be_used(text in "(https?://)?[a1:@./ %]{1,8}", bytes in any::<Vec<u8>>()) {
            prop_assert!(proxy_url(&text).is_none_or(|url| Proxy::https(url).is_ok()) && as_pem(&bytes).is_none());
        }
    }
}
