//! What a server's URL means, however much of the API's path was typed, and what its models' names mean.

use serde::{Deserialize, Serialize};
use url::Url;

use crate::error::{Error, Result};
use crate::summary::Api;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Address {
    /// What `/metrics` follows, and what a tool that adds `/v1` itself is given.
    pub root: String,
    /// What `/models`, `/completions` and `/chat/completions` follow.
    pub base: String,
    /// The API whose path was typed.
    pub api: Option<Api>,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            Error::input(format!("`{text}` is not an HTTP URL")).hint("write it as in http://127.0.0.1:8000")
        })?;
        if url.query().or(url.fragment()).is_some() {
            return Err(credentials_refused("a query or a fragment"));
        }
        let (origin, path) = (&url[..url::Position::BeforePath], url.path().trim_end_matches('/'));
        let typed = [Api::Chat, Api::Completions]
            .into_iter()
            .find_map(|api| Some((path.strip_suffix(api.path())?, api)));
        let base = match typed {
            Some((base, _)) => base.to_owned(),
            None => {
                let root = ["/v1", "/v1/models"].iter().find_map(|end| path.strip_suffix(end));
                format!("{}/v1", root.unwrap_or(path))
            }
        };
        Ok(Self {
            root: format!("{origin}{}", base.strip_suffix("/v1").unwrap_or(&base).trim_end_matches('/')),
            base: format!("{origin}{base}"),
            api: typed.map(|(_, api)| api),
        })
    }

    /// For llmd's own load, which would write a password into its results and never send it.
    pub fn without_login(self) -> Result<Self> {
        match Url::parse(&self.root).is_ok_and(|url| url.username().is_empty() && url.password().is_none()) {
            true => Ok(self),
            false => Err(credentials_refused("a user or a password")),
        }
    }
}

fn credentials_refused(what: &str) -> Error {
    Error::input(format!("the URL cannot hold {what}"))
        .hint("give a key in LLMD_API_KEY, or in the workload as `server.api_key` or under `api.headers`")
}

/// Ollama and Docker list a model that has no tag as `NAME:latest`, and answer to both names.
pub fn is_same_model(one: &str, other: &str) -> bool {
    one.trim_end_matches(":latest") == other.trim_end_matches(":latest")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_that_was_typed_decides() {
        for (typed, root, base, api) in [
            ("", "", "/v1", None),
            ("/team/", "/team", "/team/v1", None),
            ("/team/v1/", "/team", "/team/v1", None),
            ("/v1/models", "", "/v1", None),
            ("/models", "/models", "/models/v1", None),
            ("/v1/completions", "", "/v1", Some(Api::Completions)),
            ("/team/v1/chat/completions/", "/team", "/team/v1", Some(Api::Chat)),
            ("/chat/completions", "", "", Some(Api::Chat)),
            ("/v3/completions", "/v3", "/v3", Some(Api::Completions)),
        ] {
            let address = Address::parse(&format!("http://v1{typed}")).unwrap();
            let expected = (format!("http://v1{root}"), format!("http://v1{base}"), api);
            assert_eq!((address.root, address.base, address.api), expected, "{typed}");
        }
    }

    #[test]
    fn a_refusal_does_not_repeat_a_credential() {
        assert!(Address::parse("localhost:8000").is_err());
        for url in ["http://me:hunter2@host", "http://host/v1?key=hunter2"] {
            let error = Address::parse(url).and_then(Address::without_login).unwrap_err();
            assert!(!error.message.contains("hunter2"));
        }
    }
}
