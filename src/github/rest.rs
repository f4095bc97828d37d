//! Runs octocrab on top of Paddock's own authentication, rate limits and ETags.
//!
//! Where an octocrab model rejects a response that GitHub's OpenAPI description allows, Paddock uses
//! octocrab's generic call with a smaller model. The comment on each such model says how it differs.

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

/// A placeholder organization in octocrab's calls, which is replaced with the real scope. GitHub has the same
/// routes for repositories and enterprises, but octocrab has no calls for enterprises.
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
            // GitHub's own clients send no body where octocrab sends an empty object.
            let json = Some(body.collect().await?.to_bytes()).filter(|json| json != "{}").unwrap_or_default();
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
