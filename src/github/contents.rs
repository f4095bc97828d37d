//! A token that can read one repository, and do nothing else.

use http::Method;
use serde_json::json;

use super::{Access, Refusal, auth::Minted, credential::Credential, error::Error, request::Request};
use crate::api::{Problem, Reason};

impl Access {
    /// `repository` is without its owner.
    pub async fn read_only_token(&self, repository: &str) -> Result<secrecy::SecretString, Refusal> {
        let Credential::App(app) = &self.client.credential else {
            let cause = "the pool has a personal token, which cannot be narrowed to one repository";
            return Err(Problem::new(Reason::CredentialUnsuitable, cause).into());
        };
        let mint = async {
            let path =
                format!("/app/installations/{}/access_tokens", self.client.installation_id(app, &self.scope).await?.0);
            let narrowly = json!({"repositories": [repository], "permissions": {"contents": "read"}});
            self.client.call_as_app(app, &Request::new(Method::POST, path).with(narrowly)).await?.json::<Minted>()
        };
        match mint.await {
            Ok(minted) => Ok(minted.token),
            Err(Error::Unprocessable(said) | Error::Forbidden(said)) => {
                let cure =
                    format!("App {} needs the repository permission Contents (read) for {repository} ({said})", app.id);
                Err(Problem::new(Reason::PermissionDenied, cure).into())
            }
            Err(error) => Err(self.explain(error)),
        }
    }
}
