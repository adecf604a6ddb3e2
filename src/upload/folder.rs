//! A folder on this machine as the destination.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::source::{File, Source};
use super::tally::{FileOutcome, Tally};
use crate::error::{Context, Error, Kind, Result};

const BLOCK: u64 = 1 << 20;

#[derive(Clone)]
pub struct Folder {
    root: PathBuf,
    source: PathBuf,
    cancel: CancellationToken,
}

/// Writes in the nearest folder that exists, so that nothing has to be removed again.
pub fn probe(path: &Path) -> Result<()> {
    let path = resolve(path).context(Kind::Failed, "cannot resolve it")?;
    let existing = path.ancestors().find(|folder| folder.symlink_metadata().is_ok()).unwrap_or(&path);
    let written = tempfile::tempfile_in(existing).and_then(|mut file| file.write_all(b"llmd"));
    written.context(Kind::Failed, format_args!("cannot write in {}", existing.display()))
}

impl Folder {
    pub fn open(path: &Path, source: &Source, cancel: &CancellationToken) -> Result<Self> {
        let root = resolve(path).context(Kind::Failed, "cannot resolve it")?;
        if root.starts_with(&source.root) && root != source.root {
            return Err(Error::input("it is inside the folder that is uploaded"));
        }
        Ok(Self { root, source: source.root.clone(), cancel: cancel.clone() })
    }

    pub async fn send(&self, file: &File, tally: &Tally) -> Result<FileOutcome> {
        let (folder, owned) = (self.clone(), file.clone());
        let copied = tokio::task::spawn_blocking(move || folder.copy(&owned)).await;
        let outcome =
            copied.context(Kind::Failed, "cannot copy it")?.context(Kind::Failed, "cannot copy it")?;
        if matches!(outcome, FileOutcome::Sent) {
            tally.advance(file.size);
        }
        Ok(outcome)
    }

    fn copy(&self, file: &File) -> io::Result<FileOutcome> {
        let target = self.root.join(&file.name);
        let is_candidate = target.metadata().is_ok_and(|there| there.is_file() && there.len() == file.size);
        if is_candidate && self.are_equal(&file.path, &target)? {
            return Ok(FileOutcome::AlreadyThere);
        }
        let parent = resolve(target.parent().unwrap_or(&self.root))?;
        if parent.starts_with(&self.source) {
            return Err(io::Error::other("the copy would land in the folder that is uploaded"));
        }
        fs::create_dir_all(&parent)?;
        let mut original = fs::File::open(&file.path)?;
        let mut copy = tempfile::NamedTempFile::new_in(&parent)?;
        loop {
            let block = self.next_block(&mut original)?;
            if block.is_empty() {
                break;
            }
            copy.write_all(&block)?;
        }
        copy.as_file().sync_all()?;
        if !self.are_equal(&file.path, copy.path())? {
            return Err(io::Error::other("the copy differs from the file"));
        }
        // A mounted bucket or share may have no modes.
        let _ = copy.as_file().set_permissions(original.metadata()?.permissions());
        copy.persist(target)?;
        Ok(FileOutcome::Sent)
    }

    fn are_equal(&self, one: &Path, other: &Path) -> io::Result<bool> {
        let (mut one, mut other) = (fs::File::open(one)?, fs::File::open(other)?);
        loop {
            let block = self.next_block(&mut one)?;
            let is_equal = block == self.next_block(&mut other)?;
            if !is_equal || block.is_empty() {
                return Ok(is_equal);
            }
        }
    }

    fn next_block(&self, file: &mut fs::File) -> io::Result<Vec<u8>> {
        if self.cancel.is_cancelled() {
            return Err(io::Error::other("interrupted"));
        }
        let mut block = Vec::with_capacity(BLOCK as usize);
        file.take(BLOCK).read_to_end(&mut block)?;
        Ok(block)
    }
}

/// Like `canonicalize`, for a path whose end need not exist.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    Ok(resolved)
}
