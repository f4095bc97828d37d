//! Reads a credential Secret, and tolerates common mistakes in filling it in. No message ever quotes a value.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use k8s_openapi::ByteString;
use octocrab::models::InstallationId;
use paddock_api::{Explanation, Reason, Time};
use paddock_core::secret;
use paddock_protocol::text::{decoded, fingerprint};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;

/// Each key has two names: Paddock's, and then ARC's.
const APP_ID: [&str; 2] = ["app-id", "github_app_id"];
const PRIVATE_KEY: [&str; 2] = ["app-private-key", "github_app_private_key"];
const INSTALLATION_ID: [&str; 2] = ["app-installation-id", "github_app_installation_id"];
const TOKEN: [&str; 2] = ["token", "github_token"];

#[derive(Clone)]
pub enum Credential {
    App(App),
    Personal(SecretString),
}

#[derive(Clone)]
pub struct App {
    /// The App's id or its client id: GitHub takes either.
    pub id: String,
    pub installation: Option<InstallationId>,
    key: EncodingKey,
}

impl Credential {
    pub fn parse(secret: &str, data: &BTreeMap<String, ByteString>) -> Result<Self, Explanation> {
        let malformed = |key: &str, fault: &str| {
            Explanation::new(Reason::CredentialMalformed, format!("{key} in Secret {secret} {fault}"))
        };
        let missing = |what: &str| Explanation::new(Reason::SecretKeyMissing, format!("Secret {secret} has no {what}"));
        let [id, key, installation, token] =
            [APP_ID, PRIVATE_KEY, INSTALLATION_ID, TOKEN].map(|names| find(data, names));
        match (id, key, token) {
            (None, None, None) => {
                Err(missing("credential; add the keys app-id and app-private-key for a GitHub App, or token"))
            }
            (None, None, Some((name, token))) => {
                let token = decoded_if(token, |text| text.starts_with("gh") || text.starts_with("github_pat_"));
                let plain = token.chars().all(|c| c.is_ascii_graphic());
                plain
                    .then(|| Self::Personal(token.into()))
                    .ok_or_else(|| malformed(name, "has spaces or other text in it; store the token alone"))
            }
            (_, _, Some((name, _))) => {
                Err(malformed(name, "stands beside a GitHub App's keys; keep either the App or the token"))
            }
            (None, Some(_), None) => {
                Err(missing("key app-id; add the App ID or Client ID from the App's settings page"))
            }
            (Some(_), None, None) => {
                Err(missing("key app-private-key; add the .pem file that the App's settings page generates"))
            }
            (Some((id_name, id)), Some((key_name, key)), None) => {
                let id = decoded_if(id, is_app_id);
                if !is_app_id(&id) {
                    return Err(malformed(
                        id_name,
                        "is neither an App ID (digits) nor a Client ID (Iv...); copy one from the App's settings page",
                    ));
                }
                let installation = installation.map(|(name, text)| {
                    let number = decoded_if(text, is_number).parse().map(InstallationId);
                    number.map_err(|_| {
                        malformed(name, "is not a number; correct it, or remove it and Paddock will look it up")
                    })
                });
                let key = private_key(key).map_err(|fault| {
                    malformed(key_name, &format!("{fault}; store the .pem file that the App's settings page generates"))
                })?;
                Ok(Self::App(App { id, installation: installation.transpose()?, key }))
            }
        }
    }

    /// Returns a hash that is the same for all copies of one credential, however each is written.
    pub fn identity(&self) -> String {
        match self {
            Self::Personal(token) => fingerprint(&["token", token.expose_secret()], 64),
            // RS256 is deterministic, so the signature of a fixed JWT identifies the key.
            Self::App(app) => {
                fingerprint(&[app.jwt(Time::UNIX_EPOCH).expose_secret(), &format!("{:?}", app.installation)], 64)
            }
        }
    }
}

impl App {
    /// `now` is by GitHub's clock. The margins on `iat` and `exp` are those of GitHub's docs and its own clients.
    pub fn jwt(&self, now: Time) -> SecretString {
        // Signing cannot fail, because the key was tested when it was read.
        sign(&self.id, now, &self.key).unwrap_or_default().into()
    }
}

