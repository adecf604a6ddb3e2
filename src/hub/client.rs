//! Requests to the Hub: time-outs, redirects and rate limits.

use std::time::Duration;

use http::header::{LOCATION, RANGE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Response, StatusCode};
use serde::Deserialize;
use tokio::sync::OnceCell;
use url::Url;

use super::access::{Access, ModelAccess, Refusal};
use super::name::Repository;
use super::settings::Settings;
use crate::error::{Context, Error, Kind};
use crate::net::tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(5);
const LISTING_TIMEOUT: Duration = Duration::from_secs(15);
const FILE_TIMEOUT: Duration = Duration::from_secs(120);
/// The most that one request waits on rate limits, in all.
const PATIENCE: Duration = Duration::from_secs(10);
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const ATTEMPTS: usize = 3;
const MAX_REDIRECTS: usize = 10;
const MAX_LISTING_BYTES: u64 = 16 << 20;

type Answer<T> = Result<T, ModelAccess>;

#[derive(Deserialize)]
pub struct ModelInfo {
    pub sha: Option<String>,
    pub siblings: Option<Vec<Sibling>>,
    pub private: Option<bool>,
    /// `false`, or how access is granted.
    pub gated: Option<serde_json::Value>,
}

#[derive(Deserialize)]
pub struct Sibling {
    pub rfilename: String,
}

pub struct Client {
    pub settings: Settings,
    /// Made on first use: loading certificates takes longer than a cached answer.
    http: OnceCell<reqwest::Client>,
}

impl Client {
    pub fn new(settings: Settings) -> Self {
        Self { settings, http: OnceCell::new() }
    }

    pub async fn info(&self, repository: &Repository) -> Answer<ModelInfo> {
        let revision = repository.revision.iter().flat_map(|revision| ["revision", revision]);
        let url =
            self.settings.url(["api", "models"].into_iter().chain(repository.id.split('/')).chain(revision));
        let listing = async {
            let response = self.persist(repository, &url, None).await?;
            self.take(self.accept(repository, response)?, MAX_LISTING_BYTES).await
        };
        let body = tokio::time::timeout(PATIENCE + LISTING_TIMEOUT, listing).await;
        let body = body.map_err(|elapsed| self.failure(&elapsed))??;
        serde_json::from_slice(&body).map_err(|error| self.failure(&error))
    }

    /// Asks for a file, or for its first `length` bytes. `None` if there is no such file.
    pub async fn get(
        &self,
        repository: &Repository,
        commit: &str,
        name: &str,
        length: Option<u64>,
    ) -> Answer<Option<Response>> {
        let url =
            self.settings.url(repository.id.split('/').chain(["resolve", commit]).chain(name.split('/')));
        let response = self.persist(repository, &url, length).await?;
        match (response.status(), header(&response, "x-error-code")) {
            (StatusCode::NOT_FOUND, None | Some("EntryNotFound")) => Ok(None),
            // Only an empty file has no first byte.
            (StatusCode::RANGE_NOT_SATISFIABLE, _) => Ok(Some(http::Response::new("").into())),
            _ => self.accept(repository, response).map(Some),
        }
    }

    /// Reads at most `length` bytes and hangs up, whatever the server made of the range.
    pub async fn take(&self, mut response: Response, length: u64) -> Answer<Vec<u8>> {
        let mut body = Vec::new();
        while (body.len() as u64) < length
            && let Some(chunk) = response.chunk().await.map_err(|error| self.failure(&error.without_url()))?
        {
            body.extend_from_slice(&chunk);
        }
        body.truncate(length as usize);
        Ok(body)
    }

    fn accept(&self, repository: &Repository, response: Response) -> Answer<Response> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let (code, message) = (header(&response, "x-error-code"), header(&response, "x-error-message"));
        Err(Refusal { status, code, message }.explain(&self.settings, repository))
    }

    /// Tries again after a rate limit or a server's error, while the wait is short.
    async fn persist(&self, repository: &Repository, url: &Url, length: Option<u64>) -> Answer<Response> {
        let mut patience = PATIENCE;
        for _ in 1..ATTEMPTS {
            let response = self.follow(repository, url.clone(), length).await?;
            let (status, wait) = (response.status(), asked_wait(&response).unwrap_or(SHORTEST_WAIT));
            if !(status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()) || wait > patience {
                return Ok(response);
            }
            tracing::debug!("the Hub answers {status}; asking again in {wait:?}");
            tokio::time::sleep(wait).await;
            patience -= wait;
        }
        self.follow(repository, url.clone(), length).await
    }

    /// Follows redirects to other hosts, which get no token.
    async fn follow(&self, repository: &Repository, mut url: Url, length: Option<u64>) -> Answer<Response> {
        for _ in 0..MAX_REDIRECTS {
            let mut request = self.http(repository).await?.get(url.clone());
            if let Some(length) = length {
                request = request.header(RANGE, format!("bytes=0-{}", length.saturating_sub(1)));
            }
            if let Some(token) = &self.settings.token
                && url.origin() == self.settings.endpoint.origin()
            {
                request = request.bearer_auth(token.expose());
            }
            let response = request.send().await.map_err(|error| self.failure(&error.without_url()))?;
            let target = header(&response, LOCATION.as_str()).filter(|_| response.status().is_redirection());
            match target {
                Some(target) => url = response.url().join(target).map_err(|error| self.failure(&error))?,
                None => return Ok(response),
            }
        }
        Err(ModelAccess::unreachable(&self.settings, "too many redirects"))
    }

    async fn http(&self, repository: &Repository) -> Answer<&reqwest::Client> {
        if self.settings.offline {
            let message =
                format!("offline mode is on, and the cache lacks what is needed of {}", repository.id);
            return Err(ModelAccess::new(Access::Unreachable, message)
                .hint("unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE, or name a local folder"));
        }
        let within_origin = Policy::custom(|attempt| {
            let earlier = attempt.previous();
            let stays = earlier.iter().all(|url| url.origin() == attempt.url().origin());
            if stays && earlier.len() < MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
        });
        let build = || {
            tls::http_client()?
                .user_agent(concat!("llmd/", env!("CARGO_PKG_VERSION")))
                .redirect(within_origin)
                .referer(false)
                .connect_timeout(CONNECT_TIMEOUT)
                .read_timeout(SILENCE_TIMEOUT)
                .timeout(FILE_TIMEOUT)
                .build()
                .context(Kind::Failed, "cannot set up HTTP")
        };
        self.http.get_or_try_init(|| async { build() }).await.map_err(|error| self.failure(&error))
    }

    fn failure(&self, error: &(dyn std::error::Error + 'static)) -> ModelAccess {
        ModelAccess::unreachable(&self.settings, Error::from_chain(Kind::Unreachable, error))
    }
}

fn header<'r>(response: &'r Response, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

/// From `Retry-After: 5`, or the Hub's own `RateLimit: "api";r=0;t=5`.
fn asked_wait(response: &Response) -> Option<Duration> {
    let seconds = |text: &str| text.trim().parse().ok().map(Duration::from_secs);
    header(response, RETRY_AFTER.as_str()).and_then(seconds).or_else(|| {
        let mut fields = header(response, "ratelimit")?.split([';', ',']);
        fields.find_map(|field| field.trim().strip_prefix("t=")).and_then(seconds)
    })
}
