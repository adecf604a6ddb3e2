//! The start of a data set's JSON file, which may be far larger than any run needs.

use std::path::PathBuf;

use super::Hub;
use super::access::ModelAccess;
use super::cache::Cache;
use super::name::Repository;
use super::source;
use crate::error::{Error, Kind, Result};

impl Hub {
    /// The first `length` bytes, on disk. They are fetched once, so that every run reads the same.
    pub async fn dataset_start(&self, id: &str, name: &str, length: u64) -> Result<PathBuf> {
        let repository = Repository { id: format!("datasets/{id}"), revision: None };
        let (cache, key) = (Cache::of(&self.client.settings, &repository), format!("{length}/{name}"));
        if cache.read(&key).is_some() {
            return Ok(cache.path(&key));
        }
        let response = self.client.get(&repository, repository.revision(), name, Some(length)).await;
        let response = response.map_err(ModelAccess::into_error)?;
        let response = response.ok_or_else(|| Error::new(Kind::NotFound, format!("{id} has no {name}")))?;
        tracing::info!("fetching the first {} MiB of {name} from the Hub", length >> 20);
        let content = self.client.take(response, length).await.map_err(ModelAccess::into_error)?;
        // A proxy's error page must not stand for the data set for ever.
        let (opening, form) =
            if name.ends_with(".jsonl") { (b"{", "JSON Lines") } else { (b"[", "a JSON array") };
        if !source::without_bom(&content).trim_ascii_start().starts_with(opening) {
            return Err(Error::new(Kind::Unreachable, format!("what came for {name} is not {form}")));
        }
        match cache.write(&key, &content) {
            true => Ok(cache.path(&key)),
            false => Err(Error::failed(format!("cannot write {}", cache.path(&key).display()))),
        }
    }
}
