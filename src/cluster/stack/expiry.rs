//! A stack that goes by itself, with no controller and with rights in one namespace.
//!
//! A Job that runs no pod is the timer: it owns the stack's objects, and deletes itself at its deadline.
//! Times are seconds since the timer was made, by the API server's clock, so no clocks are compared.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Stack;
use super::identity::MANAGED_BY;
use super::lease::Ledger;
use super::race::despite_races;
use super::record::Expiry;
use crate::cluster::Cluster;
use crate::cluster::fields::Fields;
use crate::cluster::helm::release::is_release;
use crate::cluster::kinds::Target;
use crate::cluster::objects::{WRITE_OPTIONS, unless_absent};
use crate::cluster::patch::PatchType;
use crate::error::{Error, Kind, Result};

const LABEL: &str = "llmd/expiry";
/// The server's times are in whole seconds, and a renewal may be a tick late.
const SLACK_S: u64 = 4;
const PUSHES_PER_GRACE: u32 = 15;
const TIMER_GONE_WITHIN: Duration = Duration::from_secs(60);

/// What this process knows of the timer, and means to do with it.
#[derive(Default)]
pub(super) struct Timer {
    /// Its age at the last push.
    age: Option<(u64, Instant)>,
    is_renewed: bool,
    has_expired: bool,
    /// A teardown was tried, so what is left of the stack is not left on purpose.
    is_doomed: bool,
}

pub(super) async fn timer_target(cluster: &Cluster, id: &str) -> Result<Target> {
    cluster.target(&format!("job/llmd-expiry-{id}")).await
}

/// How an object names the timer as its owner.
pub(super) fn reference(id: &str, expiry: &Expiry) -> Value {
    json!({"apiVersion": "batch/v1", "kind": "Job", "name": format!("llmd-expiry-{id}"), "uid": expiry.uid})
}

pub(super) fn is_timer(owner: &Value) -> bool {
    owner["kind"] == "Job" && owner.text("/name").starts_with("llmd-expiry-")
}

pub(super) fn is_running(timer: &Value) -> bool {
    !timer.is_terminating()
        && ["Failed", "FailureTarget"].iter().all(|name| timer.true_condition(name).is_none())
}

/// Claims never expire, and an owner must be in the same namespace.
pub(super) fn can_expire(target: &Target, home: &str) -> bool {
    target.namespace == home && !target.resource.is("PersistentVolumeClaim")
}

impl Stack {
    /// From now on the stack goes by itself, `grace` after this process has stopped renewing it.
    pub async fn keep_alive(&self, grace: Duration) -> Result<()> {
        let is_new = self.ledger.lock().await.start_timer(grace.as_secs()).await?;
        if is_new { self.reparent_all().await } else { Ok(()) }
    }

    /// The stack outlives this process: for `ttl`, or else until an earlier one ends or it is torn down.
    pub async fn leave_up(&self, ttl: Option<Duration>) -> Result<()> {
        let Some(ttl) = ttl else {
            let mut ledger = self.ledger.lock().await;
            if ledger.expiry().is_some_and(|expiry| expiry.until_s.is_some()) {
                tracing::info!("stack {} keeps the time to live that it had", self.identity.id);
                ledger.timer.is_renewed = false;
                return ledger.push().await;
            }
            let had_timer = ledger.disarm().await?;
            drop(ledger);
            if had_timer {
                self.reparent_all().await?;
                self.ledger.lock().await.remove_timer().await?;
            }
            return Ok(());
        };
        let grace = self
            .ledger
            .lock()
            .await
            .expiry()
            .map_or(ttl.as_secs(), |expiry| expiry.grace_s.min(ttl.as_secs()));
        self.keep_alive(Duration::from_secs(grace)).await?;
        let mut ledger = self.ledger.lock().await;
        ledger.timer.is_renewed = false;
        ledger.change_expiry(|expiry, age| expiry.until_s = Some(age + ttl.as_secs())).await
    }

