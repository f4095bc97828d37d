//! The name of a container image, in the full form that a policy's rule is matched against.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::text::one_line;

const DOCKER_HUB: &str = "docker.io";
const LONGEST: usize = 512;

/// Each part has only characters that are safe in a URL's path and in a line of a log.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ImageReference {
    registry: String,
    repository: String,
    tag: Option<String>,
    digest: Option<String>,
}

impl ImageReference {
    pub fn registry(&self) -> &str {
        &self.registry
    }

    pub fn repository(&self) -> &str {
        &self.repository
    }

    /// The last part of the repository, such as `postgres`.
    pub fn short_name(&self) -> &str {
        self.repository.rsplit('/').next().unwrap_or_default()
    }

    pub fn digest(&self) -> Option<&str> {
        self.digest.as_deref()
    }

    /// The digest, or else the tag.
    pub fn version(&self) -> &str {
        self.digest().or(self.tag.as_deref()).unwrap_or_default()
    }

    pub fn has_same_repository(&self, other: &Self) -> bool {
        (&self.registry, &self.repository) == (&other.registry, &other.repository)
    }
}

pub fn is_digest(text: &str) -> bool {
    let is_hex = |digits: &str| (1..=128).contains(&digits.len()) && digits.bytes().all(|it| it.is_ascii_hexdigit());
    text.split_once(':').is_some_and(|(algorithm, digits)| matches!(algorithm, "sha256" | "sha512") && is_hex(digits))
}

/// Whether `text` starts with a letter or a digit, and has only those and `punctuation`.
fn is_word(text: &str, punctuation: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

impl FromStr for ImageReference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, digest) = text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
        let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (name, tag) = tagged.map_or((name, None), |(name, tag)| (name, Some(tag)));
        let hosted = name.split_once('/').filter(|(host, _)| host.contains(['.', ':']) || *host == "localhost");
        let (registry, repository) = match hosted {
            Some(("index.docker.io", repository)) => (DOCKER_HUB, repository),
            other => other.unwrap_or((DOCKER_HUB, name)),
        };
        let is_valid = text.len() <= LONGEST
            && is_word(registry, ".-:")
            && repository.split('/').all(|part| is_word(part, "._-") && !part.contains(char::is_uppercase))
            && tag.is_none_or(|tag| is_word(tag, "._-"))
            && digest.is_none_or(is_digest);
        if !is_valid {
            let shown = one_line(text, 120);
            return Err(format!("{shown:?} is not an image's name; write it like postgres:17 or ghcr.io/acme/build:2"));
        }
        let library = if registry == DOCKER_HUB && !repository.contains('/') { "library/" } else { "" };
        Ok(Self {
            registry: registry.into(),
            repository: format!("{library}{repository}"),
            tag: tag.or(digest.is_none().then_some("latest")).map(Into::into),
            digest: digest.map(Into::into),
        })
    }
}

impl fmt::Display for ImageReference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

impl TryFrom<String> for ImageReference {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<ImageReference> for String {
    fn from(image: ImageReference) -> Self {
        image.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_short_name_gets_what_docker_would_add() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for (text, expected) in [
            ("postgres", Some("docker.io/library/postgres:latest".to_owned())),
            ("index.docker.io/redis:7", Some("docker.io/library/redis:7".into())),
            ("bitnami/kafka:3.7", Some("docker.io/bitnami/kafka:3.7".into())),
            ("localhost:5000/a/b", Some("localhost:5000/a/b:latest".into())),
            (&format!("ghcr.io/a/b@{digest}"), Some(format!("ghcr.io/a/b@{digest}"))),
            ("", None),
            ("Ubuntu", None),
            ("ghcr.io/acme/../evil/x", None),
            ("ghcr.io@evil.example/x", None),
            ("a:b\n", None),
            ("https://ghcr.io/a", None),
        ] {
            assert_eq!(text.parse::<ImageReference>().ok().map(String::from), expected, "{text}");
        }
    }

    proptest! {
        #[test]
        fn the_full_form_names_the_same_image(text in "[a1A./:_@-]{1,12}") {
            if let Ok(image) = text.parse::<ImageReference>() {
                prop_assert_eq!(image.to_string().parse(), Ok(image));
            }
        }
    }
}
