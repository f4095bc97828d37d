//! The simulators and a small API server, called as functions. With no socket in between, a test can
//! pause tokio's clock and play a day in a moment.
//!
//! The API server only stores objects. Whatever depends on validation, admission, field ownership or
//! garbage collection belongs in a scenario.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
};
use http::{Method, Request, Response, header};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::{
    control::{Order, SlackOrder, State},
    simulators::Simulators,
};

/// Where the simulators are. Nothing resolves this name.
pub const ORIGIN: &str = "http://simulator.invalid";
pub const BUILDKITE: &str = "http://simulator.invalid/buildkite/v3";

#[derive(Clone)]
pub struct InProcess {
    simulators: Simulators,
    routes: Router,
    store: Arc<Mutex<Store>>,
}

#[derive(Default)]
struct Store {
    /// By the path of each object's URL.
    objects: BTreeMap<String, Value>,
    version: u64,
}

impl InProcess {
    pub fn start() -> Self {
        let simulators = Simulators::start();
        Self { routes: simulators.routes(), simulators, store: Arc::default() }
    }

    pub fn order<T: DeserializeOwned>(&self, order: Order) -> T {
        serde_json::from_value(self.simulators.obey(order).expect("the order is valid"))
            .expect("the answer has this type")
    }

    pub async fn order_slack(&self, order: SlackOrder) {
        self.simulators.slack.obey(order).await.expect("the order is valid");
    }

    pub fn state(&self) -> State {
        self.order(Order::State { label: None, account: None })
    }

    pub async fn send(&self, mut request: Request<Bytes>) -> Response<Bytes> {
        let host = request.uri().host().unwrap_or_default().parse().expect("a host is a header's value");
        request.headers_mut().insert(header::HOST, host);
        let Ok(response) = self.routes.clone().oneshot(request.map(Body::from)).await;
        let (head, body) = response.into_parts();
        Response::from_parts(head, to_bytes(body, usize::MAX).await.expect("the body is in memory"))
    }

    pub fn kubernetes(&self) -> kube::Client {
        let store = self.store.clone();
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let store = store.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect_bytes().await.unwrap_or_default()).unwrap_or_default();
                let is_apply =
                    head.headers.get(header::CONTENT_TYPE).is_some_and(|it| it == "application/apply-patch+yaml");
                let (code, answer) = match store.lock().serve(&head.method, head.uri.path(), body, is_apply) {
                    Ok(object) => (200, object),
                    Err((code, reason)) => {
                        (code, json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason}))
                    }
                };
                let response = Response::builder().status(code).body(Body::from(answer.to_string()));
                Ok::<_, Infallible>(response.expect("the status is valid"))
            }
        });
        kube::Client::new(service, "default")
    }

    /// The stored objects of one resource, such as `configmaps`, in every namespace.
    pub fn objects<K: DeserializeOwned>(&self, resource: &str) -> Vec<K> {
        let store = self.store.lock();
        let of_resource = store.objects.iter().filter(|(path, _)| path.rsplit('/').nth(1) == Some(resource));
        of_resource.map(|(_, object)| serde_json::from_value(object.clone()).expect("the type fits")).collect()
    }
}

impl Store {
    fn serve(
        &mut self,
        method: &Method,
        path: &str,
        body: Value,
        is_apply: bool,
    ) -> Result<Value, (u16, &'static str)> {
        let is_create = method == Method::POST;
        let path = if is_create {
            format!("{path}/{}", body["metadata"]["name"].as_str().unwrap_or_default())
        } else {
            path.into()
        };
        let mut object = match self.objects.get(&path).cloned() {
            Some(_) if is_create => return Err((409, "AlreadyExists")),
            Some(live) if method == Method::GET => return Ok(live),
            Some(_) if method == Method::DELETE => return Ok(self.objects.remove(&path).unwrap_or_default()),
            Some(live) => live,
            None if is_create || is_apply => json!({"metadata": {"uid": uuid::Uuid::new_v4()}}),
            None => return Err((404, "NotFound")),
        };
        json_patch::merge(&mut object, &body);
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.objects.insert(path, object.clone());
        Ok(object)
    }
}
