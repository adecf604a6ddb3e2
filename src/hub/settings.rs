//! The variables that Hugging Face's own clients obey.

use std::env;
use std::path::PathBuf;

use url::Url;

use crate::error::{Error, Result};
use crate::secret::Secret;
use crate::text;

pub struct Settings {
    pub endpoint: Url,
    pub token: Option<Secret>,
    pub offline: bool,
}

impl Settings {
    pub fn from_environment(token: Option<Secret>) -> Result<Self> {
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let endpoint = Url::parse(endpoint.trim_end_matches('/'))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| Error::input("HF_ENDPOINT is not an http:// or https:// URL"))?;
        if token.as_ref().is_some_and(|token| !token.expose().bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::input("the Hugging Face token holds a space or a character outside ASCII"));
        }
        Ok(Self { endpoint, token, offline: is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE") })
    }

    /// Each part is escaped, so none can add a folder or a query.
    pub fn url<'a>(&self, parts: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.endpoint.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(parts);
        }
        url
    }

    /// The endpoint for showing, without any password.
    pub fn origin(&self) -> String {
        self.endpoint.origin().ascii_serialization()
    }
}

/// The token that was set for this command, and so may be handed on to a cluster.
pub fn token_from_variables() -> Option<Secret> {
    let token = ["HF_TOKEN", "LLMDBENCH_HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"].into_iter().find_map(variable);
    token.as_deref().map(Secret::given)
}

/// The token for requests from this machine: the variables', else the one that `hf auth login` saved.
pub fn token_from_environment() -> Option<Secret> {
    token_from_variables().or_else(saved_token)
}

fn saved_token() -> Option<Secret> {
    if is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
        return None;
    }
    let path = variable("HF_TOKEN_PATH").map_or_else(|| home().join("token"), PathBuf::from);
    let saved = text::read(&path).ok()?;
    Some(saved.trim()).filter(|token| !token.is_empty()).map(Secret::new)
}

pub fn home() -> PathBuf {
    let caches = || {
        variable("XDG_CACHE_HOME")
            .map_or_else(|| env::home_dir().unwrap_or_default().join(".cache"), PathBuf::from)
    };
    variable("HF_HOME").map_or_else(|| caches().join("huggingface"), PathBuf::from)
}

/// Where Hugging Face's own clients keep what they download.
pub fn downloads() -> PathBuf {
    let named = ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"].into_iter().find_map(variable);
    named.map_or_else(|| home().join("hub"), PathBuf::from)
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "ON", "YES", "TRUE"].contains(&value.to_uppercase().as_str()))
}
