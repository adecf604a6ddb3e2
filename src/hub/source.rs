//! A model's files, wherever they are.

use super::{Model, Tensor, config, tensors};
use crate::error::{Error, Kind, Result};

/// The largest file that `Hub::file` hands out.
pub const MAX_FILE_BYTES: u64 = 128 << 20;

pub trait Source: Sized {
    fn commit(&self) -> Option<&str>;

    fn has(&self, name: &str) -> bool;

    /// The files at the top, and perhaps others.
    fn names(&self) -> Vec<String>;

    /// A file of at most `limit` bytes, or `None` if there is no such file.
    async fn whole(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>>;

    /// The first `length` bytes of a file, or all of a shorter one.
    async fn start(&self, name: &str, length: u64) -> Result<Option<Vec<u8>>>;

    async fn tensors(&self) -> Result<Option<Vec<Tensor>>> {
        tensors::read(self).await
    }

    async fn describe(&self, name: &str) -> Result<Model> {
        // An outage already names the model.
        let named = |error: Error| if error.kind == Kind::Input { error.during(name) } else { error };
        let config = config::read(self).await.map_err(named)?;
        let config =
            config.ok_or_else(|| Error::new(Kind::NotFound, format!("{name} has no config.json")))?;
        let tensors = self.tensors().await.map_err(named)?;
        Ok(Model { name: name.into(), commit: self.commit().map(Into::into), config, tensors })
    }
}

pub fn check_size(name: &str, size: u64, limit: u64) -> Result<()> {
    if size > limit {
        return Err(Error::input(format!("{name} is over the limit of {} MiB", limit >> 20)));
    }
    Ok(())
}

/// What a clone made without Git LFS holds in place of a large file.
pub fn is_pointer(content: &[u8]) -> bool {
    content.starts_with(b"version https://git-lfs")
}

pub fn refuse_pointer(name: &str, content: &[u8]) -> Result<()> {
    if is_pointer(content) {
        return Err(Error::input(format!("{name} is only a Git LFS pointer")).hint("run `git lfs pull`"));
    }
    Ok(())
}

pub fn without_bom(content: &[u8]) -> &[u8] {
    content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content)
}