fn sign(issuer: &str, now: Time, key: &EncodingKey) -> Option<String> {
    #[derive(Serialize)]
    struct Claims<'a> {
        iss: &'a str,
        iat: i64,
        exp: i64,
    }
    let claims = Claims { iss: issuer, iat: now.timestamp() - 60, exp: now.timestamp() + 540 };
    jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, key).ok()
}

/// Returns the first of `names` that has a value, with that value.
fn find<'a>(data: &'a BTreeMap<String, ByteString>, names: [&str; 2]) -> Option<(&'a str, String)> {
    secret::entries(data, &names).map(|(key, text)| (key, unquoted(&text))).find(|(_, text)| !text.is_empty())
}

fn unquoted(text: &str) -> String {
    text.trim().trim_matches(['"', '\'']).trim().to_owned()
}

/// Undoes a second layer of base64, which results from putting an encoded value into `stringData`.
fn decoded_if(text: String, looks_right: impl Fn(&str) -> bool) -> String {
    if looks_right(&text) {
        return text;
    }
    let inner = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
    inner.ok().map(|bytes| unquoted(&decoded(&bytes))).filter(|inner| looks_right(inner)).unwrap_or(text)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_app_id(text: &str) -> bool {
    text.len() <= 64
        && (is_number(text) || text.starts_with("Iv") && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '.'))
}

