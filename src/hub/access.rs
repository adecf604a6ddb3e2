//! Whether a model can be read, and how the Hub's refusals are told apart.

use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::name::Repository;
use super::settings::Settings;
use crate::error::{Error, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Open,
    /// Gated or private, and this token may read it.
    Granted,
    Gated,
    BadToken,
    /// Or private: the Hub does not say which.
    Missing,
    RateLimited,
    /// Also offline with nothing cached, and any answer that says nothing about the model.
    Unreachable,
}

#[derive(Clone, Debug, Serialize)]
pub struct ModelAccess {
    pub access: Access,
    pub message: String,
    pub hint: Option<String>,
}

impl ModelAccess {
    pub(super) fn new(access: Access, message: String) -> Self {
        Self { access, message, hint: None }
    }

    pub(super) fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub(super) fn is_outage(&self) -> bool {
        matches!(self.access, Access::RateLimited | Access::Unreachable)
    }

    pub(super) fn unreachable(settings: &Settings, cause: impl std::fmt::Display) -> Self {
        Self::new(Access::Unreachable, format!("cannot reach the Hub at {}: {cause}", settings.origin()))
            .hint("check the network, HTTPS_PROXY and HF_ENDPOINT, or name a local folder")
    }

    pub fn into_error(self) -> Error {
        let kind = match self.access {
            Access::Gated | Access::BadToken => Kind::Forbidden,
            Access::Missing => Kind::NotFound,
            Access::RateLimited | Access::Unreachable => Kind::Unreachable,
            Access::Open | Access::Granted => Kind::Failed,
        };
        Error { hint: self.hint, ..Error::new(kind, self.message) }
    }
}

/// An answer that is not a success, with its `X-Error-Code` and `X-Error-Message`.
pub struct Refusal<'a> {
    pub status: StatusCode,
    pub code: Option<&'a str>,
    pub message: Option<&'a str>,
}

impl Refusal<'_> {
    pub fn explain(&self, settings: &Settings, repository: &Repository) -> ModelAccess {
        let (id, has_token) = (&repository.id, settings.token.is_some());
        let said: String =
            self.message.unwrap_or_default().chars().filter(|c| !c.is_control()).take(200).collect();
        let page = format!("{}/{id}", settings.origin());
        let blames_token = said.contains("Invalid credentials") || said.to_lowercase().contains("token");
        match (self.code, self.status.as_u16()) {
            // A token that the Hub knows gets 403 from a gate, never 401.
            (code, 401) if has_token && (blames_token || code == Some("GatedRepo")) => {
                ModelAccess::new(Access::BadToken, format!("the Hub does not accept the token for {id}"))
                    .hint(format!(
                        "it may have expired: make another at {}/settings/tokens",
                        settings.origin()
                    ))
            }
            (Some("GatedRepo"), _) if has_token => {
                ModelAccess::new(Access::Gated, format!("{id} is gated, and this token has no access to it"))
                    .hint(format!("ask for access at {page}, and let the token read gated repositories"))
            }
            (Some("GatedRepo"), _) => {
                ModelAccess::new(Access::Gated, format!("{id} is gated, and there is no token"))
                    .hint(format!("ask for access at {page}, then set HF_TOKEN"))
            }
            (Some("RevisionNotFound"), _) => {
                ModelAccess::new(Access::Missing, format!("{id} has no revision `{}`", repository.revision()))
            }
            _ if said.contains("resource is disabled") => {
                ModelAccess::new(Access::Missing, format!("{id} has been disabled on the Hub"))
            }
            (Some("RepoNotFound"), _) | (_, 401 | 404) => {
                let revision = repository.revision.as_ref().map(|revision| format!(" at `{revision}`"));
                let revision = revision.unwrap_or_default();
                ModelAccess::new(Access::Missing, format!("{id}{revision} is not on the Hub, or is private"))
                    .hint("check the spelling; a private model needs a token that may read it, in HF_TOKEN")
            }
            (_, 429) => {
                ModelAccess::new(Access::RateLimited, format!("the Hub is rate-limiting requests for {id}"))
                    .hint(if has_token {
                        "try again in five minutes"
                    } else {
                        "try again in five minutes, or set HF_TOKEN for a higher limit"
                    })
            }
            (_, status) => {
                let cause = format!("it answers {} for {id} {said}", self.status);
                let standing = ModelAccess::unreachable(settings, cause.trim_end());
                match status {
                    403 => standing
                        .hint("a proxy or a mirror may be refusing, or the token's scope is too narrow"),
                    _ => standing,
                }
            }
        }
    }
}
