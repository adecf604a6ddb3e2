//! Which pods are a stack's. Labels can be copied, so owner references are followed, by UID, up to what it recorded.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::Stack;
use super::expiry::is_timer;
use super::identity::{Identity, Relation};
use crate::cluster::Cluster;
use crate::cluster::fields::Fields;
use crate::cluster::helm::release::{self, is_release};
use crate::cluster::kinds::Target;
use crate::error::{Kind, Result};

const LONGEST_CHAIN: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lineage {
    Own,
    /// Of somebody's copy of one of the stack's objects.
    Copy,
    Unrecorded,
}

/// By the UID of a pod's owner, or of a pod that has none.
pub(super) type Lineages = HashMap<String, Lineage>;

pub(super) struct Family<'a> {
    pub cluster: &'a Cluster,
    pub identity: &'a Identity,
    pub recorded: &'a [Target],
}

impl Stack {
    /// Those of the pods that descend from what the stack recorded. If none does, its method may have made them in a
    /// way that leaves no record, so unless `strictly`, only known copies are then left out.
    pub async fn own(&self, pods: Vec<Value>, strictly: bool) -> Result<Vec<Value>> {
        let recorded =
            self.ledger.lock().await.open().await?.map(|record| record.objects.clone()).unwrap_or_default();
        let family = Family { cluster: &self.cluster, identity: &self.identity, recorded: &recorded };
        let mut known = self.lineages.lock().await;
        // The record may have grown since.
        known.retain(|_, lineage| *lineage != Lineage::Unrecorded);
        let lineages = family.lineages(&pods, &mut known).await?;
        let wanted =
            if strictly || lineages.contains(&Lineage::Own) { Lineage::Own } else { Lineage::Unrecorded };
        Ok(pods
            .into_iter()
            .zip(lineages)
            .filter(|(_, lineage)| *lineage == wanted)
            .map(|(pod, _)| pod)
            .collect())
    }
}

impl Family<'_> {
    pub async fn lineages(&self, pods: &[Value], known: &mut Lineages) -> Result<Vec<Lineage>> {
        let mut lineages = Vec::new();
        for pod in pods {
            let key = owner_of(pod).map_or(pod.uid(), |owner| owner.text("/uid"));
            if !known.contains_key(key) {
                known.insert(key.into(), self.lineage(pod).await?);
            }
            lineages.push(known[key]);
        }
        Ok(lineages)
    }

    async fn lineage(&self, pod: &Value) -> Result<Lineage> {
        let (mut object, mut lineage) = (pod.clone(), Lineage::Unrecorded);
        for _ in 0..LONGEST_CHAIN {
            let target = self.cluster.target_of(&object).await?;
            if self.recorded.contains(&target) && self.identity.relation(&object) != Relation::Foreign {
                return Ok(Lineage::Own);
            }
            // A ReplicaSet repeats its Deployment's annotations, so only the last word counts.
            lineage = match self.is_in_release(&target, &object).await? {
                Some(true) => return Ok(Lineage::Own),
                Some(false) => Lineage::Copy,
                None if self.identity.is_copy(&object) => Lineage::Copy,
                None => Lineage::Unrecorded,
            };
            object = match parent(self.cluster, &object).await {
                Ok(Some(parent)) => parent,
                Ok(None) => break,
                Err(error) if error.kind == Kind::Forbidden => return Ok(self.by_name(&object)),
                Err(error) => return Err(error),
            };
        }
        Ok(lineage)
    }

    /// None unless the object says that it is of one of the stack's releases.
    async fn is_in_release(&self, target: &Target, object: &Value) -> Result<Option<bool>> {
        let name = &object["metadata"]["annotations"]["meta.helm.sh/release-name"];
        let named = self.recorded.iter().find(|recorded| is_release(recorded) && *name == recorded.name);
        let Some(release) = named.filter(|_| !target.resource.is("ReplicaSet")) else { return Ok(None) };
        Ok(Some(
            self.cluster.revisions(release).await?.iter().any(|revision| release::names(revision, target)),
        ))
    }

    /// For a user who may not read a pod's owner. Controllers name what they make after it.
    fn by_name(&self, object: &Value) -> Lineage {
        let owner = owner_of(object).map_or("", |owner| owner.text("/name"));
        let workload =
            object.label("pod-template-hash").and_then(|hash| owner.strip_suffix(&format!("-{hash}")));
        let is_recorded = self.recorded.iter().any(|target| target.name == workload.unwrap_or(owner));
        if is_recorded { Lineage::Own } else { Lineage::Unrecorded }
    }
}

/// The object above all of a pod's owners, or the pod itself. None if one of them is going, gone or cannot be read.
pub(super) async fn root(cluster: &Cluster, pod: &Value) -> Option<Value> {
    let mut object = pod.clone();
    for _ in 0..LONGEST_CHAIN {
        if object.is_terminating() && object["kind"] != "Pod" {
            return None;
        } else if owner_of(&object).is_none() {
            return Some(object);
        }
        object = parent(cluster, &object).await.ok()??;
    }
    None
}

/// Whether the controllers above a pod lead to `ancestor`.
pub async fn descends_from(cluster: &Cluster, pod: &Value, ancestor: &Value) -> bool {
    let mut object = pod.clone();
    for _ in 0..LONGEST_CHAIN {
        let Some(owner) = object.controller() else { break };
        if owner["uid"] == ancestor.uid() {
            return true;
        }
        let Ok(Some(above)) = parent(cluster, &object).await else { break };
        object = above;
    }
    false
}

fn owner_of(object: &Value) -> Option<&Value> {
    object
        .controller()
        .or_else(|| object.items("/metadata/ownerReferences").iter().find(|owner| !is_timer(owner)))
}

async fn parent(cluster: &Cluster, object: &Value) -> Result<Option<Value>> {
    let Some(owner) = owner_of(object) else { return Ok(None) };
    let metadata = json!({"name": owner["name"], "namespace": object["metadata"]["namespace"]});
    let named = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "metadata": metadata});
    match cluster.target_of(&named).await {
        // Its kind is no longer served.
        Err(error) if error.kind == Kind::Input => Ok(None),
        target => Ok(cluster.find(&target?).await?.filter(|found| found.uid() == owner["uid"])),
    }
}
