//! The right to change a stack. It lives in the record, whose every write is a compare-and-swap,
//! so a process that has lost it finds out before it does harm.

use std::time::Duration;

use futures::StreamExt;
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::expiry::Timer;
use super::listing::with_commands;
use super::record::{Expiry, Holder, Lease, Origin, Record};
use crate::cluster::Cluster;
use crate::cluster::fields::Fields;
use crate::cluster::kinds::Target;
use crate::cluster::objects::Query;
use crate::error::{Error, Kind, Result};
use crate::progress;

pub const RENEW_EVERY: Duration = Duration::from_secs(3);
const LEASE_SECONDS: u32 = 30;
const DEFAULT_ACCOUNT: Duration = Duration::from_secs(10);

/// The record as it was last read or written.
#[derive(Clone)]
struct Stored {
    record: Record,
    version: String,
    at: Instant,
}

/// Who asks for the stack.
pub struct Requester {
    pub origin: Origin,
    /// They named it by its id, so they mean this one whoever made it.
    pub any_owner: bool,
}

enum State {
    Free,
    Held(Box<Stored>),
    /// For good: what is there now is somebody else's work, even after they have let go.
    Refused(Error),
}

pub(super) struct Ledger {
    pub cluster: Cluster,
    pub stack_id: String,
    pub timer: Timer,
    requester: Requester,
    target: Target,
    holder: Holder,
    state: State,
}

impl Ledger {
    pub async fn new(cluster: &Cluster, stack_id: &str, requester: Requester) -> Result<Self> {
        Ok(Self {
            cluster: cluster.clone(),
            stack_id: stack_id.into(),
            timer: Timer::default(),
            requester,
            target: cluster.target(&format!("configmap/{}", Record::name(stack_id))).await?,
            holder: Holder::this_process(),
            state: State::Free,
        })
    }

    /// The record, with the lease taken. If there is none, nothing is created.
    pub async fn open(&mut self) -> Result<Option<&Record>> {
        Ok(self.hold(None).await?.map(|stored| &stored.record))
    }

    /// Of a record that is open.
    pub fn expiry(&self) -> Option<Expiry> {
        let State::Held(stored) = &self.state else { return None };
        stored.record.expiry.clone()
    }

    /// The record, whoever holds it.
    pub async fn peek(&self) -> Result<Option<Record>> {
        Ok(self.read().await?.map(|stored| stored.record))
    }

    /// Changes the record, creating it if need be. `change` may run more than once.
    pub async fn update(&mut self, change: impl Fn(&mut Record)) -> Result<()> {
        // A new record has the change from the start, wherever the process dies.
        let mut first = Record::default();
        change(&mut first);
        while let Some(Stored { mut record, version, .. }) = self.hold(Some(&first)).await?.cloned() {
            change(&mut record);
            match self.write(record, Some(&version)).await {
                Err(error) if matches!(error.kind, Kind::Conflict | Kind::NotFound) => {
                    self.catch_up().await?
                }
                written => return written,
            }
        }
        Ok(())
    }

    pub async fn renew(&mut self) -> Result<()> {
        if matches!(self.state, State::Held(_)) {
            self.update(|_| {}).await?;
            self.push_if_due().await?;
        }
        Ok(())
    }

