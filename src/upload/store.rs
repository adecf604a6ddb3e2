//! Builds the client for a bucket.
//!
//! Left to find credentials, object_store ends at the metadata service. So it is always given them.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::client::{HttpClient, HttpConnector};
use object_store::gcp::{GcpSigningCredential, GoogleCloudStorageBuilder};
use object_store::multipart::MultipartStore;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig, StaticCredentialProvider};
use url::Url;

use super::credentials::{aws, google};
use super::destination::{Address, Cloud};
use super::{Settings, variable};
use crate::error::{Context, Error, Kind, Result};
use crate::net::tls;
use crate::secret::Secret;

/// So that a browser shows a report, and does not download it.
const CONTENT_TYPES: [(&str, &str); 7] = [
    ("html", "text/html; charset=utf-8"),
    ("json", "application/json"),
    ("svg", "image/svg+xml"),
    ("png", "image/png"),
    ("txt", "text/plain; charset=utf-8"),
    ("log", "text/plain; charset=utf-8"),
    ("yaml", "text/plain; charset=utf-8"),
];

pub trait Store: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Store for T {}

/// object_store's own client refuses a self-signed store, even one that `SSL_CERT_FILE` names.
#[derive(Debug)]
struct Connector(HttpClient);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.clone())
    }
}

pub async fn connect(address: &Address, settings: Settings) -> Result<Box<dyn Store>> {
    let retry = RetryConfig {
        backoff: BackoffConfig { init_backoff: Duration::from_millis(200), base: 3.0, ..Default::default() },
        max_retries: settings.retries,
        retry_timeout: Duration::from_secs(900),
    };
    // Eight parts share the link, and 5 minutes lets them through at 2 Mbit/s.
    let client =
        tls::http_client()?.connect_timeout(Duration::from_secs(5)).timeout(Duration::from_secs(300));
    let client = client.user_agent(concat!("llmd/", env!("CARGO_PKG_VERSION"))).http1_only().build();
    let connector = Connector(HttpClient::new(client.context(Kind::Failed, "cannot set up HTTP")?));
    let options = ClientOptions::new();
    let options =
        CONTENT_TYPES.iter().fold(options, |all, (end, kind)| all.with_content_type_for_suffix(*end, *kind));

    Ok(match address.cloud {
        Cloud::S3 => {
            let profile = aws::Profile::load().await?;
            let mut builder = AmazonS3Builder::new().with_region(&profile.region);
            if let Some(url) = &profile.endpoint {
                builder = builder.with_endpoint(endpoint(url)?);
            }
            let builder = builder
                .with_credentials(profile.provider(settings.metadata).await?)
                .with_bucket_name(&address.bucket)
                .with_http_connector(connector)
                .with_disable_bulk_delete(true);
            Box::new(builder.with_retry(retry).with_client_options(options).build().map_err(explain)?)
        }
        Cloud::Google => {
            let no_signer = GcpSigningCredential { email: String::new(), private_key: None };
            let mut builder = GoogleCloudStorageBuilder::new();
            if let Some(host) = variable("STORAGE_EMULATOR_HOST") {
                let url = if host.contains("://") { host } else { format!("http://{host}") };
                builder = builder.with_base_url(&endpoint(&url)?);
            }
            let builder = builder
                .with_credentials(google::provider(settings.metadata).await?)
                .with_signing_credentials(Arc::new(StaticCredentialProvider::new(no_signer)))
                .with_bucket_name(&address.bucket)
                .with_http_connector(connector)
                .with_disable_bulk_delete(true);
            Box::new(builder.with_retry(retry).with_client_options(options).build().map_err(explain)?)
        }
    })
}

fn endpoint(text: &str) -> Result<String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url =
        url.ok_or_else(|| Error::input(format!("the endpoint `{text}` is not an http:// or https:// URL")))?;
    url.password().map(Secret::new);
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

pub fn explain(error: object_store::Error) -> Error {
    use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
    let (kind, cause): (_, &(dyn std::error::Error + 'static)) = match &error {
        PermissionDenied { source, .. } | Unauthenticated { source, .. } => (Kind::Forbidden, &**source),
        NotFound { source, .. } => (Kind::NotFound, &**source),
        other => (Kind::Failed, other),
    };
    let message = Error::from_chain(kind, cause).message.split_whitespace().collect::<Vec<_>>().join(" ");
    let hint = match kind {
        Kind::Forbidden => Some("check the credentials, and that they may write there".into()),
        Kind::NotFound => Some("check the bucket's name; llmd creates no bucket".into()),
        _ if message.contains("redirect") => Some("set AWS_REGION to the bucket's region".into()),
        _ => None,
    };
    Error { hint, ..Error::new(kind, message) }
}
