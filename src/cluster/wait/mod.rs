//! Waits that watch, fail early on what cannot come right, and say what they last saw.

mod claims;
mod evidence;
pub mod pods;
mod readiness;
mod snapshot;
mod watcher;
mod why;

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use self::readiness::Verdict;
use self::watcher::Feed;
pub use self::watcher::Watcher;
use super::Cluster;
use super::fields::Fields;
use super::kinds::Target;
use crate::error::{Error, Kind, Result};

const DISCOVERY_PAUSE: Duration = Duration::from_millis(200);

impl Cluster {
    pub async fn wait_ready(&self, target: &Target, timeout: Duration) -> Result<Value> {
        if !readiness::has_readiness(&target.resource) {
            return Err(Error::input(format!("a {} is never ready or unready", target.resource.kind))
                .hint("wait for the workload behind it, or use wait_for"));
        }
        let judge = |object: &Value, pods: &[&Value]| readiness::ready(&target.resource, object, pods);
        self.wait_with_own_pods(target, "to be ready", timeout, judge).await
    }

    /// Waits until all of a workload's pods have passed admission and have a node.
    pub async fn wait_scheduled(&self, target: &Target, timeout: Duration) -> Result<Value> {
        self.wait_with_own_pods(target, "to be scheduled", timeout, readiness::scheduled).await
    }

    /// Waits for a Job or a pod to succeed.
    pub async fn wait_done(&self, target: &Target, timeout: Duration) -> Result<Value> {
        if !target.resource.is("Job") && !target.resource.is("Pod") {
            return Err(Error::input(format!("{target} is neither a Job nor a pod")).hint("use wait_for"));
        }
        // One that has ended and been removed would otherwise be awaited until the time-out.
        self.get(target).await?;
        let judge = |object: &Value, _: &[&Value]| readiness::done(&target.resource, object);
        self.wait_with_own_pods(target, "to finish", timeout, judge).await
    }

    async fn wait_with_own_pods(
        &self,
        target: &Target,
        goal: &str,
        timeout: Duration,
        judge: impl Fn(&Value, &[&Value]) -> Verdict,
    ) -> Result<Value> {
        let mut watcher = Watcher::of_object(self, target, goal, timeout);
        let mut pods_unwatched = readiness::runs_pods(&target.resource);
        watcher.snapshot.follows_object =
            pods_unwatched || target.resource.is("Pod") || target.resource.is("PersistentVolumeClaim");
        loop {
            let (_, object) = watcher.changed_with_object().await?;
            if std::mem::take(&mut pods_unwatched) {
                watcher.watch_pods_of(&object).await?;
            }
            match judge(&object, &watcher.snapshot.current_pods()) {
                Verdict::Met => return Ok(object),
                Verdict::Pending(state) => watcher.last_seen = state,
                Verdict::Failed(reason) => return Err(watcher.fail(&reason).await),
            }
        }
    }

    /// Waits until `count` pods are ready or, with no count, until there are some and all are.
    pub async fn wait_pods(
        &self,
        selector: &str,
        count: Option<usize>,
        timeout: Duration,
    ) -> Result<Vec<Value>> {
        let mut watcher = Watcher::new(self, format!("pods with {selector}"), Feed::Pods, timeout);
        watcher.watch_pods(selector).await?;
        loop {
            watcher.changed().await?;
            let current = watcher.snapshot.current_pods();
            let live =
                current.iter().filter(|pod| !pods::has_succeeded(pod) && !pods::has_failed(pod)).count();
            let wanted = count.unwrap_or(live.max(1));
            let mut ready: Vec<Value> =
                current.into_iter().filter(|pod| pods::is_ready(pod)).cloned().collect();
            if ready.len() >= wanted && watcher.has_heard_all() {
                ready.sort_by(|a, b| a.name().cmp(b.name()));
                return Ok(ready);
            }
            watcher.last_seen = format!("{} of {wanted} are ready", ready.len());
        }
    }

    /// Starts a wait whose caller judges each [`Watcher::next_version`]. A doomed pod among `pods` ends it.
    pub async fn watch_object(
        &self,
        target: &Target,
        goal: &str,
        pods: Option<&str>,
        timeout: Duration,
    ) -> Result<Watcher> {
        let mut watcher = Watcher::of_object(self, target, goal, timeout);
        if let Some(selector) = pods {
            watcher.watch_pods(selector).await?;
        }
        Ok(watcher)
    }

    /// `condition` is a type, such as `Ready`, or `type=status`.
    pub async fn wait_condition(
        &self,
        target: &Target,
        condition: &str,
        pods: Option<&str>,
        timeout: Duration,
    ) -> Result<Value> {
        let mut watcher = self.watch_object(target, &format!("to be {condition}"), pods, timeout).await?;
        loop {
            let object = watcher.next_version().await?;
            match readiness::condition(&object, condition) {
                Verdict::Met => return Ok(object),
                Verdict::Pending(state) | Verdict::Failed(state) => watcher.last_seen = state,
            }
        }
    }

    /// Waits until a CRD's kind can be used. Discovery lags behind `Established`, and cannot be watched.
    pub(super) async fn wait_served(&self, target: &Target, timeout: Duration) -> Result<Value> {
        let deadline = Instant::now() + timeout;
        let definition = self.wait_condition(target, "Established", None, timeout).await?;
        let (plural, group) = (definition.text("/spec/names/plural"), definition.text("/spec/group"));
        for version in definition.items("/spec/versions").iter().filter(|version| version["served"] == true) {
            let kind = format!("{plural}.{}.{group}", version.text("/name"));
            while !self.serves(&kind).await? {
                if Instant::now() > deadline {
                    return Err(Error::new(
                        Kind::Timeout,
                        format!("{target} is established, but {kind} is not served"),
                    ));
                }
                sleep(DISCOVERY_PAUSE).await;
            }
        }
        Ok(definition)
    }

    /// With a `uid`, a successor of the same name does not count.
    pub async fn wait_gone(&self, target: &Target, uid: Option<&str>, timeout: Duration) -> Result<()> {
        let mut watcher = Watcher::of_object(self, target, "to go", timeout);
        let mut uid = uid.map(String::from);
        loop {
            match watcher.changed().await {
                // Its very kind has gone.
                Err(error) if error.kind == Kind::NotFound => return Ok(()),
                changed => changed?,
            };
            let Some(object) = &watcher.snapshot.object else { return Ok(()) };
            if uid.get_or_insert_with(|| object.uid().into()) != object.uid() {
                return Ok(());
            }
            watcher.last_seen = lingering(object);
        }
    }
}

/// Why an object is still there.
pub(super) fn lingering(object: &Value) -> String {
    match object.finalizers().as_slice() {
        _ if !object.is_terminating() => "it is not being deleted".into(),
        [] => "it is still stopping".into(),
        ["foregroundDeletion"] => "what it owns is still stopping (finalizer foregroundDeletion)".into(),
        finalizers => format!("it is held by the finalizer {}", finalizers.join(", ")),
    }
}
