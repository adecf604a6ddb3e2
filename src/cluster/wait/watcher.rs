//! The loop under every wait: watches in, and changes, doom or a time-out out.

use std::collections::HashMap;
use std::time::Duration;

use futures::stream::{BoxStream, SelectAll, StreamExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::snapshot::Snapshot;
use super::{evidence, readiness};
use crate::cluster::Cluster;
use crate::cluster::fields::Fields;
use crate::cluster::kinds::Target;
use crate::cluster::objects::Query;
use crate::error::{Context, Error, Kind, Result};
use crate::progress;

/// How often graces are checked and the status line renewed. Changes arrive without it.
const TICK: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feed {
    Object,
    Pods,
    ReplicaSets,
    Deployments,
    Refusals,
    PodEvents,
    Claims,
    ClaimEvents,
}

pub struct Watcher {
    cluster: Cluster,
    /// Completes "waiting for".
    goal: String,
    timeout: Duration,
    deadline: Instant,
    /// The feed without which the wait has no answer. The others only explain and warn.
    main: Feed,
    feeds: SelectAll<BoxStream<'static, (Feed, Result<Vec<Value>>)>>,
    unheard: Vec<Feed>,
    signs_since: HashMap<String, Instant>,
    /// The feeds that were added only once the wait was held up. Nothing waits for their answer.
    late: Vec<Feed>,
    /// The object is not waited for: if it is absent, it has gone.
    pub must_exist: bool,
    pub snapshot: Snapshot,
    pub last_seen: String,
}

impl Watcher {
    pub fn new(cluster: &Cluster, goal: String, main: Feed, timeout: Duration) -> Self {
        Self {
            cluster: cluster.clone(),
            goal,
            timeout,
            deadline: Instant::now() + timeout,
            main,
            feeds: SelectAll::new(),
            unheard: Vec::new(),
            signs_since: HashMap::new(),
            late: Vec::new(),
            must_exist: false,
            snapshot: Snapshot::default(),
            last_seen: "the cluster has not answered".into(),
        }
    }

    pub fn of_object(cluster: &Cluster, target: &Target, goal: &str, timeout: Duration) -> Self {
        let mut watcher = Self::new(cluster, format!("{target} {goal}"), Feed::Object, timeout);
        watcher.add(Feed::Object, Query::only(target));
        watcher
    }

    fn add(&mut self, feed: Feed, query: Query) {
        self.unheard.push(feed);
        self.feeds.push(self.cluster.watch(query).map(move |objects| (feed, objects)).boxed());
    }

    pub async fn watch_pods(&mut self, selector: &str) -> Result<()> {
        self.add(Feed::Pods, self.cluster.query("pods").await?.labels(selector));
        self.add(Feed::ReplicaSets, self.cluster.query("replicasets").await?.labels(selector));
        // A Deployment need not carry its pods' labels.
        self.add(Feed::Deployments, self.cluster.query("deployments").await?);
        Ok(())
    }

    pub async fn watch_pods_of(&mut self, workload: &Value) -> Result<()> {
        let selector = serde_json::from_value::<LabelSelector>(workload["spec"]["selector"].clone())
            .context(Kind::Failed, "cannot read the selector")?;
        let selector =
            Selector::try_from(selector).context(Kind::Failed, "cannot read the selector")?.to_string();
        self.add(Feed::Pods, self.cluster.query("pods").await?.labels(&selector));
        if workload["kind"] == "Deployment" {
            self.add(Feed::ReplicaSets, self.cluster.query("replicasets").await?.labels(&selector));
            return Ok(());
        }
        let refusals = format!("involvedObject.uid={},reason=FailedCreate", workload.uid());
        self.add(Feed::Refusals, self.cluster.query("events").await?.fields(&refusals));
        Ok(())
    }

    /// A namespace may have many events, so only a wait that is held up asks.
    async fn watch_what_holds_it_up(&mut self) -> Result<()> {
        let has_pending_pod =
            self.snapshot.current_pods().iter().any(|pod| pod["status"]["phase"] == "Pending");
        let needs_claims = self.snapshot.needs_claims();
        for (feed, is_needed, kind, fields) in [
            (Feed::PodEvents, has_pending_pod, "events", "involvedObject.kind=Pod"),
            (Feed::Claims, needs_claims, "persistentvolumeclaims", ""),
            (Feed::ClaimEvents, needs_claims, "events", "involvedObject.kind=PersistentVolumeClaim"),
        ] {
            if is_needed && !self.late.contains(&feed) {
                self.late.push(feed);
                self.add(feed, self.cluster.query(kind).await?.fields(fields));
            }
        }
        Ok(())
    }

    /// Whether every feed has answered once, so that the snapshot is whole.
    pub fn has_heard_all(&self) -> bool {
        self.unheard.iter().all(|feed| self.late.contains(feed))
    }

    /// Returns when the snapshot has changed, and says where.
    pub async fn changed(&mut self) -> Result<Feed> {
        loop {
            if self.has_heard_all() {
                self.heed_trouble_signs().await?;
            }
            if Instant::now() >= self.deadline {
                let after =
                    humantime::format_duration(Duration::from_millis(self.timeout.as_millis() as u64));
                let message = format!("timed out after {after} waiting for {}: {}", self.goal, self.state());
                return Err(self.with_evidence(Error::new(Kind::Timeout, message)).await);
            }
            let wake = self.deadline.min(Instant::now() + TICK);
            let Ok(Some((feed, objects))) = timeout_at(wake, self.feeds.next()).await else {
                progress::status(format_args!("waiting for {}: {}", self.goal, self.state()));
                self.watch_what_holds_it_up().await?;
                continue;
            };
            if self.take_in(feed, objects)? {
                return Ok(feed);
            }
        }
    }

    /// Fills the snapshot once, with all that could explain it, and judges nothing.
    pub async fn look(&mut self) -> Result<()> {
        while !self.unheard.is_empty() {
            let Ok(Some((feed, objects))) = timeout_at(self.deadline, self.feeds.next()).await else {
                return Err(self.giving_up(Kind::Timeout, &self.last_seen));
            };
            self.take_in(feed, objects)?;
            self.watch_what_holds_it_up().await?;
        }
        Ok(())
    }

    /// Returns whether the snapshot has changed.
    fn take_in(&mut self, feed: Feed, objects: Result<Vec<Value>>) -> Result<bool> {
        let objects = match objects {
            Ok(objects) => objects,
            Err(error) if matches!(error.kind, Kind::Unreachable | Kind::Failed) => {
                self.last_seen = error.message;
                return Ok(false);
            }
            Err(error) if feed == self.main || error.kind == Kind::Input => return Err(error),
            Err(error) if self.unheard.contains(&feed) => {
                tracing::debug!("waiting for {} with less to go on: {error}", self.goal);
                Vec::new()
            }
            Err(_) => return Ok(false),
        };
        self.unheard.retain(|unheard| *unheard != feed);
        match feed {
            Feed::Object => self.snapshot.object = objects.into_iter().next(),
            Feed::Pods => self.snapshot.pods = objects,
            Feed::ReplicaSets => self.snapshot.replica_sets = objects,
            Feed::Deployments => self.snapshot.deployments = objects,
            Feed::Refusals => self.snapshot.refusals = objects,
            Feed::PodEvents => self.snapshot.pod_events = objects,
            Feed::Claims => self.snapshot.claims = objects,
            Feed::ClaimEvents => self.snapshot.claim_events = objects,
        }
        Ok(true)
    }

    /// Returns at the next change while the object exists, and fails if it goes.
    pub async fn changed_with_object(&mut self) -> Result<(Feed, Value)> {
        loop {
            let existed = self.snapshot.object.is_some();
            let feed = self.changed().await?;
            match &self.snapshot.object {
                Some(object) => return Ok((feed, object.clone())),
                None if existed => {
                    let message = format!("it was deleted; before that, {}", self.last_seen);
                    return Err(self.giving_up(Kind::NotFound, &message));
                }
                None if feed == Feed::Object && self.must_exist => {
                    return Err(self.giving_up(Kind::NotFound, "it does not exist"));
                }
                None if feed == Feed::Object => self.last_seen = "it does not exist".into(),
                None => {}
            }
        }
    }

    /// The object, each time that it has changed. Its caller judges it.
    pub async fn next_version(&mut self) -> Result<Value> {
        loop {
            if let (Feed::Object, object) = self.changed_with_object().await? {
                self.last_seen = readiness::status_line(&object);
                return Ok(object);
            }
        }
    }

    /// The error for an object that will never get there.
    pub async fn fail(&mut self, reason: &str) -> Error {
        // The object can be seen to fail before its pods have been listed.
        while !self.has_heard_all() && self.changed().await.is_ok() {}
        self.last_seen = reason.into();
        self.with_evidence(self.giving_up(Kind::Failed, &self.state())).await
    }

    async fn heed_trouble_signs(&mut self) -> Result<()> {
        let trouble_signs = self.snapshot.trouble_signs();
        self.signs_since.retain(|key, _| trouble_signs.iter().any(|sign| sign.key == key));
        for sign in trouble_signs {
            if self.signs_since.entry(sign.key.into()).or_insert_with(Instant::now).elapsed() >= sign.grace {
                let error = self.giving_up(sign.kind, &sign.sentence);
                return Err(evidence::attach(&self.cluster, error, None, sign.pod).await);
            }
        }
        Ok(())
    }

    fn giving_up(&self, kind: Kind, reason: &str) -> Error {
        Error::new(kind, format!("gave up waiting for {}: {reason}", self.goal))
    }

    fn state(&self) -> String {
        std::iter::once(self.last_seen.clone()).chain(self.snapshot.problems()).collect::<Vec<_>>().join("; ")
    }

    fn with_evidence(&self, error: Error) -> impl Future<Output = Error> {
        evidence::attach(&self.cluster, error, self.snapshot.object.as_ref(), self.snapshot.worst_pod())
    }
}