    /// Whether this process has been keeping the stack alive, and has not tried to tear it down.
    pub async fn is_attended(&self) -> bool {
        let ledger = self.ledger.lock().await;
        ledger.timer.is_renewed
            && !ledger.timer.is_doomed
            && !ledger.timer.has_expired
            && ledger.expiry().is_some()
    }

    /// A load may run for this long, whatever becomes of this process. With `None`, its results are collected.
    pub async fn hold(&self, load: Option<Duration>) -> Result<()> {
        let mut ledger = self.ledger.lock().await;
        if ledger.open().await?.is_some_and(|record| record.has_load != load.is_some()) {
            ledger.update(|record| record.has_load = load.is_some()).await?;
        }
        ledger.change_expiry(|expiry, age| expiry.load_until_s = load.map(|load| age + load.as_secs())).await
    }

    /// Keeps an object, and with it the record, from going when the stack expires.
    pub async fn exempt(&self, target: &Target) -> Result<()> {
        self.record(target, true).await?;
        self.reparent(target, None).await
    }

    /// The reference to the timer, if the stack has one. Fails if it has run out.
    pub(super) async fn owner(&self) -> Result<Option<Value>> {
        let mut ledger = self.ledger.lock().await;
        ledger.open().await?;
        match ledger.timer.has_expired {
            true => Err(ledger.expired()),
            false => Ok(ledger.expiry().map(|expiry| reference(&self.identity.id, &expiry))),
        }
    }

    /// Helm has no way to give its objects an owner, so they get it afterwards.
    pub(super) async fn reparent_release(&self, release: &Target, owner: Option<&Value>) -> Result<()> {
        let revisions = self.cluster.revisions(release).await?;
        let contents = self.cluster.made_by(release, &revisions).await;
        contents.problems.into_iter().next().map_or(Ok(()), Err)?;
        let may_go = |(part, object): &(Target, Value)| {
            can_expire(part, &self.identity.namespace)
                && object["metadata"]["annotations"]["helm.sh/resource-policy"] != "keep"
        };
        let (going, staying): (Vec<_>, Vec<_>) = contents.objects.into_iter().partition(may_go);
        for (part, _) in &going {
            self.reparent(part, owner).await?;
        }
        // Only its revisions lead a later teardown to what stays.
        if !staying.is_empty() {
            return self.record(release, true).await;
        }
        for revision in &revisions {
            self.reparent(&self.cluster.target_of(revision).await?, owner).await?;
        }
        Ok(())
    }

    async fn reparent_all(&self) -> Result<()> {
        let owner = self.owner().await?;
        let record = self.ledger.lock().await.open().await?.cloned().unwrap_or_default();
        for target in &record.objects {
            let Some(object) = self.find(target).await? else { continue };
            if !self.identity.is_only_owner(&object) || record.lasting.contains(target) && !is_release(target)
            {
                continue;
            } else if is_release(target) {
                self.reparent_release(target, owner.as_ref()).await?;
            } else if can_expire(target, &self.identity.namespace) {
                self.reparent(target, owner.as_ref()).await?;
            }
        }
        Ok(())
    }

    async fn reparent(&self, target: &Target, owner: Option<&Value>) -> Result<()> {
        despite_races(|_| async {
            let Some(object) = self.cluster.find(target).await? else { return Ok(()) };
            let before = object.items("/metadata/ownerReferences");
            let after: Vec<&Value> = before.iter().filter(|other| !is_timer(other)).chain(owner).collect();
            if before.iter().eq(after.iter().copied()) {
                return Ok(());
            }
            let patch = json!({"metadata": {"uid": object.uid(), "ownerReferences": after}});
            unless_absent(self.cluster.patch(target, &patch).await).map(drop)
        })
        .await
    }
}

