//! The files to send.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

use crate::error::{Context, Error, Kind, Result};

pub struct Source {
    /// With every link resolved.
    pub root: PathBuf,
    pub files: Vec<File>,
}

#[derive(Clone)]
pub struct File {
    pub path: PathBuf,
    /// Relative to the root.
    pub name: PathBuf,
    pub size: u64,
    modified: Option<SystemTime>,
}

impl Source {
    pub fn list(path: &Path) -> Result<Self> {
        let action = format!("cannot upload {}", path.display());
        let root = path.canonicalize().context(Kind::Input, &action)?;
        if !root.is_dir() {
            return Err(Error::input("it is not a folder").during(action));
        }
        let mut files = Vec::new();
        for entry in WalkDir::new(&root).sort_by_file_name() {
            let entry = entry.context(Kind::Failed, &action)?;
            if entry.file_type().is_dir() {
                continue;
            }
            let name = entry.path().strip_prefix(&root).context(Kind::Failed, &action)?.to_owned();
            // Results come from pods, and a link among them must not publish this machine's files.
            match entry.path().canonicalize().ok().filter(|path| path.starts_with(&root) && path.is_file()) {
                Some(path) => {
                    let metadata = fs::metadata(&path).context(Kind::Failed, &action)?;
                    files.push(File { path, name, size: metadata.len(), modified: metadata.modified().ok() });
                }
                None => {
                    tracing::warn!("left out {name:?}: it is not a file, or a link to one in this folder")
                }
            }
        }
        if files.is_empty() {
            return Err(Error::input("it holds no file").during(action));
        }
        Ok(Self { root, files })
    }
}

impl File {
    pub fn ensure_unchanged(&self) -> Result<()> {
        let now = fs::metadata(&self.path).context(Kind::Failed, "cannot read it")?;
        if (now.len(), now.modified().ok()) != (self.size, self.modified) {
            return Err(Error::failed("it changed during the upload"));
        }
        Ok(())
    }
}
