//! Looks up one repository, and mints a token that can read it and do nothing else.

use octocrab::models::apps::CreateInstallationAccessToken;
use paddock_api::{Explanation, Reason, Scope};
use paddock_runtime::Error;
use serde::Deserialize;

use crate::{access::Access, credential::Credential, error::ApiError};

/// octocrab's model has a hundred fields that are not needed.
#[derive(Deserialize)]
struct Repository {
    id: u64,
}

impl Access {
    /// Returns `None` if the credential cannot see the repository.
    pub async fn repository_id(&self, repository: &Scope) -> Result<Option<u64>, Error> {
        match self.rest().get(repository.api_path(), None::<&()>).await.map_err(ApiError::from) {
            Ok(Repository { id }) => Ok(Some(id)),
            Err(ApiError::NotFound | ApiError::Forbidden(_)) => Ok(None),
            Err(error) => Err(self.explain(error)),
        }
    }

    /// `repository` is the name alone, without its owner.
    pub async fn read_only_token(&self, repository: &str) -> Result<secrecy::SecretString, Error> {
        let Credential::App(app) = &self.client.credential else {
            let cause = "the pool has a personal token, which cannot be narrowed to one repository";
            return Err(Explanation::new(Reason::CredentialUnsuitable, cause).into());
        };
        let mint = async {
            let mut narrow = CreateInstallationAccessToken::default();
            narrow.repositories = Some(vec![repository.into()]);
            narrow.permissions = Some([("contents".into(), "read".into())].into());
            let id = self.client.installation_id(app, &self.scope).await?;
            Ok(self.client.as_app(app, &self.scope).apps().create_installation_access_token(id, &narrow).await?)
        };
        match mint.await {
            Ok(minted) => Ok(minted.token.into()),
            Err(ApiError::Unprocessable(said) | ApiError::Forbidden(said)) => {
                let cure =
                    format!("App {} needs the repository permission Contents (read) for {repository} ({said})", app.id);
                Err(Explanation::new(Reason::PermissionDenied, cure).into())
            }
            Err(error) => Err(self.explain(error)),
        }
    }
}