impl Ledger {
    /// Returns whether the stack's objects have yet to be given to this timer.
    async fn start_timer(&mut self, grace_s: u64) -> Result<bool> {
        let known = self.open().await?.and_then(|record| record.expiry.clone());
        let target = timer_target(&self.cluster, &self.stack_id).await?;
        let timer = loop {
            let error = match self.cluster.create(&target, &manifest(&target, &self.stack_id, grace_s)).await
            {
                Ok(timer) => break timer,
                Err(error) => error,
            };
            match (error.kind, self.cluster.find(&target).await) {
                (Kind::NotFound, _) => self.create_namespace().await?,
                (Kind::Conflict, Ok(None)) => {}
                (Kind::Conflict, Ok(Some(timer))) if timer.label(LABEL).is_some() => match is_running(&timer)
                {
                    true => break timer,
                    false => self.cluster.wait_gone(&target, Some(timer.uid()), TIMER_GONE_WITHIN).await?,
                },
                _ => {
                    return Err(error
                        .hint("that Job ends the stack if llmd dies; control.abandonAfter: 0 does without"));
                }
            }
        };
        let same = known.filter(|known| known.uid == timer.uid());
        let (until_s, load_until_s) =
            same.as_ref().map_or((None, None), |known| (known.until_s, known.load_until_s));
        let expiry = Expiry { uid: timer.uid().into(), grace_s, until_s, load_until_s };
        self.update(|record| record.expiry = Some(expiry.clone())).await?;
        self.timer = Timer { is_renewed: true, ..Timer::default() };
        self.push().await?;
        Ok(same.is_none())
    }

    async fn change_expiry(&mut self, change: impl Fn(&mut Expiry, u64)) -> Result<()> {
        if self.timer.age.is_none() {
            self.push().await?;
        }
        let Some((age, at)) = self.timer.age.filter(|_| self.expiry().is_some()) else { return Ok(()) };
        let age = age + at.elapsed().as_secs();
        self.update(|record| record.expiry.iter_mut().for_each(|expiry| change(expiry, age))).await?;
        self.push().await
    }

    pub(super) async fn push_if_due(&mut self) -> Result<()> {
        let pause = Duration::from_secs(self.expiry().map_or(0, |expiry| expiry.grace_s)) / PUSHES_PER_GRACE;
        let is_due = self.timer.is_renewed && self.timer.age.is_none_or(|(_, at)| at.elapsed() >= pause);
        if is_due { self.push().await } else { Ok(()) }
    }

    /// Sets the deadline. The answer tells the timer's age, which a first or a late push could only guess.
    async fn push(&mut self) -> Result<()> {
        let target = timer_target(&self.cluster, &self.stack_id).await?;
        let url = format!("{}?{WRITE_OPTIONS}", target.path());
        while let Some(expiry) = self.expiry() {
            let guess = self.timer.age.map(|(age, at)| age + at.elapsed().as_secs());
            // A write that changes nothing would get no time.
            let mut patch =
                json!({"metadata": {"annotations": {"llmd/renewal": rand::random::<u32>().to_string()}}});
            if let Some(age) = guess {
                let renewed = if self.timer.is_renewed { age + expiry.grace_s + SLACK_S } else { 0 };
                patch["spec"] = json!({"activeDeadlineSeconds": deadline(&expiry, age).max(renewed)});
            }
            let answer = self.cluster.send_untidied(
                Method::PATCH,
                &url,
                Some((PatchType::Merge.media_type(), &patch)),
            );
            let timer = unless_absent(answer.await)?;
            let Some(timer) = timer.filter(|timer| timer.uid() == expiry.uid && is_running(timer)) else {
                return self.note_expired().await;
            };
            let age = age(&timer).or(guess).unwrap_or_default();
            self.timer.age = Some((age, Instant::now()));
            if guess.is_some_and(|guess| age < guess + SLACK_S / 2 + 1) {
                break;
            }
        }
        Ok(())
    }

    async fn note_expired(&mut self) -> Result<()> {
        if self.timer.is_renewed {
            tracing::warn!("{}", self.expired());
        }
        self.timer = Timer { has_expired: self.timer.is_renewed, ..Timer::default() };
        self.update(|record| record.expiry = None).await
    }

