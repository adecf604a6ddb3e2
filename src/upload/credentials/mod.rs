//! Chooses one of reqsign's providers of credentials, and renews what it gives before that expires.

pub mod aws;
pub mod google;
mod machine;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use object_store::CredentialProvider;
use reqsign_core::ProvideCredentialDyn;
use reqsign_core::time::Timestamp;
use tokio::sync::Mutex;

use self::machine::Machine;
use crate::error::{Error, Kind, Result};
use crate::net::Backoff;
use crate::secret::{self, Secret};

const RENEW_AHEAD: Duration = Duration::from_secs(300);
const RETRIES: usize = 3;
const METADATA_HINT: &str = "LLMD_UPLOAD_METADATA=true asks this machine's metadata service";

type Provider<C> = Box<dyn ProvideCredentialDyn<Credential = C>>;
/// From reqsign's credential to object_store's, and when it expires.
type Convert<C, T> = fn(C) -> Result<(T, Option<Timestamp>)>;

struct Renewing<C, T> {
    provider: Provider<C>,
    machine: Machine,
    convert: Convert<C, T>,
    /// With the time to renew it.
    current: Mutex<Option<(Arc<T>, Option<SystemTime>)>>,
}

impl<C: Send + Sync + Unpin + 'static, T> Renewing<C, T> {
    /// Fetches the first credential now, so that a bad login is one clear error.
    async fn start(provider: Provider<C>, machine: Machine, convert: Convert<C, T>) -> Result<Arc<Self>> {
        let renewing = Self { provider, machine, convert, current: Mutex::default() };
        renewing.current().await.map(|_| Arc::new(renewing))
    }

    async fn current(&self) -> Result<Arc<T>> {
        let mut current = self.current.lock().await;
        if let Some((credential, _)) =
            current.as_ref().filter(|(_, due)| due.is_none_or(|due| SystemTime::now() < due))
        {
            return Ok(credential.clone());
        }
        let (credential, expiry) = (self.convert)(self.fetch().await?)?;
        let early = |end: SystemTime| {
            end - RENEW_AHEAD.min(end.duration_since(SystemTime::now()).unwrap_or_default() / 2)
        };
        Ok(current.insert((Arc::new(credential), expiry.map(|end| early(end.as_system_time())))).0.clone())
    }

    /// An outage is retried, and a refusal is not.
    async fn fetch(&self) -> Result<C> {
        let (mut backoff, mut retries) =
            (Backoff::new(Duration::from_millis(200), Duration::from_secs(2)), 0);
        loop {
            let (answer, failure) = (
                self.provider.provide_credential_dyn(&self.machine.context()).await,
                self.machine.take_failure(),
            );
            let said = match answer {
                Ok(Some(credential)) => return Ok(credential),
                Ok(None) => "their source gave none".to_owned(),
                Err(error) => {
                    [error.to_string()].iter().chain(error.context()).cloned().collect::<Vec<_>>().join("; ")
                }
            };
            let error = match failure {
                Some(failure) if failure.message == said => failure,
                Some(failure) => failure.during(said),
                None => Error::input(said),
            };
            if error.kind != Kind::Unreachable || retries == RETRIES {
                return Err(error.during("cannot get credentials"));
            }
            retries += 1;
            tokio::time::sleep(backoff.pause()).await;
        }
    }
}

impl<C, T> fmt::Debug for Renewing<C, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(secret::MASK)
    }
}

#[async_trait]
impl<C: Send + Sync + Unpin + 'static, T: Send + Sync> CredentialProvider for Renewing<C, T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let refusal =
            |error: Error| object_store::Error::Unauthenticated { path: String::new(), source: error.into() };
        self.current().await.map_err(refusal)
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
