//! Google's application default credentials, federated ones included.

use std::collections::HashMap;
use std::path::PathBuf;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use object_store::gcp::{GcpCredential, GcpCredentialProvider, GoogleCloudStorageBuilder};
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Issuer, METADATA_HINT, Renewing, ask, client, header_safe, hidden, metadata_client, parse, post_form,
};
use crate::error::{Error, Kind, Result};
use crate::text;
use crate::upload::store::explain;
use crate::upload::variable;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

/// A credentials file.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Login {
    ServiceAccount {
        client_email: String,
        private_key: String,
        private_key_id: String,
    },
    AuthorizedUser {
        client_id: String,
        client_secret: String,
        refresh_token: String,
        token_uri: Option<String>,
    },
    ExternalAccount(Federation),
    ImpersonatedServiceAccount {
        service_account_impersonation_url: String,
        source_credentials: Box<Login>,
        #[serde(default)]
        delegates: Vec<String>,
    },
    #[serde(skip)]
    Metadata {
        host: String,
    },
}

#[derive(Deserialize)]
struct Federation {
    audience: String,
    subject_token_type: String,
    token_url: String,
    credential_source: Subject,
    service_account_impersonation_url: Option<String>,
    workforce_pool_user_project: Option<String>,
}

/// Where the other identity provider's token is.
#[derive(Deserialize)]
struct Subject {
    file: Option<PathBuf>,
    url: Option<String>,
    #[serde(default)]
    headers: HashMap<String, String>,
    #[serde(default)]
    format: HashMap<String, String>,
    /// Marks an AWS source, whose `url` is the metadata service.
    environment_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Token {
    access_token: String,
    expire_time: Timestamp,
}

pub async fn provider(metadata: bool) -> Result<GcpCredentialProvider> {
    let gcloud = variable("CLOUDSDK_CONFIG")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".config/gcloud")));
    let saved =
        gcloud.map(|folder| folder.join("application_default_credentials.json")).filter(|path| path.exists());
    let login = match variable("GOOGLE_APPLICATION_CREDENTIALS") {
        Some(text) if text.starts_with('{') => {
            return Err(Error::input("GOOGLE_APPLICATION_CREDENTIALS holds JSON, and must name a file"));
        }
        named => match named.map(PathBuf::from).or(saved) {
            Some(path) => parse(&text::read(&path)?, path.display())?,
            None if metadata => Login::Metadata {
                host: variable("GCE_METADATA_HOST").unwrap_or_else(|| "metadata.google.internal".into()),
            },
            None => {
                return Err(Error::new(Kind::Forbidden, "found no Google credentials").hint(format!(
                    "name a credentials file in GOOGLE_APPLICATION_CREDENTIALS; {METADATA_HINT}"
                )));
            }
        },
    };
    Ok(Renewing::<Login>::start(login).await?)
}

#[async_trait]
impl Issuer for Login {
    type Credential = GcpCredential;

    async fn issue(&self) -> Result<(GcpCredential, Option<Timestamp>)> {
        let token = match self {
            Self::ServiceAccount { client_email, private_key, private_key_id } => {
                self_signed(client_email, private_key, private_key_id).await?
            }
            Self::AuthorizedUser { client_id, client_secret, refresh_token, token_uri } => {
                let fields = [
                    ("grant_type", "refresh_token"),
                    ("client_id", client_id),
                    ("client_secret", &hidden(client_secret)),
                    ("refresh_token", &hidden(refresh_token)),
                ];
                oauth(post_form(
                    token_uri.as_deref().unwrap_or("https://oauth2.googleapis.com/token"),
                    &fields,
                )?)
                .await?
            }
            Self::ExternalAccount(federation) => federation.exchange().await?,
            Self::ImpersonatedServiceAccount {
                service_account_impersonation_url,
                source_credentials,
                delegates,
            } => {
                let (caller, _) = source_credentials.issue().await?;
                impersonate(service_account_impersonation_url, &caller.bearer, delegates).await?
            }
            Self::Metadata { host } => {
                let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
                oauth(metadata_client()?.get(url).header("metadata-flavor", "Google")).await?
            }
        };
        Ok((GcpCredential { bearer: header_safe(hidden(&token.access_token))? }, Some(token.expire_time)))
    }
}

impl Federation {
    async fn exchange(&self) -> Result<Token> {
        let subject = hidden(&self.credential_source.token().await?);
        let options = self
            .workforce_pool_user_project
            .as_ref()
            .map(|project| json!({ "userProject": project }).to_string());
        let mut fields = vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("audience", &self.audience),
            ("scope", SCOPE),
            ("subject_token", &subject),
            ("subject_token_type", &self.subject_token_type),
        ];
        fields.extend(options.as_deref().map(|options| ("options", options)));
        let token = oauth(post_form(&self.token_url, &fields)?).await?;
        match &self.service_account_impersonation_url {
            Some(url) => impersonate(url, &token.access_token, &[]).await,
            None => Ok(token),
        }
    }
}

impl Subject {
    async fn token(&self) -> Result<String> {
        let text = match (&self.file, &self.url, &self.environment_id) {
            (Some(path), _, None) => text::read(path)?,
            (None, Some(url), None) => {
                let mut request = client()?.get(url);
                for (name, value) in &self.headers {
                    if name.eq_ignore_ascii_case("authorization") {
                        value.rsplit(' ').next().map(hidden);
                    }
                    request = request.header(name, value);
                }
                ask(request).await?
            }
            _ => return Err(Error::input("only a `file` or `url` credential_source is supported")),
        };
        let Some(field) = self.format.get("subject_token_field_name") else { return Ok(text.trim().into()) };
        let answer: Value = parse(&text, "the credential_source")?;
        answer[field]
            .as_str()
            .map(Into::into)
            .ok_or_else(|| Error::input(format!("the credential_source has no `{field}`")))
    }
}

/// object_store signs a token that is good for an hour, with no request.
async fn self_signed(email: &str, key: &str, key_id: &str) -> Result<Token> {
    let file = json!({ "client_email": email, "private_key": hidden(key), "private_key_id": key_id });
    let builder = GoogleCloudStorageBuilder::new()
        .with_bucket_name("unused")
        .with_service_account_key(file.to_string());
    let signer = builder
        .build()
        .map_err(|error| explain(error).during(format_args!("cannot use the key of {email}")))?;
    Ok(lasting(signer.credentials().get_credential().await.map_err(explain)?.bearer.clone(), 3600))
}

async fn oauth(request: RequestBuilder) -> Result<Token> {
    #[derive(Deserialize)]
    struct Answer {
        access_token: String,
        expires_in: Option<u32>,
    }
    let answer: Answer = parse(&ask(request).await?, "the token service's answer")?;
    Ok(lasting(answer.access_token, answer.expires_in.unwrap_or(3600)))
}

async fn impersonate(url: &str, caller: &str, delegates: &[String]) -> Result<Token> {
    let request = client()?
        .post(url)
        .bearer_auth(hidden(caller))
        .json(&json!({ "scope": [SCOPE], "delegates": delegates }));
    parse(&ask(request).await?, "the answer to the impersonation")
}

fn lasting(access_token: String, seconds: u32) -> Token {
    Token { access_token, expire_time: Timestamp::now() + SignedDuration::from_secs(seconds.into()) }
}
