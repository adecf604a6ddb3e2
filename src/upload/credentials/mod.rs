//! Finds credentials without a cloud CLI, and renews them before they expire.

pub mod aws;
pub mod google;
pub mod profile;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use object_store::CredentialProvider;
use reqwest::{Client, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use crate::error::{Context, Error, Kind, Result};
use crate::secret::{self, Secret};

const RENEW_AHEAD: SignedDuration = SignedDuration::from_mins(5);
const RETRIES: u32 = 3;
const METADATA_HINT: &str = "LLMD_UPLOAD_METADATA=true asks this machine's metadata service";

#[async_trait]
trait Issuer: Send + Sync + 'static {
    type Credential: Send + Sync;

    /// A credential, and when it expires.
    async fn issue(&self) -> Result<(Self::Credential, Option<Timestamp>)>;
}

struct Renewing<I: Issuer> {
    issuer: I,
    /// With the time to renew it.
    current: Mutex<(Arc<I::Credential>, Timestamp)>,
}

impl<I: Issuer> Renewing<I> {
    /// Fetches the first credential now, so that a bad login is one clear error.
    async fn start(issuer: I) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { current: Mutex::new(Self::fetch(&issuer).await?), issuer }))
    }

    async fn fetch(issuer: &I) -> Result<(Arc<I::Credential>, Timestamp)> {
        let (credential, expiry) = issuer.issue().await?;
        let early =
            |end: Timestamp| end.checked_sub(RENEW_AHEAD.min(end.duration_since(Timestamp::now()) / 2)).ok();
        Ok((Arc::new(credential), expiry.and_then(early).unwrap_or(Timestamp::MAX)))
    }
}

impl<I: Issuer> fmt::Debug for Renewing<I> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(secret::MASK)
    }
}

#[async_trait]
impl<I: Issuer> CredentialProvider for Renewing<I> {
    type Credential = I::Credential;

    async fn get_credential(&self) -> object_store::Result<Arc<I::Credential>> {
        let mut current = self.current.lock().await;
        if Timestamp::now() >= current.1 {
            let refusal = |error: Error| object_store::Error::Unauthenticated {
                path: String::new(),
                source: error.into(),
            };
            *current = Self::fetch(&self.issuer).await.map_err(refusal)?;
        }
        Ok(current.0.clone())
    }
}

/// Has the value masked from now on.
fn hidden(value: &str) -> String {
    Secret::new(value).expose().to_owned()
}

/// For a value that goes into a header, where object_store would panic on a line break.
fn header_safe(value: String) -> Result<String> {
    if value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::input("a key id or token is empty, or holds a space or an unprintable character"));
    }
    Ok(value)
}

fn client() -> Result<Client> {
    crate::tls::http_client()?
        .timeout(Duration::from_secs(30))
        .build()
        .context(Kind::Failed, "cannot set up HTTP")
}

/// A metadata service is near or absent, and a proxy would answer with its own machine's.
fn metadata_client() -> Result<Client> {
    Client::builder()
        .no_proxy()
        .timeout(Duration::from_secs(3))
        .build()
        .context(Kind::Failed, "cannot set up HTTP")
}

fn post_form(url: &str, fields: &[(&str, &str)]) -> Result<RequestBuilder> {
    let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    Ok(client()?.post(url).header("content-type", "application/x-www-form-urlencoded").body(body))
}

/// The body of a successful answer. An outage is retried, and a refusal is not.
async fn ask(request: RequestBuilder) -> Result<String> {
    for attempt in 0..RETRIES {
        let Some(request) = request.try_clone() else { break };
        match ask_once(request).await {
            Err(error) if error.kind == Kind::Unreachable => {
                tokio::time::sleep(Duration::from_millis(200 << attempt)).await
            }
            outcome => return outcome,
        }
    }
    ask_once(request).await
}

async fn ask_once(request: RequestBuilder) -> Result<String> {
    let response = request.send().await.context(Kind::Unreachable, "cannot get credentials")?;
    let (status, host) = (response.status(), response.url().origin().ascii_serialization());
    let body = response.text().await.context(Kind::Unreachable, "cannot get credentials")?;
    if status.is_success() {
        return Ok(body);
    }
    let is_outage = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
    let excerpt: String =
        secret::mask(&body).split_whitespace().collect::<Vec<_>>().join(" ").chars().take(400).collect();
    let kind = if is_outage { Kind::Unreachable } else { Kind::Forbidden };
    Err(Error::new(kind, format!("cannot get credentials: {host} answered {status}: {excerpt}")))
}

/// Errors name a field at most: serde would quote a misplaced value, which may be a secret.
fn parse<T: DeserializeOwned>(text: &str, what: impl fmt::Display) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        let cause = error.to_string();
        let is_safe =
            !error.is_data() || cause.starts_with("missing field") || cause.starts_with("unknown variant");
        Error::input(format!(
            "cannot use {what}: {}",
            if is_safe { &cause } else { "a value has the wrong type" }
        ))
    })
}
