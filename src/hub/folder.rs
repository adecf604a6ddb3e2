//! A model on this machine: a folder, a lone config, or a snapshot in huggingface_hub's cache.

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;

use super::config::CONFIG;
use super::name::{self, Repository};
use super::source::{self, MAX_FILE_BYTES, Source};
use crate::error::{Context, Kind, Result};
use crate::text;

pub enum Folder {
    Whole {
        root: PathBuf,
        commit: Option<String>,
    },
    /// A config under another name says nothing about the files beside it.
    LoneConfig(PathBuf),
}

impl Folder {
    pub fn at(path: PathBuf) -> Self {
        if path.is_dir() {
            Self::Whole { root: path, commit: None }
        } else if path.ends_with(CONFIG) {
            Self::Whole { root: path.with_file_name("."), commit: None }
        } else {
            Self::LoneConfig(path)
        }
    }

    pub fn snapshot(repository: &Repository) -> Option<Self> {
        let (home, revision) =
            (super::settings::downloads().join(repository.folder_name()), repository.revision());
        let named = text::read(&home.join("refs").join(revision));
        let commit = named.as_deref().map_or(revision, str::trim);
        let root = home.join("snapshots").join(commit);
        (name::is_commit(commit) && root.join(CONFIG).is_file())
            .then(|| Self::Whole { root, commit: Some(commit.into()) })
    }

    pub async fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        if let Some(content) = self.whole(name, MAX_FILE_BYTES).await? {
            source::refuse_pointer(name, &content)?;
        }
        Ok(self.path(name))
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        match self {
            Self::Whole { root, .. } => Some(root.join(name)).filter(|path| path.is_file()),
            Self::LoneConfig(path) => (name == CONFIG).then(|| path.clone()),
        }
    }
}

impl Source for Folder {
    fn commit(&self) -> Option<&str> {
        match self {
            Self::Whole { commit, .. } => commit.as_deref(),
            Self::LoneConfig(_) => None,
        }
    }

    fn has(&self, name: &str) -> bool {
        self.path(name).is_some()
    }

    fn names(&self) -> Vec<String> {
        let Self::Whole { root, .. } = self else { return Vec::new() };
        let entries = fs::read_dir(root).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    async fn whole(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        if let Some(metadata) = self.path(name).and_then(|path| path.metadata().ok()) {
            source::check_size(name, metadata.len(), limit)?;
        }
        self.start(name, limit).await
    }

    async fn start(&self, name: &str, length: u64) -> Result<Option<Vec<u8>>> {
        let Some(path) = self.path(name) else { return Ok(None) };
        let mut content = Vec::new();
        File::open(&path)
            .and_then(|file| file.take(length).read_to_end(&mut content))
            .context(Kind::Input, format_args!("cannot read {}", path.display()))?;
        Ok(Some(content))
    }
}