    pub(super) fn expired(&self) -> Error {
        let (id, namespace) = (&self.stack_id, self.cluster.namespace());
        Error::failed(format!(
            "stack {id} in namespace {namespace} has expired, since this process did not renew it in time"
        ))
        .hint("keep the machine awake and its login valid, or raise control.abandonAfter")
    }

    pub(super) async fn has_run_out(&self, expiry: &Expiry) -> Result<bool> {
        let timer = self.cluster.find(&timer_target(&self.cluster, &self.stack_id).await?).await?;
        Ok(!timer.is_some_and(|timer| timer.uid() == expiry.uid && is_running(&timer)))
    }

    pub(super) fn doom(&mut self) {
        self.timer.is_doomed = true;
    }

    /// Whether the stack had expired under this process. It is told once.
    pub(super) fn take_expired(&mut self) -> bool {
        std::mem::take(&mut self.timer).has_expired
    }

    /// Returns whether the stack had a timer.
    pub(super) async fn disarm(&mut self) -> Result<bool> {
        self.open().await?;
        let had_one = self.expiry().is_some();
        if had_one {
            self.update(|record| record.expiry = None).await?;
        }
        self.timer.is_renewed = false;
        Ok(had_one)
    }

    /// Whatever still names it as its owner stays, such as a colleague's copy of one of the stack's objects.
    pub(super) async fn remove_timer(&mut self) -> Result<()> {
        let target = timer_target(&self.cluster, &self.stack_id).await?;
        let timer = match self.cluster.find(&target).await {
            Err(error) if error.kind == Kind::Forbidden => None,
            found => found?,
        };
        let Some(timer) = timer.filter(|timer| timer.label(LABEL).is_some()) else { return Ok(()) };
        let options = json!({"propagationPolicy": "Orphan", "preconditions": {"uid": timer.uid()}});
        unless_absent(
            self.cluster.send(Method::DELETE, &target.path(), Some(("application/json", &options))).await,
        )?;
        self.cluster.wait_gone(&target, Some(timer.uid()), TIMER_GONE_WITHIN).await
    }
}

fn deadline(expiry: &Expiry, age: u64) -> u64 {
    let after_load = expiry.load_until_s.map(|end| end + expiry.grace_s);
    let own = expiry.until_s.filter(|end| *end > age).unwrap_or(age + expiry.grace_s);
    after_load.unwrap_or_default().max(own) + SLACK_S
}

fn age(timer: &Value) -> Option<u64> {
    let times = timer
        .items("/metadata/managedFields")
        .iter()
        .filter_map(|entry| entry.text("/time").parse::<Timestamp>().ok());
    let made: Timestamp = timer.text("/metadata/creationTimestamp").parse().ok()?;
    (times.max()?.as_second() - made.as_second()).try_into().ok()
}

/// No pod is ever made of its template, which is there to satisfy the API server and its policies.
fn manifest(target: &Target, id: &str, grace_s: u64) -> Value {
    let amounts = json!({"cpu": "100m", "memory": "64Mi"});
    let container = json!({
        "name": "never",
        "image": "registry.k8s.io/pause:3.10",
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let security = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": target.name, "labels": {MANAGED_BY.0: MANAGED_BY.1, LABEL: id}},
        "spec": {
            "parallelism": 0,
            "activeDeadlineSeconds": grace_s + SLACK_S,
            "ttlSecondsAfterFinished": 0,
            "template": {"spec": {"restartPolicy": "Never", "securityContext": security, "containers": [container]}},
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deadline_waits_for_a_load_and_keeps_to_a_time_to_live() {
        let at = |until_s, load_until_s| {
            deadline(&Expiry { uid: String::new(), grace_s: 900, until_s, load_until_s }, 100) - SLACK_S
        };
        assert_eq!([at(None, None), at(None, Some(5000))], [1000, 5900]);
        assert_eq!([at(Some(300), None), at(Some(300), Some(200)), at(Some(50), None)], [300, 1100, 1000]);
    }
}
