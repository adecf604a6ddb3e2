//! What was learnt of one repository, under `$HF_HOME/llmd`. A cache that is damaged or cannot be
//! written only costs requests.

use std::fs;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::name::Repository;
use super::settings::Settings;
use crate::files;

pub struct Cache {
    root: PathBuf,
}

impl Cache {
    pub fn of(settings: &Settings, repository: &Repository) -> Self {
        let owner = digest(format!("{} {}", settings.endpoint, repository.id));
        Self {
            root: super::settings::home().join("llmd").join(format!(
                "{}-{}",
                repository.folder_name(),
                &owner[..12]
            )),
        }
    }

    pub fn path(&self, key: &str) -> PathBuf {
        self.root.join("entries").join(key)
    }

    fn checksum_path(&self, key: &str) -> PathBuf {
        self.root.join("checksums").join(digest(key))
    }

    pub fn read(&self, key: &str) -> Option<Vec<u8>> {
        let (checksum, content) = (fs::read(self.checksum_path(key)).ok()?, fs::read(self.path(key)).ok()?);
        (checksum == digest(&content).as_bytes()).then_some(content)
    }

    /// Says whether the entry was kept.
    pub fn write(&self, key: &str, content: &[u8]) -> bool {
        files::write_whole(&self.path(key), content)
            .and_then(|()| files::write_whole(&self.checksum_path(key), digest(content).as_bytes()))
            .inspect_err(|error| tracing::debug!("not cached: {error}"))
            .is_ok()
    }

    pub fn load<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_slice(&self.read(key)?).ok()
    }

    pub fn store(&self, key: &str, value: &impl Serialize) {
        if let Ok(content) = serde_json::to_vec(value) {
            self.write(key, &content);
        }
    }

    pub fn forget(&self, key: &str) {
        let _ = fs::remove_file(self.path(key));
    }
}

pub fn digest(content: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(content))
}
