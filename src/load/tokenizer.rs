//! Finds the tokenizer of a run, on disk or on the Hub.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::vocabulary::Vocabulary;
use crate::error::{Error, Result};
use crate::hub::Hub;

/// The word for going without.
const NONE: &str = "none";

/// One that is named must be found. Otherwise the profile's or the model's is tried, and may be missing.
pub async fn find(
    hub: &Hub,
    named: Option<&str>,
    profile: &Value,
    model: Option<&str>,
) -> Result<Option<PathBuf>> {
    if let Some(name) = named {
        return if name == NONE { Ok(None) } else { fetch(hub, name).await.map(Some) };
    }
    let usual = profile["tokenizer"]["pretrained_model_name_or_path"].as_str();
    // A served name such as `demo` is nobody's id on the Hub.
    let usual = usual.filter(|name| Some(*name) != model).or(model.filter(|name| name.contains('/')));
    let Some(name) = usual else { return Ok(None) };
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
    let found = hub.file(name, None, "tokenizer.json").await.map_err(|error| error.during("no tokenizer"))?;
    found.ok_or_else(|| {
        Error::input(format!("no tokenizer: {name} has no tokenizer.json"))
            .hint(format!("name a Hub id, a tokenizer.json or its folder, or `{NONE}`"))
    })
}
