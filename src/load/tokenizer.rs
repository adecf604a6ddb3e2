//! Finds the tokenizer of a run, on disk or on the Hub.

use std::path::{Path, PathBuf};

use super::vocabulary::Vocabulary;
use crate::error::{Error, Result};
use crate::hub::Hub;

/// The word for going without.
const NONE: &str = "none";
pub const FILE: &str = "tokenizer.json";

/// One that is named must be found. Otherwise the profile's or the model's is tried, and may be missing.
pub async fn find(
    hub: &Hub,
    named: Option<&str>,
    of_profile: Option<&str>,
    model: &str,
) -> Result<Option<PathBuf>> {
    if let Some(name) = named {
        return if name == NONE { Ok(None) } else { fetch(hub, name).await.map(Some) };
    }
    let name = of_profile.unwrap_or(model);
    // A served name such as `demo` is nobody's id on the Hub.
    if name == model && !name.contains('/') && !Path::new(name).join(FILE).is_file() {
        return Ok(None);
    }
    match fetch(hub, name).await.and_then(|path| Vocabulary::load(Some(&path)).map(|_| path)) {
        Ok(path) => Ok(Some(path)),
        Err(error) => {
            tracing::warn!("{error}; prompts are made of common words, so their lengths may not be exact");
            Ok(None)
        }
    }
}

async fn fetch(hub: &Hub, name: &str) -> Result<PathBuf> {
    if Path::new(name).is_file() {
        return Ok(name.into());
    }
    let found = hub.file(name, None, FILE).await.map_err(|error| error.during("no tokenizer"))?;
    found.ok_or_else(|| {
        Error::input(format!("no tokenizer: {name} has no tokenizer.json"))
            .hint(format!("name a Hub id, a tokenizer.json or its folder, or `{NONE}`"))
    })
}
