//! What a model is and who may read it, from the Hugging Face Hub or a folder. Weights are never downloaded.

mod access;
mod cache;
mod client;
mod config;
mod dataset;
mod folder;
mod name;
mod remote;
mod settings;
mod source;
mod tensors;

use std::path::PathBuf;

use serde_json::Value;

pub use self::access::{Access, ModelAccess};
use self::client::Client;
use self::folder::Folder;
use self::name::{Location, Repository};
use self::remote::Remote;
use self::settings::Settings;
pub use self::settings::{token_from_environment, token_from_variables};
use self::source::Source;
pub use self::tensors::Tensor;
use crate::error::{Kind, Result};
use crate::secret::Secret;

#[derive(Clone, Debug)]
pub struct Model {
    pub name: String,
    /// `None` for a folder.
    pub commit: Option<String>,
    /// `config.json`, always an object.
    pub config: Value,
    /// `None` without a complete set of safetensors files.
    pub tensors: Option<Vec<Tensor>>,
}

/// Every method takes a Hub id, a folder, or a folder's `config.json`.
pub struct Hub {
    client: Client,
}

impl Hub {
    /// Sends exactly this token, or none. The other settings come from the environment.
    pub fn new(token: Option<Secret>) -> Result<Self> {
        Ok(Self { client: Client::new(Settings::from_environment(token)?) })
    }

    /// Fails only for a malformed name: a refusal is an answer.
    pub async fn access(&self, model: &str, revision: Option<&str>) -> Result<ModelAccess> {
        let repository = match Location::parse(model, revision)? {
            Location::Local(_) => {
                return Ok(ModelAccess::new(Access::Open, format!("{model} is on this machine")));
            }
            Location::Hub(repository) => repository,
        };
        Ok(match Remote::open(&self.client, &repository).await {
            Ok(remote) => remote.standing(),
            Err(_) if self.client.settings.offline && Folder::snapshot(&repository).is_some() => {
                ModelAccess::new(Access::Open, format!("{model} is in this machine's Hugging Face cache"))
            }
            Err(refusal) => refusal,
        })
    }

    pub async fn describe(&self, model: &str, revision: Option<&str>) -> Result<Model> {
        let repository = match Location::parse(model, revision)? {
            Location::Local(path) => return Folder::at(path).describe(model).await,
            Location::Hub(repository) => repository,
        };
        let described = async { self.remote(&repository).await?.describe(model).await }.await;
        match stand_in(&described, &repository) {
            Some(snapshot) => snapshot.describe(model).await,
            None => described,
        }
    }

    /// A small file such as `tokenizer.json`, on disk. `None` if the model has no such file.
    pub async fn file(&self, model: &str, revision: Option<&str>, name: &str) -> Result<Option<PathBuf>> {
        name::check_file(name)?;
        let repository = match Location::parse(model, revision)? {
            Location::Local(path) => return Folder::at(path).file(name).await,
            Location::Hub(repository) => repository,
        };
        let fetched = async { self.remote(&repository).await?.file(name).await }.await;
        match stand_in(&fetched, &repository) {
            // A snapshot holds only what was downloaded, so it cannot say that a file does not exist.
            Some(snapshot) if snapshot.has(name) => snapshot.file(name).await,
            _ => fetched,
        }
    }

    async fn remote<'a>(&'a self, repository: &'a Repository) -> Result<Remote<'a>> {
        Remote::open(&self.client, repository).await.map_err(ModelAccess::into_error)
    }
}

/// What huggingface_hub downloaded earlier, for when the Hub gave no answer.
fn stand_in<T>(outcome: &Result<T>, repository: &Repository) -> Option<Folder> {
    let outage = outcome.as_ref().err().filter(|error| error.kind == Kind::Unreachable)?;
    let snapshot = Folder::snapshot(repository)?;
    tracing::debug!("{outage}; looking in the Hugging Face cache");
    Some(snapshot)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_folder_hands_out_only_real_files_of_its_own() {
        let (hub, folder) = (Hub::new(None).unwrap(), tempfile::tempdir().unwrap());
        std::fs::write(folder.path().join("tokenizer.json"), "{}").unwrap();
        std::fs::write(folder.path().join("pointer.json"), "version https://git-lfs.github.com").unwrap();
        let file = |name| hub.file(folder.path().to_str().unwrap(), None, name);
        assert_eq!(file("tokenizer.json").await, Ok(Some(folder.path().join("tokenizer.json"))));
        assert_eq!(file("absent.json").await, Ok(None));
        assert!(file("pointer.json").await.unwrap_err().message.contains("Git LFS"));
        assert!(file("../tokenizer.json").await.unwrap_err().message.contains("inside the model"));
    }
}
