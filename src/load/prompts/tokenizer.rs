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
) -> Result<Vocabulary> {
    if let Some(name) = named {
        return if name == NONE {
            Ok(Vocabulary::common())
        } else {
            Vocabulary::load(&fetch(hub, name).await?)
        };
    }
    let name = of_profile.unwrap_or(model);
    // A served name such as `demo` is nobody's id on the Hub.
    if name == model && !name.contains('/') && !Path::new(name).join(FILE).is_file() {
        return Ok(Vocabulary::common());
    }
    Ok(fetch(hub, name).await.and_then(|path| Vocabulary::load(&path)).unwrap_or_else(|error| {
        tracing::warn!("{error}; prompts are made of common words, so their lengths may not be exact");
        Vocabulary::common()
    }))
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
