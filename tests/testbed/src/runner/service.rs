//! The runner's HTTP calls.

use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::Value;

#[derive(Clone)]
pub struct Service {
    http: reqwest::Client,
    authorization: Option<String>,
}

pub struct Answer {
    pub status: StatusCode,
    pub body: Value,
}

impl Service {
    /// Like the real runner, it goes by the proxy variables and by `SSL_CERT_FILE`.
    pub fn from_environment() -> anyhow::Result<Self> {
        let trusted = std::env::var_os("SSL_CERT_FILE").and_then(|file| std::fs::read(file).ok());
        Ok(Self { http: crate::http_trusting(&trusted.unwrap_or_default())?.build()?, authorization: None })
    }

    pub fn through(proxy: &str) -> anyhow::Result<Self> {
        Ok(Self { http: crate::http_trusting(b"")?.proxy(reqwest::Proxy::all(proxy)?).build()?, authorization: None })
    }

    pub fn authorized(&self, scheme: &str, token: &str) -> Self {
        Self { http: self.http.clone(), authorization: Some(format!("{scheme} {token}")) }
    }

    /// Tries once. A body that is a string is sent as it is.
    pub async fn call(&self, method: Method, url: &str, body: &Value) -> anyhow::Result<Answer> {
        let mut request =
            self.http.request(method, url).header("user-agent", format!("GitHubActionsRunner/{}", super::version()));
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        request = match body {
            Value::Null => request,
            Value::String(text) => request.body(text.clone()),
            json => request.json(json),
        };
        let response = request.send().await?;
        Ok(Answer { status: response.status(), body: response.json().await.unwrap_or_default() })
    }

    pub async fn download(&self, url: &str) -> anyhow::Result<Vec<u8>> {
        Ok(self.http.get(url).send().await?.error_for_status()?.bytes().await?.into())
    }

    /// Tries again after a 5xx or no answer, `attempts` times in all.
    pub async fn persist(&self, attempts: u32, method: Method, url: &str, body: &Value) -> anyhow::Result<Answer> {
        for _ in 1..attempts {
            match self.call(method.clone(), url, body).await {
                Ok(answer) if !answer.status.is_server_error() => return Ok(answer),
                _ => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
        self.call(method, url, body).await
    }

    /// For a running job's calls, which the real runner repeats for about half a minute.
    pub async fn post(&self, url: &str, body: &Value) -> anyhow::Result<Answer> {
        self.persist(30, Method::POST, url, body).await
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