fn private_key(text: String) -> Result<EncodingKey, &'static str> {
    const ENCRYPTED: &str = "is encrypted with a passphrase";
    const DAMAGED: &str = "is damaged, or is not an RSA key";
    let text = decoded_if(text, |text| text.contains("-----BEGIN ")).replace("\\n", "\n").replace("\\r", "");
    if text.starts_with("ssh-") {
        return Err("is an SSH public key");
    }
    let block = pem::parse(&text).map_err(|error| match error {
        _ if text.contains("Proc-Type:") => ENCRYPTED,
        pem::PemError::MalformedFraming | pem::PemError::MissingEndTag if text.contains("-----BEGIN ") => {
            "is cut short"
        }
        pem::PemError::InvalidData(_) => DAMAGED,
        _ => "is not a PEM file",
    })?;
    match block.tag() {
        tag if tag.contains("ENCRYPTED") || block.headers().get("Proc-Type").is_some() => return Err(ENCRYPTED),
        tag if tag.contains("PUBLIC") => return Err("is a public key"),
        "OPENSSH PRIVATE KEY" => return Err("is an OpenSSH key"),
        "CERTIFICATE" => return Err("is a certificate"),
        "RSA PRIVATE KEY" | "PRIVATE KEY" => {}
        _ => return Err("is not an RSA key"),
    }
    let key = EncodingKey::from_rsa_pem(pem::encode(&block).as_bytes());
    key.ok().filter(|key| sign("", Time::UNIX_EPOCH, key).is_some()).ok_or(DAMAGED)
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use aws_lc_rs::{encoding::AsDer as _, rsa};
    use proptest::prelude::*;

    use super::*;

    /// One fresh key, as PKCS#1 and as PKCS#8.
    static PEMS: LazyLock<[String; 2]> = LazyLock::new(|| {
        let der = rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap().as_der().unwrap();
        [pem("RSA PRIVATE KEY", &der.as_ref()[26..]), pem("PRIVATE KEY", der.as_ref())]
    });

    fn pem(label: &str, der: &[u8]) -> String {
        let lines: Vec<String> = der.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
        format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
    }

    fn parse<V: AsRef<[u8]>>(entries: &[(&str, V)]) -> Result<String, Explanation> {
        let data = entries.iter().map(|(key, value)| (key.to_string(), ByteString(value.as_ref().to_vec()))).collect();
        Credential::parse("github-credentials", &data).map(|credential| credential.identity())
    }

    fn manglings(text: &str) -> Vec<Vec<u8>> {
        let utf16 = format!("\u{feff}{text}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            format!("{text}\n"),
            format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")),
            text.replace('\n', "\\n"),
            text.replace('\n', " "),
            format!("  \"{text}\"  "),
            format!("'{}'", text.replace('\n', "\n    ")),
            BASE64_STANDARD.encode(format!("{text}\n")),
        ];
        texts.into_iter().map(String::into_bytes).chain([utf16]).collect()
    }

    #[test]
    fn every_way_of_storing_a_credential_gives_the_same_one() {
        let [pkcs1, pkcs8] = &*PEMS;
        let app = parse(&[("app-id", "12345"), ("app-private-key", pkcs1)]).unwrap();
        for (id, key) in manglings("12345").into_iter().cycle().zip([manglings(pkcs1), manglings(pkcs8)].concat()) {
            assert_eq!(parse(&[("app-id", &id), ("app-private-key", &key)]), Ok(app.clone()), "{id:?}");
        }
        assert_eq!(
            parse(&[("github_app_id", "12345"), ("GITHUB_APP_PRIVATE_KEY", pkcs8), ("github_token", "")]),
            Ok(app.clone())
        );
        assert_ne!(parse(&[("app-id", "Iv23liAbC"), ("app-private-key", pkcs1)]).unwrap(), app);

        let token = parse(&[("token", "ghp_abc123")]).unwrap();
        for stored in manglings("ghp_abc123") {
            assert_eq!(parse(&[("github_token", &stored)]), Ok(token.clone()), "{stored:?}");
        }
    }

    #[test]
    fn each_mistake_is_named_and_no_value_is_quoted() {
        let good = &*PEMS[0];
        let with_key = |key: &str| vec![("app-id", "1".to_owned()), ("app-private-key", key.to_owned())];
        let beside = |name, value: &str| [with_key(good), vec![(name, value.to_owned())]].concat();
        for (entries, reason, words) in [
            (vec![], Reason::SecretKeyMissing, "app-id and app-private-key"),
            (vec![("app-id", "1".into())], Reason::SecretKeyMissing, "no key app-private-key"),
            (vec![("app-private-key", good.into())], Reason::SecretKeyMissing, "no key app-id"),
            (vec![("token", "Bearer HIDDEN".into())], Reason::CredentialMalformed, "the token alone"),
            (beside("token", "HIDDEN"), Reason::CredentialMalformed, "either the App or the token"),
            (beside("app-id", "HIDDEN"), Reason::CredentialMalformed, "neither an App ID"),
            (beside("app-installation-id", "HIDDEN"), Reason::CredentialMalformed, "not a number"),
            (with_key("HIDDEN"), Reason::CredentialMalformed, "not a PEM file"),
            (with_key("ssh-rsa HIDDEN"), Reason::CredentialMalformed, "SSH public key"),
            (with_key(&good[..200]), Reason::CredentialMalformed, "cut short"),
            (with_key(&pem("PUBLIC KEY", b"x")), Reason::CredentialMalformed, "a public key"),
            (with_key(&pem("OPENSSH PRIVATE KEY", b"x")), Reason::CredentialMalformed, "an OpenSSH key"),
            (with_key(&pem("ENCRYPTED PRIVATE KEY", b"x")), Reason::CredentialMalformed, "encrypted"),
            (with_key(&good.replacen('\n', "\nProc-Type: 4,ENCRYPTED\n", 1)), Reason::CredentialMalformed, "encrypted"),
            (with_key(&pem("RSA PRIVATE KEY", b"x")), Reason::CredentialMalformed, "damaged"),
        ] {
            let Explanation { reason: given, message } = parse(&entries).unwrap_err();
            assert!(given == reason && message.contains(words) && message.contains("github-credentials"), "{message}");
            assert!(!message.contains("HIDDEN") && !message.contains("MII"), "{message}");
        }
    }

    proptest! {
        #[test]
        fn a_key_with_bytes_cut_out_is_refused_without_a_panic(at in 32usize..1500, cut in 1usize..60, noise in any::<Vec<u8>>()) {
            let mut key = PEMS[0].replace('\n', "").into_bytes();
            key.drain(at..at + cut);
            prop_assert!(parse(&[("app-id", b"1".to_vec()), ("app-private-key", key)]).is_err());
            prop_assert!(parse(&[("app-id", noise.clone()), ("app-private-key", noise)]).is_err());
        }
    }
}
