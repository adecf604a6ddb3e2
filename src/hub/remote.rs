//! One commit of a repository on the Hub, which this token has been seen to read.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::access::{Access, ModelAccess};
use super::cache::{self, Cache};
use super::client::Client;
use super::config::CONFIG;
use super::name::{self, Repository};
use super::source::{self, MAX_FILE_BYTES, Source};
use super::tensors::{self, Tensor};
use crate::error::{Context, Kind, Result};
use crate::files;
use crate::secret::Secret;

/// How long a branch's commit, and the access to it, are taken on trust.
const FRESH_FOR: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
struct Listing {
    commit: String,
    files: BTreeSet<String>,
    /// Gated or private.
    restricted: bool,
    checked: SystemTime,
}

pub struct Remote<'a> {
    client: &'a Client,
    repository: &'a Repository,
    cache: Cache,
    listing: Listing,
}

impl<'a> Remote<'a> {
    pub async fn open(client: &'a Client, repository: &'a Repository) -> Result<Self, ModelAccess> {
        let settings = &client.settings;
        let cache = Cache::of(settings, repository);
        let token = settings.token.as_ref().map_or("", Secret::expose);
        let key = format!("refs/{}", cache::digest(format!("{token} {}", repository.revision())));
        let listing = match cache.load::<Listing>(&key) {
            Some(known) if settings.offline || known.is_fresh() => known,
            known => match (Listing::fetch(client, repository).await, known) {
                (Ok(listing), _) => {
                    cache.store(&key, &listing);
                    listing
                }
                (Err(outage), Some(stale)) if outage.is_outage() => {
                    tracing::warn!("{}; using what it said earlier", outage.message);
                    stale
                }
                (Err(refusal), _) => {
                    cache.forget(&key);
                    return Err(refusal);
                }
            },
        };
        Ok(Self { client, repository, cache, listing })
    }

    pub fn standing(&self) -> ModelAccess {
        let id = &self.repository.id;
        if self.listing.restricted && self.client.settings.token.is_some() {
            return ModelAccess::new(
                Access::Granted,
                format!("{id} is gated or private, and this token may read it"),
            );
        }
        ModelAccess::new(Access::Open, format!("{id} is open to all"))
    }

    pub async fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        let key = self.file_key(name);
        if self.cache.read(&key).is_some() {
            return Ok(Some(self.cache.path(&key)));
        }
        let Some(content) = self.download(name, MAX_FILE_BYTES).await? else { return Ok(None) };
        if self.cache.write(&key, &content) {
            return Ok(Some(self.cache.path(&key)));
        }
        let folder = tempfile::tempdir().context(Kind::Failed, format_args!("nowhere to keep {name}"))?;
        let path = folder.keep().join(name);
        files::write_whole(&path, &content)?;
        Ok(Some(path))
    }

    fn file_key(&self, name: &str) -> String {
        format!("commits/{}/files/{name}", self.listing.commit)
    }

    async fn download(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        if !self.has(name) {
            return Ok(None);
        }
        let response = self.client.get(self.repository, &self.listing.commit, name, None).await;
        let Some(response) = response.map_err(ModelAccess::into_error)? else { return Ok(None) };
        source::check_size(name, response.content_length().unwrap_or(0), limit)?;
        let content = self.client.take(response, limit + 1).await.map_err(ModelAccess::into_error)?;
        source::check_size(name, content.len() as u64, limit)?;
        Ok(Some(content))
    }
}

impl Source for Remote<'_> {
    fn commit(&self) -> Option<&str> {
        Some(&self.listing.commit)
    }

    fn has(&self, name: &str) -> bool {
        self.listing.files.contains(name)
    }

    fn names(&self) -> Vec<String> {
        self.listing.files.iter().cloned().collect()
    }

    async fn whole(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let key = self.file_key(name);
        if let Some(content) = self.cache.read(&key) {
            return Ok(Some(content));
        }
        let content = self.download(name, limit).await?;
        // A proxy's error page must not stand for the commit's JSON for ever.
        if let Some(content) = &content
            && source::without_bom(content).trim_ascii_start().starts_with(b"{")
        {
            self.cache.write(&key, content);
        }
        Ok(content)
    }

    async fn start(&self, name: &str, length: u64) -> Result<Option<Vec<u8>>> {
        let response = self.client.get(self.repository, &self.listing.commit, name, Some(length)).await;
        let Some(response) = response.map_err(ModelAccess::into_error)? else { return Ok(None) };
        self.client.take(response, length).await.map(Some).map_err(ModelAccess::into_error)
    }

    async fn tensors(&self) -> Result<Option<Vec<Tensor>>> {
        let key = format!("commits/{}/tensors.json", self.listing.commit);
        if let Some(tensors) = self.cache.load(&key) {
            return Ok(Some(tensors));
        }
        // `None` is not kept: a mirror may lack a shard only for now.
        Ok(tensors::read(self).await?.inspect(|tensors| self.cache.store(&key, tensors)))
    }
}

impl Listing {
    async fn fetch(client: &Client, repository: &Repository) -> Result<Self, ModelAccess> {
        let info = client.info(repository).await?;
        let (Some(commit), Some(siblings)) = (info.sha.filter(|sha| name::is_commit(sha)), info.siblings)
        else {
            return Err(ModelAccess::unreachable(
                &client.settings,
                "its answer lacks the commit or the files",
            ));
        };
        let listing = Self {
            commit,
            files: siblings.into_iter().map(|sibling| sibling.rfilename).collect(),
            restricted: info.private == Some(true) || info.gated.is_some_and(|gated| gated != false),
            checked: SystemTime::now(),
        };
        // A gated model's listing is public, so only reading a file proves access.
        let witness = listing.witness();
        let response = client.get(repository, &listing.commit, witness, Some(1)).await?;
        if response.is_none() && listing.files.contains(witness) {
            return Err(ModelAccess::unreachable(
                &client.settings,
                format!("it lists {witness} but does not serve it"),
            ));
        }
        Ok(listing)
    }

    /// A file behind the gate, which the model card and the licence are not.
    fn witness(&self) -> &str {
        let is_weights = |name: &&String| {
            [".safetensors", ".gguf", ".bin"].iter().any(|ending| name.ends_with(ending))
                && name::check_file(name).is_ok()
        };
        self.files.get(CONFIG).or_else(|| self.files.iter().find(is_weights)).map_or(CONFIG, String::as_str)
    }

    fn is_fresh(&self) -> bool {
        self.checked.elapsed().is_ok_and(|age| age < FRESH_FOR)
    }
}
