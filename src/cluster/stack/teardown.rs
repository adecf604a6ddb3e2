//! Removing what a stack made, and nothing else.
//!
//! The record says where to look, and each object's own labels say whether it is still the stack's.

use std::collections::HashSet;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::apply::not_ours;
use super::identity::{KEEP, Relation, STACK};
use super::race::despite_races;
use super::{Stack, ownership};
use crate::cluster::fields::Fields;
use crate::cluster::helm::release::is_release;
use crate::cluster::kinds::Target;
use crate::cluster::sealing;
use crate::cluster::wait::{lingering, pods};
use crate::error::{Error, Kind, Result};
use crate::progress;
use crate::sync::lock;

/// What the remaining objects get after a stuck one has used up the time.
const LAST_CHANCE: Duration = Duration::from_secs(3);

/// One time limit for a series of waits.
#[derive(Clone, Copy)]
pub(super) struct Timeouts {
    deadline: Instant,
    at_least: Duration,
}

impl Timeouts {
    pub fn new(timeout: Duration) -> Self {
        Self { deadline: Instant::now() + timeout, at_least: LAST_CHANCE.min(timeout) }
    }

    pub fn left(self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now()).max(self.at_least)
    }
}

/// How far a teardown goes.
pub struct TeardownOptions {
    pub deep: bool,
    pub spared: Vec<Target>,
    pub keep_record: bool,
}

/// Objects as `kind/name` and releases as `release/name`, newest first.
#[derive(Debug, Default, Serialize)]
pub struct Inventory {
    pub deleted: Vec<String>,
    /// Claims, which only a deep teardown removes.
    pub kept: Vec<String>,
    /// Left to the other stacks that use them.
    pub in_use: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Disposal {
    Delete,
    Keep,
    LeaveToOthers,
    NotOurs,
}

impl Inventory {
    pub(super) fn add(&mut self, target: &Target, disposal: Disposal) {
        match disposal {
            Disposal::Delete => self.deleted.push(target.to_string()),
            Disposal::Keep => self.kept.push(target.to_string()),
            Disposal::LeaveToOthers => self.in_use.push(target.to_string()),
            Disposal::NotOurs => {}
        }
    }

    fn absorb(&mut self, other: Self) {
        self.deleted.extend(other.deleted);
        self.kept.extend(other.kept);
        self.in_use.extend(other.in_use);
    }

    /// A claim that a release has taken up again is found both through the release and by its label.
    fn distinct(mut self) -> Self {
        for names in [&mut self.deleted, &mut self.kept] {
            let mut seen = HashSet::new();
            names.retain(|name| !name.starts_with("persistentvolumeclaim/") || seen.insert(name.clone()));
        }
        self
    }
}

impl Stack {
    /// What [`Stack::teardown`] would do.
    pub async fn inventory(&self, deep: bool) -> Result<Inventory> {
        let record = self.ledger.lock().await.peek().await?.unwrap_or_default();
        let (found, problems) = self.survey(&record.objects, deep).await?;
        let mut inventory = Inventory::default();
        for (target, object) in &found {
            match is_release(target) {
                true => inventory.absorb(self.foresee(target, object, deep).await?),
                false => inventory.add(target, self.disposal(object, deep)),
            }
        }
        problems.into_iter().next().map_or(Ok(inventory.distinct()), Err)
    }

    /// On any failure the rest is still removed and the record stays, so that it can be repeated.
    pub async fn teardown(&self, extent: TeardownOptions, timeout: Duration) -> Result<Inventory> {
        let TeardownOptions { deep, spared, keep_record } = extent;
        let _no_applies = self.in_flight.write().await;
        self.ledger.lock().await.doom();
        lock(&self.leaving).clear();
        let patience = Timeouts::new(timeout);
        let record = self.ledger.lock().await.open().await?.cloned().unwrap_or_default();
        let (found, mut problems) = self.survey(&record.objects, deep).await?;
        let (staying, found): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|(target, _)| spared.contains(target));
        if found.iter().any(|(_, object)| {
            matches!(self.disposal(object, deep), Disposal::Delete | Disposal::LeaveToOthers)
        }) {
            self.fence().await?;
        }
        let mut inventory = Inventory::default();
        staying.iter().for_each(|(target, _)| inventory.add(target, Disposal::Keep));
        let mut going = Vec::new();
        for (target, object) in &found {
            let lingering_uid = if is_release(target) {
                self.uninstall(target, deep, patience)
                    .await
                    .map(|removed| inventory.absorb(removed))
                    .map(|()| None)
            } else {
                self.let_go(target, object.clone(), deep).await.map(|(disposal, uid)| {
                    inventory.add(target, disposal);
                    uid
                })
            };
            match lingering_uid {
                Ok(None) => {}
                Ok(Some(uid)) if may_need_older_objects(target, object) => {
                    problems.extend(self.cluster.wait_gone(target, Some(&uid), patience.left()).await.err());
                }
                Ok(Some(uid)) => going.push((target, uid)),
                // Each further object would spend the whole retry policy finding out the same.
                Err(error) if error.kind == Kind::Unreachable => return Err(self.unfinished(vec![error])),
                Err(error) => problems.push(error),
            }
        }
        let waits =
            going.iter().map(|(target, uid)| self.cluster.wait_gone(target, Some(uid), patience.left()));
        problems.extend(join_all(waits).await.into_iter().filter_map(Result::err));
        let patience = if problems.is_empty() { patience.left() } else { Duration::ZERO };
        let spared_uids: Vec<&str> = staying.iter().map(|(_, object)| object.uid()).collect();
        problems.extend(self.surviving_pods(&spared_uids, patience).await);
        if !problems.is_empty() {
            return Err(self.unfinished(problems));
        }
        let mut ledger = self.ledger.lock().await;
        if staying.is_empty() && !keep_record {
            ledger.remove().await?;
        } else if ledger.open().await?.is_some() {
            ledger.update(|record| record.retain(|target| spared.contains(target))).await?;
            ledger.disarm().await?;
        }
        ledger.remove_timer().await?;
        if ledger.take_expired() { Err(ledger.expired()) } else { Ok(inventory.distinct()) }
    }

