//! Copies a folder to S3, Google Cloud Storage or another folder, and proves that it arrived.

mod bucket;
mod credentials;
mod destination;
mod folder;
mod parts;
mod settings;
mod source;
mod store;
mod tally;

use std::path::Path;

use futures::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use self::bucket::Bucket;
pub use self::destination::Destination;
use self::folder::Folder;
pub use self::settings::{Settings, Verify};
use self::source::{File, Source};
pub use self::tally::Summary;
use self::tally::{FileOutcome, Tally};
use crate::error::{Error, Kind, Result};

/// How many files are on their way at once, and how many parts are in memory.
const PARALLEL: usize = 8;

/// Somebody is waiting for a check's answer, so it gives up sooner than an upload.
const CHECK_RETRIES: usize = 3;

enum Target {
    Bucket(Bucket),
    Folder(Folder),
}

/// Resolves credentials, then writes, verifies and deletes a small file.
pub async fn check(destination: &Destination, settings: Settings, cancel: &CancellationToken) -> Result<()> {
    let settings = Settings { retries: settings.retries.min(CHECK_RETRIES), ..settings };
    let outcome = async {
        match destination {
            Destination::Bucket(address) => Bucket::open(address, settings, cancel).await?.probe().await,
            Destination::Folder(path) => folder::probe(path),
        }
    };
    outcome.await.map_err(|error| error.during(format_args!("cannot upload to {destination}")))
}

/// Winds down by itself when cancelled, so that no multipart upload is left open.
pub async fn upload(
    path: &Path,
    destination: &Destination,
    settings: Settings,
    cancel: &CancellationToken,
) -> Result<Summary> {
    let source = Source::list(path)?;
    let target = match destination {
        Destination::Bucket(address) => Bucket::open(address, settings, cancel).await.map(Target::Bucket),
        Destination::Folder(path) => Folder::open(path, &source, cancel).map(Target::Folder),
    };
    let target = target.map_err(|error| error.during(format_args!("cannot upload to {destination}")))?;

    let tally = Tally::new(&source.files);
    let send = async |file: &File| {
        if !cancel.is_cancelled() && !tally.is_hopeless() {
            tally.record(file, target.send(file, &tally).await);
        }
    };
    stream::iter(&source.files).for_each_concurrent(PARALLEL, send).await;

    let words = [path.to_string_lossy().into_owned(), destination.to_string()];
    let command = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
    let outcome = tally.finish(destination);
    outcome.map_err(|error| {
        let error = if cancel.is_cancelled() { interrupted() } else { error };
        let fix = error.hint.as_ref().map(|hint| format!("{hint}; ")).unwrap_or_default();
        error.hint(format!("{fix}the local copy is whole, and `llmd upload {command}` sends the rest"))
    })
}

impl Target {
    async fn send(&self, file: &File, tally: &Tally) -> Result<FileOutcome> {
        let outcome = match self {
            Self::Bucket(bucket) => bucket.send(file, tally).await,
            Self::Folder(folder) => folder.send(file, tally).await,
        }?;
        file.ensure_unchanged().map(|()| outcome)
    }
}

fn interrupted() -> Error {
    Error::new(Kind::Interrupted, "interrupted")
}

async fn until_cancelled<T>(cancel: &CancellationToken, work: impl Future<Output = Result<T>>) -> Result<T> {
    cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(interrupted()))
}

/// An empty variable counts as unset, as CI systems export those that have no value.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
