//! A stack in the cluster: the objects that llmd made for it, and the one process that may change them.

mod apply;
mod difference;
mod expiry;
mod identity;
mod install;
mod lease;
mod listing;
mod logs;
mod ownership;
mod race;
mod record;
mod teardown;
mod uninstall;

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use tokio::sync::{Mutex, RwLock};
use tokio::time::{sleep, timeout};

pub use self::identity::{ApplyOptions, Identity, stack_id};
pub use self::lease::Requester;
use self::lease::{Ledger, RENEW_EVERY};
pub use self::listing::{gpus, list};
pub use self::logs::LogKeeper;
use self::ownership::Lineages;
pub(super) use self::ownership::descends_from;
pub use self::record::Origin;
pub use self::teardown::{Inventory, TeardownOptions};
use super::kinds::Target;
use super::{Cluster, sealing};
use crate::error::{Error, Kind, Result};
use crate::secret::mask;

const MAX_FACT_BYTES: usize = 16 << 10;
/// Short, so that one dead connection does not cost the lease.
const RENEWAL_PATIENCE: Duration = Duration::from_secs(8);
const RELEASE_PATIENCE: Duration = Duration::from_secs(3);

/// Clones share one lease. A process must make only one `Stack` of each identity.
#[derive(Clone)]
pub struct Stack {
    cluster: Cluster,
    identity: Identity,
    ledger: Arc<Mutex<Ledger>>,
    /// Shared by applies that are on their way, so that teardown can wait for them all.
    in_flight: Arc<RwLock<()>>,
    lineages: Arc<Mutex<Lineages>>,
    /// Deleted, and not yet waited for.
    leaving: Arc<std::sync::Mutex<Vec<Target>>>,
}

impl Stack {
    /// Sends nothing yet. The stack lives in the cluster handle's namespace.
    pub async fn new(cluster: &Cluster, id: &str, requester: Requester) -> Result<Self> {
        let ledger = Arc::new(Mutex::new(Ledger::new(cluster, id, requester).await?));
        tokio::spawn(keep_renewing(Arc::downgrade(&ledger)));
        let identity = Identity { id: id.into(), namespace: cluster.namespace().into() };
        Ok(Self {
            cluster: cluster.clone(),
            identity,
            ledger,
            in_flight: Arc::default(),
            lineages: Arc::default(),
            leaving: Arc::default(),
        })
    }

    /// Takes the lease if the stack exists. Otherwise its first write will.
    pub async fn open(&self) -> Result<()> {
        self.ledger.lock().await.open().await.map(drop)
    }

    /// Reads the secrets that were taken out of the stack's objects, so that this process masks them too.
    pub async fn learn_secrets(&self) {
        let record = self.ledger.lock().await.open().await.ok().flatten().cloned().unwrap_or_default();
        let is_sealed =
            |target: &&Target| target.resource.is("Secret") && sealing::is_secret_name(&target.name);
        join_all(record.objects.iter().filter(is_sealed).map(|target| self.cluster.find(target))).await;
    }

    /// Lets the next process in at once. If that cannot be done quickly, the lease expires by itself.
    pub async fn release(&self) {
        let released = timeout(RELEASE_PATIENCE, async { self.ledger.lock().await.release().await }).await;
        if !matches!(released, Ok(Ok(()))) {
            tracing::debug!("the lease on stack {} is left to expire", self.identity.id);
        }
    }

    /// Keeps a small fact until teardown. Null forgets it.
    pub async fn remember(&self, key: &str, value: Value) -> Result<()> {
        let text = value.to_string();
        if text.len() > MAX_FACT_BYTES {
            return Err(Error::input(format!("`{key}` is over the limit of 16 KiB for a remembered value")));
        }
        if mask(&text) != text {
            return Err(Error::input(format!("`{key}` holds a secret, and the record is a ConfigMap"))
                .hint("put it in a Secret, and remember that Secret's name"));
        }
        let mut ledger = self.ledger.lock().await;
        match value {
            Value::Null if ledger.open().await?.is_none() => Ok(()),
            Value::Null => ledger.update(|record| drop(record.facts.remove(key))).await,
            value => ledger.update(|record| drop(record.facts.insert(key.into(), value.clone()))).await,
        }
    }

    pub async fn recall(&self, key: &str) -> Result<Option<Value>> {
        Ok(self.ledger.lock().await.open().await?.and_then(|record| record.facts.get(key).cloned()))
    }

    /// Proves that the lease is still ours. Whatever was read before this was read under it.
    async fn fence(&self) -> Result<()> {
        self.ledger.lock().await.update(|_| {}).await
    }
}

async fn keep_renewing(ledger: Weak<Mutex<Ledger>>) {
    loop {
        sleep(RENEW_EVERY).await;
        let Some(ledger) = ledger.upgrade() else { return };
        match timeout(RENEWAL_PATIENCE, ledger.lock().await.renew()).await {
            Ok(Err(error)) if matches!(error.kind, Kind::Conflict | Kind::Failed) => {
                tracing::warn!("{error}")
            }
            Ok(Err(error)) => tracing::debug!("cannot renew the lease: {error}"),
            Ok(Ok(())) | Err(_) => {}
        }
    }
}
