//! Removing a release from what helm stored of it.
//!
//! `helm uninstall` would delete the claims, and forget the release while its pods still hold GPUs.
//! Here the revisions go last, so a removal can be repeated from any point, and on a machine with no helm.

use futures::future::join_all;
use serde_json::{Value, json};

use super::Stack;
use super::identity::{KEEP, Relation};
use super::race::despite_races;
use super::teardown::{Disposal, Inventory, Timeouts, may_need_older_objects};
use crate::cluster::fields::Fields;
use crate::cluster::helm::release::{self, Contents};
use crate::cluster::kinds::Target;
use crate::error::{Error, Kind, Result};

impl Stack {
    /// What [`Stack::uninstall`] would do, given the release's newest revision.
    pub(super) async fn foresee(&self, target: &Target, newest: &Value, deep: bool) -> Result<Inventory> {
        let disposal = self.disposal(newest, deep);
        let contents = match disposal {
            Disposal::Delete => self.contents(target, &self.cluster.revisions(target).await?).await,
            _ => Contents::default(),
        };
        as_one(contents.problems).map(|()| inventory_of(target, disposal, &contents.objects, deep))
    }

    /// Removes the release and waits until its pods are gone, or leaves it to its other users.
    pub(super) async fn uninstall(
        &self,
        target: &Target,
        deep: bool,
        patience: Timeouts,
    ) -> Result<Inventory> {
        let (disposal, revisions) = self.withdraw(target).await?;
        let (Disposal::Delete, Some(newest)) = (disposal, revisions.last()) else {
            return Ok(inventory_of(target, disposal, &[], deep));
        };
        if release::has_delete_hooks(newest) {
            tracing::warn!("{target} has delete hooks, which llmd does not run");
        }
        let Contents { objects: contents, mut problems } = self.contents(target, &revisions).await;
        let (key, value) = self.identity.claim_label(self.identity.relation(newest) != Relation::Own);
        let kept = json!({"metadata": {"labels": {key: value, KEEP: "true"}}});
        // From here on they are kept claims like any other, whatever becomes of the release.
        for (claim, _) in contents.iter().filter(|(part, _)| is_claim(part)) {
            problems.extend(self.cluster.patch(claim, &kept).await.err());
        }
        let doomed =
            contents.iter().filter(|(part, object)| fate_of_part(part, object, deep) == Disposal::Delete);
        problems.extend(self.delete_all(doomed, patience).await.err());
        as_one(problems).map_err(|error| error.during(target))?;
        for revision in &revisions {
            let secret = self.cluster.target_of(revision).await?;
            self.cluster.start_deleting(&secret, json!({"uid": revision.uid()})).await?;
        }
        Ok(inventory_of(target, disposal, &contents, deep))
    }

    /// Leaves a shared release, or marks ours as going, so that nobody joins or upgrades what is left of it.
    async fn withdraw(&self, target: &Target) -> Result<(Disposal, Vec<Value>)> {
        despite_races(|_| async {
            let revisions = self.cluster.revisions(target).await?;
            let Some(newest) = revisions.last() else { return Ok((Disposal::NotOurs, revisions)) };
            let disposal = self.disposal(newest, true);
            let labels = match disposal {
                Disposal::Delete => json!({"status": "uninstalling"}),
                Disposal::LeaveToOthers => json!({self.identity.user_label(&target.namespace): null}),
                Disposal::Keep | Disposal::NotOurs => return Ok((disposal, revisions)),
            };
            self.fence().await?;
            self.relabel(newest, labels).await.map(|()| (disposal, revisions))
        })
        .await
    }

    /// Fails if the revision has changed since it was read.
    pub(super) async fn relabel(&self, revision: &Value, labels: Value) -> Result<()> {
        let version = &revision["metadata"]["resourceVersion"];
        let patch = json!({"metadata": {"resourceVersion": version, "labels": labels}});
        self.cluster.patch(&self.cluster.target_of(revision).await?, &patch).await.map(drop)
    }

    /// The release's live objects, then the claims that its StatefulSets made.
    async fn contents(&self, target: &Target, revisions: &[Value]) -> Contents {
        let mut contents = self.cluster.made_by(target, revisions).await;
        match self.claims_of_sets(&contents.objects).await {
            Ok(claims) => contents.objects.extend(claims),
            Err(error) => contents.problems.push(error),
        }
        contents
    }

    async fn claims_of_sets(&self, objects: &[(Target, Value)]) -> Result<Vec<(Target, Value)>> {
        let mut claims = Vec::new();
        for (_, set) in objects.iter().filter(|(_, set)| !set.items("/spec/volumeClaimTemplates").is_empty())
        {
            for claim in self.cluster.list(&self.cluster.query("pvc").await?).await? {
                if made_claim(set, &claim) {
                    claims.push((self.cluster.target_of(&claim).await?, claim));
                }
            }
        }
        Ok(claims)
    }

    /// Tries every object, whatever becomes of the others.
    async fn delete_all(
        &self,
        objects: impl Iterator<Item = &(Target, Value)>,
        patience: Timeouts,
    ) -> Result<()> {
        let (mut problems, mut going) = (Vec::new(), Vec::new());
        for (target, object) in objects {
            match self.cluster.start_deleting(target, json!({"uid": object.uid()})).await {
                Ok(true) if may_need_older_objects(target, object) => {
                    problems.extend(
                        self.cluster.wait_gone(target, Some(object.uid()), patience.left()).await.err(),
                    );
                }
                Ok(true) => going.push((target, object.uid())),
                Ok(false) => {}
                Err(error) if error.kind == Kind::Unreachable => return Err(error),
                Err(error) => problems.push(error),
            }
        }
        let waits =
            going.iter().map(|(target, uid)| self.cluster.wait_gone(target, Some(uid), patience.left()));
        problems.extend(join_all(waits).await.into_iter().filter_map(Result::err));
        as_one(problems)
    }
}

fn as_one(problems: Vec<Error>) -> Result<()> {
    let join = |first: Error, next: Error| Error { message: format!("{first}; {next}"), ..first };
    problems.into_iter().reduce(join).map_or(Ok(()), Err)
}

fn is_claim(target: &Target) -> bool {
    target.resource.is("PersistentVolumeClaim")
}

fn made_claim(set: &Value, claim: &Value) -> bool {
    let is_named_after = |template: &Value| {
        let ordinal = claim.name().strip_prefix(&format!("{}-{}-", template.name(), set.name()));
        ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
    };
    let [set_made, claim_made] = [set, claim].map(|object| object.text("/metadata/creationTimestamp"));
    set["metadata"]["namespace"] == claim["metadata"]["namespace"]
        && claim_made >= set_made
        && set.items("/spec/volumeClaimTemplates").iter().any(is_named_after)
}

fn fate_of_part(target: &Target, object: &Value, deep: bool) -> Disposal {
    // Deleting one of these would take other people's objects with it.
    let holds_others = target.resource.is("Namespace") || target.resource.group() == "apiextensions.k8s.io";
    let asks_to_stay = object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep";
    let stays = if is_claim(target) { !deep } else { holds_others || asks_to_stay };
    if stays { Disposal::Keep } else { Disposal::Delete }
}

/// The release, with its claims and whatever else stays.
fn inventory_of(target: &Target, disposal: Disposal, contents: &[(Target, Value)], deep: bool) -> Inventory {
    let mut inventory = Inventory::default();
    inventory.add(target, disposal);
    for (part, object) in contents {
        let disposal = fate_of_part(part, object, deep);
        if disposal == Disposal::Keep || is_claim(part) {
            inventory.add(part, disposal);
        }
    }
    inventory
}
