//! Names of models, revisions and files. Each ends up in a URL and in a path, and may alter neither.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

pub enum Location {
    Local(PathBuf),
    Hub(Repository),
}

pub struct Repository {
    pub id: String,
    pub revision: Option<String>,
}

impl Location {
    /// As in vLLM, a path that exists wins over a Hub id.
    pub fn parse(model: &str, revision: Option<&str>) -> Result<Self> {
        let path = Path::new(model);
        if path.is_dir() || path.is_file() {
            return Ok(Self::Local(path.into()));
        }
        if model.starts_with(['/', '.', '~']) || model.ends_with(".json") {
            return Err(Error::input(format!("there is no folder or file {model}")));
        }
        if model.split('/').count() > 2 || !model.split('/').all(is_id_part) {
            return Err(Error::input(format!("{model:?} is neither a folder nor a Hub id"))
                .hint("a Hub id is OWNER/NAME, in letters, digits, `-`, `_` and `.`"));
        }
        let revision = revision.filter(|revision| !revision.is_empty());
        if let Some(revision) = revision.filter(|revision| !stays_inside(revision)) {
            return Err(Error::input(format!("{revision:?} is not a branch, a tag or a commit")));
        }
        Ok(Self::Hub(Repository { id: model.into(), revision: revision.map(Into::into) }))
    }
}

impl Repository {
    pub fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or("main")
    }

    /// As huggingface_hub names it.
    pub fn folder_name(&self) -> String {
        format!("models--{}", self.id.replace('/', "--"))
    }
}

pub fn check_file(name: &str) -> Result<()> {
    if stays_inside(name) {
        return Ok(());
    }
    Err(Error::input(format!("{name:?} is not the name of a file inside the model")))
}

pub fn is_commit(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

fn is_id_part(part: &str) -> bool {
    (1..=96).contains(&part.len())
        && !part.starts_with('.')
        && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

fn stays_inside(path: &str) -> bool {
    path.len() <= 1024
        && !path.contains(|c: char| c.is_control() || c == '\\')
        && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}