    /// Deletes the record, and with it the lease.
    pub async fn remove(&mut self) -> Result<()> {
        while let State::Held(stored) = &self.state {
            match self.cluster.start_deleting(&self.target, json!({"resourceVersion": stored.version})).await
            {
                Ok(_) => self.state = State::Free,
                Err(error) if error.kind == Kind::Conflict => self.catch_up().await?,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub async fn release(&mut self) -> Result<()> {
        while let State::Held(stored) = &self.state {
            let Stored { record, version, .. } = stored.as_ref();
            if record.is_empty() {
                return self.remove().await;
            }
            let free = Record { lease: None, ..record.clone() }.to_config_map(&self.stack_id, Some(version));
            match self.cluster.replace(&self.target, &free).await {
                Ok(_) => self.state = State::Free,
                Err(error) if error.kind == Kind::Conflict => self.catch_up().await?,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn hold(&mut self, first: Option<&Record>) -> Result<Option<&Stored>> {
        if matches!(self.state, State::Free) {
            self.acquire(first).await?;
        }
        match &self.state {
            State::Free => Ok(None),
            State::Held(stored) => Ok(Some(stored)),
            State::Refused(error) => Err(error.clone()),
        }
    }

    /// `first` is the record to create if there is none.
    async fn acquire(&mut self, first: Option<&Record>) -> Result<()> {
        loop {
            let written = match (self.read().await?, first) {
                (None, Some(first)) => {
                    let first = Record { origin: Some(self.newcomer().await?), ..first.clone() };
                    match self.write(first.clone(), None).await {
                        Err(error) if error.kind == Kind::NotFound => {
                            self.create_namespace().await?;
                            self.write(first, None).await
                        }
                        written => written,
                    }
                }
                (None, None) => return Ok(()),
                (Some(Stored { mut record, version, .. }), _) => {
                    self.admit(&mut record).await?;
                    if let Some(lease) = &record.lease
                        && lease.holder != self.holder
                        && !lease.holder.is_known_dead()
                        && !self.outlast(lease).await?
                    {
                        continue;
                    }
                    match self.write(record, Some(&version)).await {
                        Err(error) if error.kind == Kind::NotFound => continue,
                        written => written,
                    }
                }
            };
            match written {
                Err(error) if error.kind == Kind::Conflict => {}
                written => return written,
            }
        }
    }

    async fn newcomer(&self) -> Result<Origin> {
        let (user, at) = (self.cluster.user().await?, format!("{:.0}", jiff::Timestamp::now()));
        Ok(Origin { user, at, ..self.requester.origin.clone() })
    }

    /// Refuses somebody else's stack, unless it has expired and holds no results.
    async fn admit(&mut self, record: &mut Record) -> Result<()> {
        let was_left_on_purpose = record.expiry.as_ref().is_none_or(|expiry| expiry.until_s.is_some());
        if let Some(expiry) = &record.expiry
            && self.has_run_out(expiry).await?
        {
            record.expiry = None;
            if !record.has_load {
                record.origin = Some(self.newcomer().await?);
            }
        }
        let Some(origin) = record.origin.as_ref().filter(|_| !self.requester.any_owner) else {
            return Ok(());
        };
        if !origin.is_other_than(&self.newcomer().await?, was_left_on_purpose) {
            return Ok(());
        }
        let (id, namespace) = (&self.stack_id, &self.target.namespace);
        Err(Error::new(Kind::Conflict, format!("stack {id} in namespace {namespace} belongs to {origin}")).hint(format!(
            "give yours another name with --set name=NAME; or, if they agree, remove theirs: llmd teardown {id} -p {namespace}"
        )))
    }

    /// Watches another's lease: true if it expires, false if it is given up, an error if it is renewed.
    async fn outlast(&mut self, lease: &Lease) -> Result<bool> {
        let (id, holder, seconds) = (&self.stack_id, &lease.holder, lease.seconds);
        progress::status(format_args!(
            "stack {id} was held by {holder}; waiting up to {seconds}s for a sign of life"
        ));
        let mut versions = self.cluster.watch(Query::only(&self.target));
        let change = async {
            while let Some(found) = versions.next().await {
                let now = found?.first().map(Record::read).transpose()?.and_then(|record| record.lease);
                if now.as_ref() != Some(lease) {
                    return Ok(now);
                }
            }
            Ok(None)
        };
        match timeout(Duration::from_secs(seconds.into()), change).await {
            Err(_) => Ok(true),
            Ok(Ok(None)) => Ok(false),
            Ok(Ok(Some(renewed))) => Err(self.refuse(&format!("is in use by {}", renewed.holder))),
            Ok(Err(error)) => Err(error),
        }
    }

    /// After a swap that failed: either an earlier write of ours went through unseen, or the lease is lost.
    async fn catch_up(&mut self) -> Result<()> {
        let stored = self.read().await?;
        if let Some(expiry) = self.expiry().filter(|_| stored.is_none())
            && self.has_run_out(&expiry).await?
        {
            self.state = State::Refused(self.expired());
            return Err(self.expired());
        }
        match (stored, &self.state) {
            (Some(stored), _) if stored.record.is_held_by(&self.holder) => {
                self.state = State::Held(Box::new(stored));
                Ok(())
            }
            // Nobody can have taken over yet, so it was deleted by hand, and teardown needs it back.
            (None, State::Held(ours)) if ours.at.elapsed().as_secs() < LEASE_SECONDS.into() => {
                self.write(ours.record.clone(), None).await
            }
            (stored, _) => {
                let lease = stored.and_then(|stored| stored.record.lease);
                let successor = lease.map_or("another process".into(), |lease| lease.holder.to_string());
                Err(self.refuse(&format!("has been taken over by {successor}")))
            }
        }
    }

    fn refuse(&mut self, how: &str) -> Error {
        let message = format!("stack {} in namespace {} {how}", self.stack_id, self.target.namespace);
        let error = Error::new(Kind::Conflict, message)
            .hint("let that process finish, or use another namespace or stack name");
        self.state = State::Refused(error.clone());
        error
    }

    async fn read(&self) -> Result<Option<Stored>> {
        let Some(config_map) = self.cluster.find(&self.target).await? else { return Ok(None) };
        let version = config_map.text("/metadata/resourceVersion").into();
        match Record::read(&config_map) {
            Ok(record) => Ok(Some(Stored { record, version, at: Instant::now() })),
            Err(error) if error.kind == Kind::Conflict => Err(error),
            Err(error) => Err(with_commands(error, &self.cluster, &self.stack_id).await),
        }
    }

    /// Stores the record under our lease, in place of `version` or as a new one.
    async fn write(&mut self, mut record: Record, version: Option<&str>) -> Result<()> {
        let renewals = record.lease.map_or(0, |lease| lease.renewals.wrapping_add(1));
        record.lease = Some(Lease { holder: self.holder.clone(), renewals, seconds: LEASE_SECONDS });
        let (config_map, at) = (record.to_config_map(&self.stack_id, version), Instant::now());
        let written = match version {
            Some(_) => self.cluster.replace(&self.target, &config_map).await?,
            None => self.cluster.create(&self.target, &config_map).await?,
        };
        self.state = State::Held(Box::new(Stored {
            record,
            version: written.text("/metadata/resourceVersion").into(),
            at,
        }));
        Ok(())
    }

    /// Runs only once a write has found the namespace missing, so it needs no right to read namespaces.
    pub async fn create_namespace(&self) -> Result<()> {
        let name = self.cluster.namespace();
        let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        match self.cluster.create(&self.cluster.target_of(&manifest).await?, &manifest).await {
            Ok(_) => tracing::info!("created namespace {name}"),
            Err(error) if error.kind == Kind::Conflict => {}
            Err(error) => {
                return Err(error.hint("name an existing namespace with -p, or have this one created"));
            }
        }
        // Pods are refused until the account is there. If it never comes, that refusal says so.
        let account = self.cluster.target("serviceaccount/default").await?;
        let mut watcher = self.cluster.watch_object(&account, "to be created", None, DEFAULT_ACCOUNT).await?;
        if let Err(error) = watcher.next_version().await {
            tracing::debug!("{error}");
        }
        Ok(())
    }
}
