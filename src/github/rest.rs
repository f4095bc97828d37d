//! octocrab, on top of our own authentication, rate limits and ETags.
//!
//! Where one of octocrab's models refuses an answer that GitHub's OpenAPI description allows, the
//! call is octocrab's generic one with a smaller model of ours. Each such model says what it differs in.

use http_body_util::{BodyExt, Full};
use octocrab::{AuthState, OctoBody, Octocrab, OctocrabBuilder, Page};
use paddock_api::Scope;
use serde::de::DeserializeOwned;

use crate::{
    error::ApiError,
    request::{Request, Response},
};

/// This many pages hold twenty full runner groups.
const MAX_PAGES: usize = 2000;

/// Stands for the scope in octocrab's calls for an organization. GitHub has the same routes below a
/// repository and an enterprise, and octocrab has none for the latter.
pub const SCOPE: &str = "-";

/// Returns an octocrab whose every request goes to `send`.
pub fn octocrab<F>(scope: &Scope, send: impl Fn(Request) -> F + Clone + Send + 'static) -> Octocrab
where
    F: Future<Output = Result<Response, ApiError>> + Send + 'static,
{
    let scope = scope.api_path();
    let service = tower::service_fn(move |request: http::Request<OctoBody>| {
        let (head, body) = request.into_parts();
        let mut target = head.uri.to_string();
        if let Some(rest) = target.strip_prefix(&format!("/orgs/{SCOPE}/")) {
            target = format!("{scope}/{rest}");
        }
        let send = send.clone();
        async move {
            let json = body.collect().await?.to_bytes();
            send(Request { json, ..Request::new(head.method, target) }).await.map(|answer| answer.map(Full::new))
        }
    });
    let Ok(octocrab) = OctocrabBuilder::new_empty().with_service(service).with_auth(AuthState::None).build();
    octocrab
}

/// Unlike octocrab's own `all_pages`, this gives up on a list that has no end.
pub async fn all_pages<T: DeserializeOwned>(octocrab: &Octocrab, route: String) -> Result<Vec<T>, ApiError> {
    let mut page: Page<T> = octocrab.get(route, None::<&()>).await?;
    let mut all = Vec::new();
    for _ in 0..MAX_PAGES {
        all.append(&mut page.items);
        match octocrab.get_page(&page.next).await? {
            Some(next) => page = next,
            None => return Ok(all),
        }
    }
    Err(ApiError::Unavailable("its list has no end".into()))
}
