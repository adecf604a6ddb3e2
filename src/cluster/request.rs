//! The one retry policy, and what Kubernetes' errors mean.

use std::time::Duration;

use kube::Client;
use kube::client::AuthError;
use kube::core::Status;
use tokio::time::{Instant, sleep, timeout};

use super::Cluster;
use super::apply::MANAGER;
use crate::error::{Cause, Error, Kind, Result};
use crate::net::Backoff;
use crate::progress;

const ATTEMPT_DEADLINE: Duration = Duration::from_secs(30);
/// Long enough for an API server to restart.
const RETRY_FOR: Duration = Duration::from_secs(60);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));

impl Cluster {
    /// Makes a request under a deadline, and again after a lost connection, a 429 or a 5xx.
    /// A request that got no answer may have been carried out, so it must be safe to repeat.
    pub async fn retry<T, F>(&self, mut request: impl FnMut(Client) -> F) -> Result<T>
    where
        F: Future<Output = kube::Result<T>>,
    {
        let give_up = Instant::now() + RETRY_FOR;
        let mut backoff = BACKOFF;
        let mut logged_in_again = false;
        loop {
            if self.client().valid_until().is_some_and(|end| end <= jiff::Timestamp::now()) {
                self.log_in_again().await?;
            }
            let error = match timeout(ATTEMPT_DEADLINE, request(self.client())).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(kube::Error::Api(status))) if status.code == 401 && !logged_in_again => {
                    logged_in_again = true;
                    self.log_in_again().await?;
                    continue;
                }
                Ok(Err(error)) if !is_passing(&error) => return Err(to_error(error)),
                Ok(Err(error)) => {
                    backoff.at_least(requested_pause(&error));
                    to_error(error)
                }
                Err(_) => Error::new(Kind::Unreachable, format!("no answer in {ATTEMPT_DEADLINE:?}")),
            };
            let pause = backoff.pause();
            if Instant::now() + pause > give_up {
                let server = self.credentials().server();
                return Err(error.during(format_args!("gave up on {server} after {RETRY_FOR:?}")));
            }
            progress::status(format_args!("trying the cluster again: {error}"));
            sleep(pause).await;
        }
    }
}

/// Whether the same request may well succeed a moment later.
pub fn is_passing(error: &kube::Error) -> bool {
    match error {
        kube::Error::Api(status) => status.code == 429 || (status.code >= 500 && !is_schema_error(status)),
        kube::Error::HyperError(_) | kube::Error::ReadEvents(_) => true,
        kube::Error::Service(cause) => !cause.is::<AuthError>(),
        _ => false,
    }
}

pub fn to_error(error: kube::Error) -> Error {
    match error {
        kube::Error::Api(status) => from_status(&status),
        kube::Error::Auth(cause) => from_auth(&cause),
        kube::Error::Service(cause) => match cause.downcast_ref() {
            Some(cause) => from_auth(cause),
            None => Error::from_chain(Kind::Unreachable, &*cause),
        },
        kube::Error::HyperError(cause) => Error::from_chain(Kind::Unreachable, &cause),
        kube::Error::ReadEvents(cause) => Error::from_chain(Kind::Unreachable, &cause),
        kube::Error::BuildRequest(cause) => Error::from_chain(Kind::Input, &cause),
        other => Error::from_chain(Kind::Failed, &other),
    }
}

fn from_status(status: &Status) -> Error {
    let error = |kind| Error { cause: cause_of(status), ..Error::new(kind, &status.message) };
    match status.code {
        401 => Error::new(Kind::Forbidden, "the cluster does not accept these credentials")
            .hint("log in to the cluster again"),
        403 => error(Kind::Forbidden),
        _ if status.message.contains("denied the request") || status.message.contains("denied request") => {
            error(Kind::Forbidden)
        }
        404 => error(Kind::NotFound),
        409 => error(Kind::Conflict),
        400 | 413 | 415 | 422 => error(Kind::Input),
        _ if is_schema_error(status) => error(Kind::Input),
        code => error(Kind::Failed).during(format_args!("HTTP {code}")),
    }
}

fn cause_of(status: &Status) -> Option<Cause> {
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let conflicts: Vec<_> = causes.filter(|cause| cause.reason == "FieldManagerConflict").collect();
    // The server counts llmd's patches and its applies as two managers. These two things it says only in words.
    let is_own = |text: &str| text.contains(&format!("with \"{MANAGER}\""));
    let signs = ["duplicate entries for key", "omits key field", "omits all key fields"];
    match status.code {
        409 if conflicts.is_empty() => Some(Cause::Race),
        409 => conflicts.iter().all(|cause| is_own(&cause.message)).then_some(Cause::OwnPatch),
        _ => signs.iter().any(|sign| status.message.contains(sign)).then_some(Cause::UnkeyedItems),
    }
}

fn from_auth(error: &AuthError) -> Error {
    let error = match error {
        // kube's own message holds the plugin's standard output, where a token would be.
        AuthError::AuthExecRun { cmd, out } => {
            Error::new(Kind::Forbidden, format!("the credential plugin `{cmd}` failed ({})", out.status))
                .detail(String::from_utf8_lossy(&out.stderr).trim())
        }
        other => Error::from_chain(Kind::Forbidden, other),
    };
    error.hint("check that the kubeconfig's credential plugin is installed and logged in")
}

/// Server-side apply answers an unknown or mistyped field with a 500.
fn is_schema_error(status: &Status) -> bool {
    status.message.contains("failed to create typed patch object")
}

fn requested_pause(error: &kube::Error) -> Duration {
    let kube::Error::Api(status) = error else { return Duration::ZERO };
    Duration::from_secs(status.details.as_ref().map_or(0, |details| details.retry_after_seconds.into()))
}