    /// Removes one of the stack's objects, kept or not, and waits until it and its pods are gone.
    pub async fn delete(&self, target: &Target, timeout: Duration) -> Result<()> {
        if let Some(uid) = self.start_deleting(target).await? {
            self.cluster.wait_gone(target, Some(&uid), timeout).await?;
        }
        let mut ledger = self.ledger.lock().await;
        let recorded = ledger.open().await?.map(|record| record.objects.clone()).unwrap_or_default();
        if recorded.contains(target) {
            ledger.update(|record| record.retain(|recorded| recorded != target)).await?;
        }
        drop(ledger);
        let sealed = sealing::secret_name(&target.to_string());
        match recorded.iter().find(|recorded| recorded.name == sealed) {
            Some(secret) => Box::pin(self.delete(secret, timeout)).await,
            None => Ok(()),
        }
    }

    /// Like `delete`, but leaves the wait to a teardown or to [`Stack::finish_deleting`]. It stays in the record till then.
    pub async fn delete_later(&self, target: &Target) -> Result<()> {
        self.start_deleting(target).await?;
        let mut leaving = lock(&self.leaving);
        if !leaving.contains(target) {
            leaving.push(target.clone());
        }
        Ok(())
    }

    pub async fn finish_deleting(&self, timeout: Duration) -> Result<()> {
        let leaving = std::mem::take(&mut *lock(&self.leaving));
        for target in leaving {
            // Another may have been made under that name since.
            if self.cluster.find(&target).await?.is_none_or(|object| object.is_terminating()) {
                self.delete(&target, timeout).await?;
            }
        }
        Ok(())
    }

    /// Gives the object's UID if it is still going.
    async fn start_deleting(&self, target: &Target) -> Result<Option<String>> {
        let Some(object) = self.cluster.find(target).await? else { return Ok(None) };
        if self.disposal(&object, true) == Disposal::NotOurs {
            return Err(not_ours(target, &object));
        }
        self.fence().await?;
        Ok(self.let_go(target, object, true).await?.1)
    }

    /// The recorded objects that exist, newest first, then claims that earlier teardowns kept.
    async fn survey(&self, recorded: &[Target], deep: bool) -> Result<(Vec<(Target, Value)>, Vec<Error>)> {
        let claims = self.cluster.query("pvc").await?.labels(KEEP);
        let reads = join_all(recorded.iter().rev().map(|target| self.find(target)));
        let (objects, claims) = tokio::join!(reads, self.cluster.list(&claims));
        let (mut found, mut problems) = (Vec::new(), Vec::new());
        for (target, object) in recorded.iter().rev().zip(objects) {
            match object {
                Ok(object) => found.extend(object.map(|object| (target.clone(), object))),
                Err(error) => problems.push(error),
            }
        }
        match claims {
            Ok(claims) => {
                for claim in claims {
                    let target = self.cluster.target_of(&claim).await?;
                    if !recorded.contains(&target) {
                        found.push((target, claim));
                    }
                }
            }
            Err(error) if error.kind == Kind::Forbidden && !deep => {
                tracing::warn!("could not check for claims kept earlier: {error}");
            }
            Err(error) => problems.push(error),
        }
        Ok((found, problems))
    }

    /// A release is stood for by its newest revision.
    pub(super) async fn find(&self, target: &Target) -> Result<Option<Value>> {
        match is_release(target) {
            true => Ok(self.cluster.revisions(target).await?.pop()),
            false => self.cluster.find(target).await,
        }
    }

    pub(super) fn disposal(&self, object: &Value, deep: bool) -> Disposal {
        match self.identity.relation(object) {
            Relation::Foreign | Relation::Shared { used_by_us: false, .. } => Disposal::NotOurs,
            _ if object.label(KEEP).is_some() && !deep => Disposal::Keep,
            Relation::Shared { used_by_others: true, .. } => Disposal::LeaveToOthers,
            Relation::Own | Relation::Shared { .. } => Disposal::Delete,
        }
    }

