//! Applying an object as part of a stack, without ever taking over somebody else's.

use std::time::Duration;

use serde_json::{Value, json};

use super::Stack;
use super::difference;
use super::expiry::{can_expire, is_timer};
use super::identity::{ApplyOptions, Relation, STACK};
use super::race::despite_races;
use crate::cluster::fields::Fields;
use crate::cluster::kinds::Target;
use crate::cluster::patch::PatchType;
use crate::cluster::{manifest, sealing};
use crate::error::{Context, Error, Kind, Result};

/// How long a leftover that is already being deleted may take to go.
const LEFTOVER: Duration = Duration::from_secs(300);
/// No object has this version, so an apply that demands it can create but not update.
const NOT_YET_CREATED: &str = "1";

impl Stack {
    pub async fn apply(
        &self,
        manifest: &Value,
        options: ApplyOptions,
        server_dry_run: bool,
    ) -> Result<Value> {
        let target = self.cluster.target_of(manifest).await?;
        if target.resource.is("Namespace") {
            return self.ensure_namespace(&target, manifest, server_dry_run).await;
        }
        let mut manifest = manifest.clone();
        if let Some(secret) = sealing::seal_object(&mut manifest)?.filter(|_| !server_dry_run) {
            self.apply_sealed(secret, options.share).await?;
        }
        self.identity.mark(&mut manifest, &target.namespace, options)?;
        if let Some(timer) = self.owner().await?.filter(|_| self.expires(&target, options)) {
            let others = manifest.items("/metadata/ownerReferences").iter().filter(|owner| !is_timer(owner));
            manifest["metadata"]["ownerReferences"] = others.cloned().chain([timer]).collect();
        }
        despite_races(|_| self.try_apply(&target, manifest.clone(), options, server_dry_run)).await
    }

    pub(super) async fn apply_sealed(&self, secret: Value, share: bool) -> Result<()> {
        for secret in manifest::objects(secret)? {
            Box::pin(self.apply(&secret, ApplyOptions { keep: false, share }, false)).await?;
        }
        Ok(())
    }

    /// What is shared must not go from under its other users.
    fn expires(&self, target: &Target, options: ApplyOptions) -> bool {
        !options.share && can_expire(target, &self.identity.namespace)
    }

    async fn try_apply(
        &self,
        target: &Target,
        mut manifest: Value,
        options: ApplyOptions,
        dry_run: bool,
    ) -> Result<Value> {
        // A kept claim is found by its label, with no record.
        let is_lasting = !options.keep && !self.expires(target, options);
        let mut live = self.cluster.find(target).await?;
        if let Some(leftover) = &live
            && leftover.is_terminating()
            && (options.share || self.identity.relation(leftover) == Relation::Own)
            && !dry_run
        {
            self.cluster.wait_gone(target, Some(leftover.uid()), LEFTOVER).await?;
            live = self.cluster.find(target).await?;
        }
        let Some(live) = live else {
            manifest["metadata"]["resourceVersion"] = NOT_YET_CREATED.into();
            return self.record_and_apply(target, &manifest, is_lasting, dry_run).await;
        };
        let version = &live["metadata"]["resourceVersion"];
        match self.identity.relation(&live) {
            Relation::Own => manifest["metadata"]["uid"] = live.uid().into(),
            Relation::Shared { used_by_others: false, .. } => {
                manifest["metadata"]["resourceVersion"] = version.clone()
            }
            _ if !options.share => return Err(not_ours(target, &live)),
            Relation::Shared { .. } if !dry_run => {
                require_same(target, &manifest, &live)?;
                self.record(target, is_lasting).await?;
                let labels = json!({self.identity.user_label(&target.namespace): "true"});
                let patch = json!({"metadata": {"resourceVersion": version, "labels": labels}});
                return self.cluster.patch(target, &patch).await;
            }
            // Another stack's own object would go with that stack, from under this one.
            Relation::Foreign if live.label(STACK).is_some() => return Err(not_ours(target, &live)),
            Relation::Shared { .. } | Relation::Foreign => {
                require_same(target, &manifest, &live)?;
                return Ok(live);
            }
        }
        self.record_and_apply(target, &manifest, is_lasting, dry_run).await
    }

    /// Patches an object that the stack owns or uses.
    pub async fn patch_as(&self, kind: PatchType, target: &Target, changes: &Value) -> Result<Value> {
        let live = self.cluster.get(target).await?;
        if matches!(
            self.identity.relation(&live),
            Relation::Foreign | Relation::Shared { used_by_us: false, .. }
        ) {
            return Err(not_ours(target, &live));
        }
        self.fence().await?;
        self.cluster.patch_as(kind, target, changes).await
    }

    async fn record_and_apply(
        &self,
        target: &Target,
        manifest: &Value,
        is_lasting: bool,
        dry_run: bool,
    ) -> Result<Value> {
        if !dry_run {
            self.record(target, is_lasting).await?;
        }
        // An interrupt does not drop this request: the object could then appear just after
        // teardown had found it absent.
        let in_flight = self.in_flight.clone().read_owned().await;
        let (cluster, target, manifest) = (self.cluster.clone(), target.clone(), manifest.clone());
        let request = tokio::spawn(async move {
            let _in_flight = in_flight;
            cluster.apply(&target, &manifest, dry_run).await
        });
        request.await.context(Kind::Failed, "cannot apply")?
    }

    /// Comes before the write, so that nothing exists unrecorded wherever the process dies.
    pub(super) async fn record(&self, target: &Target, is_lasting: bool) -> Result<()> {
        let mut ledger = self.ledger.lock().await;
        ledger
            .update(|record| {
                if !record.objects.contains(target) {
                    record.objects.push(target.clone());
                }
                if is_lasting && !record.lasting.contains(target) {
                    record.lasting.push(target.clone());
                }
            })
            .await
    }

    /// Namespaces belong to no stack: a missing one is created, and none is changed or deleted.
    async fn ensure_namespace(&self, target: &Target, manifest: &Value, dry_run: bool) -> Result<Value> {
        match self.cluster.find(target).await {
            Ok(Some(namespace)) => Ok(namespace),
            Ok(None) => self.cluster.apply(target, manifest, dry_run).await,
            // If it is missing after all, the first write into it says so.
            Err(error) if error.kind == Kind::Forbidden => Ok(manifest.clone()),
            Err(error) => Err(error),
        }
    }
}

pub(super) fn not_ours(target: &Target, live: &Value) -> Error {
    let whose = match live.label(STACK) {
        Some(stack) => format!("belongs to another stack, {stack}"),
        None => "already exists and is not this stack's".into(),
    };
    Error::new(Kind::Conflict, format!("{target} {whose}"))
        .hint("llmd leaves it alone: remove it yourself, or use another name or namespace")
}

/// Using it as it is would deploy something else than the results then describe.
pub(super) fn differs(target: &Target, part: &str) -> Error {
    Error::new(Kind::Conflict, format!("{target} is already there, and differs in {part}"))
        .hint("others use it, so llmd leaves it alone: make the spec agree with it, or use another name or namespace")
}

fn require_same(target: &Target, manifest: &Value, live: &Value) -> Result<()> {
    difference::first(manifest, live).map_or(Ok(()), |field| Err(differs(target, &format!("`{field}`"))))
}
