//! The one error type: a kind that scripts can match on, a cause, evidence and a fix.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use tokio_rustls::rustls;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A flag, file, option or script that is wrong as written.
    Input,
    /// Input that names a key which a spec or a profile does not have, whatever its value.
    UnknownKey,
    NotFound,
    /// Credentials, RBAC or admission said no.
    Forbidden,
    /// The thing belongs to, or is held by, somebody else.
    Conflict,
    /// No answer, or the connection ended before the outcome was known.
    Unreachable,
    Timeout,
    Interrupted,
    /// The work was tried and went wrong.
    Failed,
}

/// What Rust code needs to know besides the kind. It is settled where the error enters llmd, so nothing else reads its words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The object changed, or came to be, between a read and the write that rested on it.
    Race,
    /// The only fields in conflict are those of llmd's own patches.
    OwnPatch,
    /// A list has items that a server-side apply cannot tell apart, as with two variables of one name.
    UnkeyedItems,
    Certificate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub kind: Kind,
    /// One line that names the cause.
    pub message: String,
    /// Evidence on any number of lines: log tails, events, a source excerpt.
    pub detail: Option<String>,
    /// What to do about it.
    pub hint: Option<String>,
    /// It judges a run. Nothing went wrong in the script that says so, so its lines are not shown.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verdict: bool,
    #[serde(skip)]
    pub cause: Option<Cause>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), detail: None, hint: None, verdict: false, cause: None }
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(Kind::Input, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Kind::Failed, message)
    }

    /// Joins a library's error with its sources, since the outermost rarely names the cause.
    pub fn from_chain(kind: Kind, error: &(dyn std::error::Error + 'static)) -> Self {
        let mut message = error.to_string();
        for source in std::iter::successors(error.source(), |cause| cause.source()) {
            let cause = source.to_string();
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self {
            cause: is_about_a_certificate(error).then_some(Cause::Certificate),
            ..Self::new(kind, message)
        }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    /// Says what was being done, in front of the cause.
    pub fn during(self, action: impl Display) -> Self {
        Self { message: format!("{action}: {}", self.message), ..self }
    }

    /// The message, the detail and the hint, as a user reads them.
    pub fn report(&self) -> String {
        let hint = self.hint.as_ref().map(|hint| format!("hint: {hint}"));
        let parts = [Some(&self.message), self.detail.as_ref(), hint.as_ref()];
        parts.into_iter().flatten().map(|part| part.trim_end()).collect::<Vec<_>>().join("\n")
    }

    /// Hints at the candidate nearest to a misspelt name or, if none is near, lists them.
    pub fn suggest<S: AsRef<str>>(self, name: &str, candidates: impl IntoIterator<Item = S>) -> Self {
        let candidates: Vec<S> = candidates.into_iter().collect();
        let names: Vec<&str> = candidates.iter().map(AsRef::as_ref).collect();
        match nearest(name, names.iter().copied()) {
            Some(nearest) => self.hint(format!("did you mean `{nearest}`?")),
            None if names.is_empty() || names.len() > 30 => self,
            None => self.hint(format!("choose from: {}", names.join(", "))),
        }
    }
}

/// The candidate that `name` is most likely a misspelling of.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    candidates
        .into_iter()
        // The distance takes time by the product of the lengths, and is at least their difference.
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= name.len().div_ceil(3))
        .map(|candidate| (strsim::damerau_levenshtein(&name, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= name.len().div_ceil(3))
        .min()
        .map(|(_, candidate)| candidate)
}

fn is_about_a_certificate(error: &(dyn std::error::Error + 'static)) -> bool {
    // The `source` of an I/O error passes over what it wraps.
    let inner = error.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref());
    matches!(error.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))
        || inner.map(|inner| inner as _).or(error.source()).is_some_and(is_about_a_certificate)
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Turns a library's error into ours.
pub trait Context<T> {
    fn context(self, kind: Kind, action: impl Display) -> Result<T>;
}

impl<T, E: std::error::Error + 'static> Context<T> for Result<T, E> {
    fn context(self, kind: Kind, action: impl Display) -> Result<T> {
        self.map_err(|error| Error::from_chain(kind, &error).during(action))
    }
}