    /// Carries out the disposal of an object read before the last fence. Gives its UID if it is still going.
    async fn let_go(&self, target: &Target, object: Value, deep: bool) -> Result<(Disposal, Option<String>)> {
        let read = &object;
        despite_races(|is_first| async move {
            let mut object = read.clone();
            if !is_first {
                let Some(fresh) = self.cluster.find(target).await? else {
                    return Ok((self.disposal(read, deep), None));
                };
                object = fresh;
                self.fence().await?;
            }
            let disposal = self.disposal(&object, deep);
            let mut unchanged = json!({"uid": object.uid()});
            if self.identity.relation(&object) != Relation::Own {
                // Another stack may be joining or leaving at this moment.
                unchanged["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
            }
            let lingers = match disposal {
                Disposal::Keep | Disposal::NotOurs => Ok(false),
                Disposal::Delete => self.cluster.start_deleting(target, unchanged).await,
                Disposal::LeaveToOthers => {
                    unchanged["labels"] = json!({self.identity.user_label(&target.namespace): null});
                    self.cluster.patch(target, &json!({"metadata": unchanged})).await.map(|_| false)
                }
            };
            Ok((disposal, lingers?.then(|| object.uid().into())))
        })
        .await
    }

    /// Pods hold the GPUs, so teardown ends by looking for them, whatever the record said.
    async fn surviving_pods(&self, spared_uids: &[&str], patience: Duration) -> Vec<Error> {
        let deadline = Instant::now() + patience;
        let survivors = async {
            let query = self.cluster.query("pods").await?.labels(&format!("{STACK}={}", self.identity.id));
            let mut changes = self.cluster.watch(query);
            let mut pods = changes.next().await.transpose()?.unwrap_or_default();
            loop {
                pods.retain(|pod| {
                    let owner = pod.controller().map_or(pod.uid(), |owner| owner.text("/uid"));
                    self.identity.relation(pod) == Relation::Own && !spared_uids.contains(&owner)
                });
                pods = self.without_strangers(pods).await?;
                let may_go = |pod: &&Value| pod.is_terminating() || pod.controller().is_some();
                let Some(pod) = pods.iter().find(may_go) else { return Ok(pods) };
                progress::status(pods::about(pod, "is still there"));
                let Ok(Some(changed)) = timeout_at(deadline, changes.next()).await else { return Ok(pods) };
                pods = changed?;
            }
        };
        match survivors.await {
            Ok(pods) => {
                let left =
                    |pod: &Value| Error::failed(format!("pod/{} is left: {}", pod.name(), lingering(pod)));
                pods.iter().map(left).collect()
            }
            Err(error) => vec![error],
        }
    }

    /// A colleague's copy is left out. Any other workload that keeps pods and is not going fails: waiting would not help.
    async fn without_strangers(&self, pods: Vec<Value>) -> Result<Vec<Value>> {
        let mut left = Vec::new();
        for pod in pods {
            let Some(root) = ownership::root(&self.cluster, &pod).await else {
                left.push(pod);
                continue;
            };
            let owner = self.cluster.target_of(&root).await?;
            if self.identity.is_copy(&root) {
                tracing::info!("{owner} has the stack's labels and is not the stack's, so it stays");
            } else if owner.resource.is("Pod") || pod.is_terminating() {
                left.push(pod);
            } else {
                let message =
                    format!("{owner} keeps pod/{} running, which has the stack's label", pod.name());
                return Err(Error::new(Kind::Conflict, message).hint(format!(
                    "the record does not list it; if it is yours: kubectl -n {} delete {owner}",
                    self.identity.namespace
                )));
            }
        }
        Ok(left)
    }

    fn unfinished(&self, problems: Vec<Error>) -> Error {
        let kind = problems.first().map_or(Kind::Failed, |first| first.kind);
        let hint = problems
            .first()
            .filter(|first| first.kind == Kind::Conflict)
            .and_then(|first| first.hint.clone());
        let mut lines = problems.into_iter().map(|problem| problem.message);
        let first = lines.next().unwrap_or_default();
        let error = Error::new(kind, format!("stack {} is not fully removed: {first}", self.identity.id))
            .hint(hint.unwrap_or(
                "clear the cause and run `llmd teardown` again; llmd never strips a finalizer".into(),
            ));
        let others = lines.collect::<Vec<_>>().join("\n");
        if others.is_empty() { error } else { error.detail(others) }
    }
}

/// Whether an operator may have to finish with this object, and so must not be deleted before it is gone.
pub(super) fn may_need_older_objects(target: &Target, object: &Value) -> bool {
    let is_kubernetes_own = |name: &&str| name.contains("kubernetes.io/") || *name == "foregroundDeletion";
    !target.resource.is_common() || !object.finalizers().iter().all(is_kubernetes_own)
}
