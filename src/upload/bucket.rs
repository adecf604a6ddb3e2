//! Sends one file to a bucket, and proves that the object is the same.

use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path as Key;
use object_store::{MultipartId, ObjectStoreExt};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::destination::Address;
use super::parts::{self, Sum};
use super::source::File;
use super::store::{self, Store, explain};
use super::tally::{FileOutcome, Tally};
use super::{PARALLEL, Settings, Verify, interrupted, until_cancelled};
use crate::error::{Context, Error, Kind, Result};

/// How long an interrupt waits for a request that must not be dropped.
const GRACE: Duration = Duration::from_secs(10);

pub struct Bucket {
    store: Box<dyn Store>,
    prefix: Key,
    verify: Verify,
    /// One permit for each part in memory, whichever file it is of.
    memory: Semaphore,
    cancel: CancellationToken,
}

/// What was sent, and whether the store answered with the same sums.
struct Receipt {
    sums: Vec<Sum>,
    is_confirmed: bool,
}

impl Bucket {
    pub async fn open(address: &Address, settings: Settings, cancel: &CancellationToken) -> Result<Self> {
        Ok(Self {
            store: until_cancelled(cancel, store::connect(address, settings)).await?,
            prefix: address.prefix.clone(),
            verify: settings.verify,
            memory: Semaphore::new(PARALLEL),
            cancel: cancel.clone(),
        })
    }

    pub async fn probe(&self) -> Result<()> {
        const CONTENT: &[u8] = b"llmd checks that it can write here\n";
        let key = self.key(&format!(".llmd-check-{:016x}", rand::random::<u64>()))?;
        self.with_grace(async {
            let etag = self.store.put(&key, CONTENT.into()).await.map_err(explain)?.e_tag;
            let sums = vec![parts::sum(CONTENT)];
            let receipt = Receipt { is_confirmed: parts::is_etag_of(etag.as_deref(), &sums), sums };
            let verdict = self.verify(&key, CONTENT.len() as u64, &receipt).await;
            if let Err(error) = self.store.delete(&key).await {
                tracing::warn!("cannot delete the test object {key}: {}", explain(error));
            }
            verdict
        })
        .await
    }

    pub async fn send(&self, file: &File, tally: &Tally) -> Result<FileOutcome> {
        let key =
            self.key(file.name.to_str().ok_or_else(|| Error::failed("an object's name must be UTF-8"))?)?;
        // Credentials that may only write cannot look, and then the file is sent.
        if until_cancelled(&self.cancel, self.holds(&key, file)).await.unwrap_or(false) {
            return Ok(FileOutcome::AlreadyThere);
        }
        // The client repeats single requests. This covers a damaged object, and those that it may not repeat.
        match self.attempt(&key, file, tally).await {
            Err(error) if error.kind == Kind::Failed => {
                tracing::warn!("sending {:?} again: {error}", file.name);
                self.attempt(&key, file, tally).await
            }
            outcome => outcome,
        }
        .map(|()| FileOutcome::Sent)
    }

    fn key(&self, name: &str) -> Result<Key> {
        let key = Key::parse(format!("{}/{name}", self.prefix));
        key.map_err(|_| Error::failed("an object's name cannot hold a control character"))
    }

    async fn holds(&self, key: &Key, file: &File) -> Result<bool> {
        let object = self.store.head(key).await.map_err(explain)?;
        // An equal size alone never excuses a file from being sent.
        if object.size != file.size || self.verify == Verify::Size {
            return Ok(false);
        }
        let mut sums = Vec::new();
        for range in parts::ranges(file.size) {
            let _room = self.room().await?;
            sums.push(parts::read(file, range).await?.1);
        }
        let is_confirmed =
            self.verify == Verify::Checksum && parts::is_etag_of(object.e_tag.as_deref(), &sums);
        Ok(is_confirmed || self.reads_as(key, file.size, &sums).await?)
    }

    async fn attempt(&self, key: &Key, file: &File, tally: &Tally) -> Result<()> {
        if self.cancel.is_cancelled() {
            return Err(interrupted());
        }
        let receipt = if parts::ranges(file.size).len() == 1 {
            until_cancelled(&self.cancel, self.put_whole(key, file, tally)).await?
        } else {
            self.put_multipart(key, file, tally).await?
        };
        until_cancelled(&self.cancel, self.verify(key, file.size, &receipt)).await
    }

