//! A call to GitHub, and its answer.

use http::{HeaderMap, Method, header};
use hyper::body::Bytes;
use serde::{Deserialize, de::DeserializeOwned};

use super::{budget::Priority, error::Error};
use crate::text::one_line;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    /// A path below the API's base, or a whole URL that GitHub gave us.
    pub target: String,
    pub body: Option<serde_json::Value>,
    /// Of the Authorization header.
    pub scheme: &'static str,
    pub priority: Priority,
    /// Whether to keep the answer and ask next time only if it has changed, which costs no quota.
    pub conditional: bool,
}

impl Request {
    pub fn new(method: Method, target: impl Into<String>) -> Self {
        Self {
            method,
            target: target.into(),
            body: None,
            scheme: "Bearer",
            priority: Priority::Urgent,
            conditional: false,
        }
    }

    pub fn with(self, body: serde_json::Value) -> Self {
        Self { body: Some(body), ..self }
    }

    pub fn conditional(self) -> Self {
        Self { conditional: true, ..self }
    }

    /// Tells the endpoints that we write to apart. GitHub limits each by itself.
    pub fn written_endpoint(&self) -> Option<&str> {
        let last = self.target.rsplit('/').next().filter(|_| self.method != Method::GET)?;
        Some(if self.method == Method::DELETE { "delete" } else { last })
    }
}

#[derive(Clone, Default)]
pub struct Response {
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    /// Whether GitHub answered 304, so that this is the answer that was kept from before.
    pub unchanged: bool,
}

impl Response {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_slice(&self.body).map_err(|_| Error::unreadable())
    }

    pub fn next_page(&self) -> Option<String> {
        let links = self.headers.get(header::LINK)?.to_str().ok()?;
        let (next, _) =
            links.split('<').filter_map(|link| link.split_once('>')).find(|(_, rest)| rest.contains("rel=\"next\""))?;
        Some(next.to_owned())
    }

    pub fn message(&self) -> String {
        #[derive(Deserialize)]
        struct Body {
            message: String,
        }
        self.json::<Body>().map(|body| one_line(&body.message, 200)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_map, prelude::*};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn finds_the_next_page_among_any_links(links in btree_map("first|prev|next|last|nextish", "https://x/[a-z?&=,;]{0,20}", 0..5)) {
            let text: Vec<String> = links.iter().map(|(relation, url)| format!("<{url}>; rel=\"{relation}\"")).collect();
            let headers = [(header::LINK, text.join(", ").parse().unwrap())].into_iter().collect();
            prop_assert_eq!(Response { headers, ..Response::default() }.next_page(), links.get("next").cloned());
        }
    }
}
