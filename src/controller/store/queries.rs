//! The aggregated API that `paddock jobs`, `logs`, `why`, `usage` and `advise` ask.
//!
//! The controller serves it, and not the store, so that Kubernetes' discovery does not fail while the store is away.

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::get,
};
use http::StatusCode;
use k8s_openapi::{
    api::{authentication::v1::UserInfo, core::v1::PersistentVolumeClaim},
    apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList, Status},
};
use kube::Api;
use paddock_api::{names::system, policy::PolicyInForce, review::is_dns_label};
use paddock_core::{
    records::{API_GROUP, API_VERSION, Answer, Query},
    render::store::missing_volume,
};
use paddock_runtime::{
    Error, Live, NoAnswer,
    front_proxy::Peer,
    shares::{FairSemaphore, Shares},
};

use super::{access::Access, client::StoreClient};

const MAX_BODY: usize = 8 << 10;
/// Queries beyond a user's share of this many are refused, so that they cannot fill the port that the webhooks have too.
const MOST_OPEN: usize = 40;
/// Each answer can take 4 MiB.
const AT_ONCE: usize = 4;

pub struct Queries {
    pub access: Access,
    /// This is `None` if the store is turned off.
    pub store: Option<StoreClient>,
    /// This is `None` unless the store needs a volume.
    pub claims: Option<Api<PersistentVolumeClaim>>,
    pub policy: Live<PolicyInForce>,
}

struct Limited {
    queries: Queries,
    open: Arc<Shares<Option<String>>>,
    turns: FairSemaphore,
}

struct Failure(StatusCode, String);

impl Queries {
    pub fn routes(self) -> Router {
        let limited = Limited { queries: self, open: Shares::new(MOST_OPEN), turns: FairSemaphore::new(AT_ONCE) };
        let discovery = get(async || Json(resources()));
        Router::new().route(&root(), discovery).fallback(serve).with_state(Arc::new(limited))
    }

    async fn explain(&self, error: NoAnswer) -> Failure {
        let claim = match &self.claims {
            Some(claims) => claims.get_opt(system::STORE).await.ok().flatten(),
            None => None,
        };
        let look = || format!("{error}; an administrator can look at Deployment {} and its log", system::STORE);
        let cause = claim.as_ref().and_then(missing_volume).unwrap_or_else(look);
        Failure(StatusCode::SERVICE_UNAVAILABLE, format!("the store of job records is not available: {cause}"))
    }
}

fn resources() -> APIResourceList {
    let queries = APIResource {
        name: "jobqueries".into(),
        singular_name: "jobquery".into(),
        kind: "JobQuery".into(),
        verbs: vec!["create".into()],
        ..APIResource::default()
    };
    APIResourceList { group_version: format!("{API_GROUP}/{API_VERSION}"), resources: vec![queries] }
}

fn root() -> String {
    format!("/apis/{API_GROUP}/{API_VERSION}")
}

/// Every other request comes here, so that the API server is recognized even when a user sends it to an unknown path.
async fn serve(
    State(it): State<Arc<Limited>>,
    Extension(peer): Extension<Arc<Peer>>,
    request: Request,
) -> Result<Json<Answer>, Failure> {
    let user = it.queries.access.user(&peer, request.headers()).await?;
    if request.uri().path() != root() + "/jobqueries" {
        return Err(Failure(StatusCode::NOT_FOUND, "there is no such resource".into()));
    }
    let user = user.ok_or_else(|| Failure(StatusCode::UNAUTHORIZED, "only the API server may call this".into()))?;
    it.answer(&user, request).await.map(Json)
}

impl Limited {
    async fn answer(&self, user: &UserInfo, request: Request) -> Result<Answer, Failure> {
        let Queries { access, store, policy, .. } = &self.queries;
        let busy = || Failure(StatusCode::TOO_MANY_REQUESTS, "too many queries are under way; try again".into());
        let _place = self.open.try_take(&user.username).ok_or_else(busy)?;
        let bad = |why: String| Failure(StatusCode::BAD_REQUEST, format!("the query cannot be used: {why}"));
        let body = axum::body::to_bytes(request.into_body(), MAX_BODY).await.map_err(|it| bad(it.to_string()))?;
        let query: Query = serde_json::from_slice(&body).map_err(|it| bad(it.to_string()))?;
        if let Some(name) = query.namespace.as_ref().filter(|name| !is_dns_label(name)) {
            return Err(bad(format!("{name:?} is not a namespace's name")));
        }
        if let Some(refusal) = access.refusal(user, &query).await? {
            return Err(Failure(StatusCode::FORBIDDEN, refusal));
        }
        let off = "the store of job records is turned off; an administrator can turn it on with store.enabled";
        let store = store.as_ref().ok_or_else(|| Failure(StatusCode::NOT_FOUND, off.into()))?;
        let _turn = self.turns.acquire(query.namespace.as_deref().unwrap_or_default()).await;
        match store.ask(&query).await {
            Ok(answer) => Ok(Answer { prices: policy.load().prices(), ..answer }),
            Err(error) => Err(self.queries.explain(error).await),
        }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, Error::from(error).message)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self(code, message) = self;
        let status = Status {
            status: Some("Failure".into()),
            reason: code.canonical_reason().map(|words| words.replace(' ', "")),
            code: Some(code.as_u16().into()),
            message: Some(message),
            ..Status::default()
        };
        (code, Json(status)).into_response()
    }
}