    async fn put_whole(&self, key: &Key, file: &File, tally: &Tally) -> Result<Receipt> {
        let _room = self.room().await?;
        let (bytes, sum) = parts::read(file, 0..file.size).await?;
        let etag = self.store.put(key, bytes.into()).await.map_err(explain)?.e_tag;
        tally.advance(file.size);
        Ok(Receipt { sums: vec![sum], is_confirmed: parts::is_etag_of(etag.as_deref(), &[sum]) })
    }

    async fn put_multipart(&self, key: &Key, file: &File, tally: &Tally) -> Result<Receipt> {
        let id = self.with_grace(async { self.store.create_multipart(key).await.map_err(explain) }).await?;
        let outcome = until_cancelled(&self.cancel, self.put_parts(key, &id, file, tally)).await;
        // The parts of an upload that is left open are billed, and no listing shows them.
        if outcome.is_err()
            && let Err(error) =
                self.with_grace(async { self.store.abort_multipart(key, &id).await.map_err(explain) }).await
            && error.kind != Kind::NotFound
        {
            tracing::warn!("cannot abort the multipart upload {id} of {key}: {error}");
        }
        outcome
    }

    async fn put_parts(&self, key: &Key, id: &MultipartId, file: &File, tally: &Tally) -> Result<Receipt> {
        let puts = parts::ranges(file.size).into_iter().enumerate().map(async |(index, range)| {
            let _room = self.room().await?;
            let (bytes, sum) = parts::read(file, range.clone()).await?;
            let part = self.store.put_part(key, id, index, bytes.into()).await.map_err(explain)?;
            tally.advance(range.end - range.start);
            Result::<_>::Ok((part, sum))
        });
        let (ids, sums): (Vec<_>, Vec<_>) = try_join_all(puts).await?.into_iter().unzip();
        let is_confirmed =
            ids.iter().zip(&sums).all(|(part, sum)| parts::is_etag_of(Some(&part.content_id), &[*sum]));
        self.store.complete_multipart(key, id, ids).await.map_err(explain)?;
        Ok(Receipt { sums, is_confirmed })
    }

    async fn verify(&self, key: &Key, size: u64, receipt: &Receipt) -> Result<()> {
        let is_proven = receipt.is_confirmed && self.verify != Verify::Read;
        let stored = match self.store.head(key).await.map_err(explain) {
            Err(error) if error.kind == Kind::Forbidden && is_proven => return Ok(()),
            Err(error) if error.kind == Kind::NotFound => {
                return Err(Error::failed("the store took it, but does not have it"));
            }
            object => object.map_err(|error| error.during("cannot read it back"))?.size,
        };
        if stored != size {
            return Err(Error::failed(format!("the store has {stored} of its {size} bytes")));
        }
        // An ETag that differs proves nothing: under a KMS key it is no MD5 sum.
        if is_proven || self.verify == Verify::Size || self.reads_as(key, size, &receipt.sums).await? {
            return Ok(());
        }
        Err(Error::failed("the stored object has another checksum"))
    }

    async fn reads_as(&self, key: &Key, size: u64, sums: &[Sum]) -> Result<bool> {
        let parts = parts::ranges(size).into_iter().zip(sums).filter(|(range, _)| !range.is_empty());
        let comparisons = stream::iter(parts).map(async |(range, sum)| {
            let _room = self.room().await?;
            Result::<_>::Ok(parts::sum(&self.store.get_range(key, range).await.map_err(explain)?) == *sum)
        });
        let verdict = comparisons.buffer_unordered(PARALLEL).try_all(async |is_same| is_same).await;
        verdict.map_err(|error| error.during("cannot read it back"))
    }

    async fn room(&self) -> Result<SemaphorePermit<'_>> {
        self.memory.acquire().await.context(Kind::Failed, "cannot wait for memory")
    }

    /// For work that would leave something behind if an interrupt dropped it at once.
    async fn with_grace<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = std::pin::pin!(work);
        match self.cancel.run_until_cancelled(&mut work).await {
            Some(outcome) => outcome,
            None => timeout(GRACE, work).await.unwrap_or_else(|_| Err(interrupted())),
        }
    }
}
