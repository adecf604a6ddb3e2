//! Applying an object, without ever forcing a field away from another manager.

use std::time::Duration;

use http::Method;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::Cluster;
use super::fields::Fields;
use super::kinds::Target;
use super::manifest::tidy;
use super::objects::{WRITE_OPTIONS, unless_absent};
use super::patch::PatchType;
use crate::error::{Cause, Error, Kind, Result};

pub(super) const MANAGER: &str = "llmd";
const CRD_ESTABLISHED: Duration = Duration::from_secs(60);
/// What names one incarnation of an object, and comes along in `kubectl get -o yaml`.
const INCARNATION: [&str; 4] = ["uid", "resourceVersion", "deletionTimestamp", "deletionGracePeriodSeconds"];
/// A digest of the spec that a pod was made from.
const POD_SPEC: &str = "llmd/pod-spec";

impl Cluster {
    /// A manifest that was exported from an object which is not the one here, as one for a new object.
    pub async fn forget_origin(&self, manifest: &mut Value) -> Result<()> {
        if INCARNATION.iter().all(|field| manifest["metadata"][field].is_null()) {
            return Ok(());
        }
        let live = self.find(&self.target_of(manifest).await?).await?;
        if live.is_none_or(|live| !["", live.uid()].contains(&manifest.uid()))
            && let Some(metadata) = manifest["metadata"].as_object_mut()
        {
            metadata.retain(|field, _| !INCARNATION.contains(&field.as_str()));
        }
        Ok(())
    }

    pub async fn apply(&self, target: &Target, manifest: &Value, server_dry_run: bool) -> Result<Value> {
        let manifest = &as_kubectl_sends(manifest);
        let options = format!("{WRITE_OPTIONS}{}", if server_dry_run { "&dryRun=All" } else { "" });
        let server_side = async |force: bool| {
            let url = format!("{}?{options}&force={force}", target.path());
            self.send(Method::PATCH, &url, Some(("application/apply-patch+yaml", manifest))).await
        };
        let applied = match server_side(false).await {
            Err(error) if error.cause == Some(Cause::OwnPatch) => server_side(true).await,
            Err(error) if error.cause == Some(Cause::UnkeyedItems) => {
                self.write_whole(target, manifest, &options, server_dry_run).await
            }
            applied => applied,
        };
        let applied = applied.map_err(|error| error.during(format_args!("cannot apply {target}")))?;
        tracing::debug!("applied {target}");
        if target.resource.group() == "apiextensions.k8s.io" && !server_dry_run {
            return self.wait_served(target, CRD_ESTABLISHED).await;
        }
        Ok(applied)
    }

    /// Does what a server-side apply would, for a manifest that it refuses and `kubectl apply` takes.
    async fn write_whole(
        &self,
        target: &Target,
        manifest: &Value,
        options: &str,
        dry_run: bool,
    ) -> Result<Value> {
        let mut manifest = manifest.clone();
        if target.resource.is("Pod") {
            let digest = format!("{:x}", Sha256::digest(manifest["spec"].to_string()));
            manifest["metadata"]["annotations"][POD_SPEC] = digest.into();
        }
        let patch = async |options: &str, changes: &Value| {
            let url = format!("{}?{options}", target.path());
            self.send_untidied(Method::PATCH, &url, Some((PatchType::Merge.media_type(), changes))).await
        };
        let written = match unless_absent(self.send_untidied(Method::GET, &target.path(), None).await)? {
            None => {
                manifest["metadata"]["resourceVersion"] = Value::Null;
                let url = format!("{}?{options}", target.resource.path(&target.namespace));
                self.send_untidied(Method::POST, &url, Some(("application/json", &manifest))).await?
            }
            Some(live) => {
                add_removals(&mut manifest, &own_fields(&live));
                // Admission has added to a pod's lists, and they cannot be changed back.
                let digests = [&manifest, &live].map(|pod| pod["metadata"]["annotations"].get(POD_SPEC));
                if digests[0].is_some() && digests[0] == digests[1] {
                    manifest["spec"] = json!({});
                }
                refuse_takeover(&live, &patch(&format!("{WRITE_OPTIONS}&dryRun=All"), &manifest).await?)?;
                patch(options, &manifest).await?
            }
        };
        if dry_run {
            return Ok(tidy(written));
        }
        // Listed as applied, these fields go when a later manifest leaves them out.
        let own = json!({"manager": MANAGER, "operation": "Apply", "apiVersion": target.resource.api_version,
            "fieldsType": "FieldsV1", "fieldsV1": own_fields(&written)});
        let managers: Vec<_> = other_managers(&written).chain([&own]).collect();
        patch(options, &json!({"metadata": {"managedFields": managers}})).await.map(tidy)
    }
}

/// kubectl leaves out a key with no value, and writes 80.0 as 80.
fn as_kubectl_sends(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let given = fields.iter().filter(|(_, value)| !value.is_null());
            given.map(|(key, value)| (key.clone(), as_kubectl_sends(value))).collect()
        }
        Value::Array(items) => items.iter().map(as_kubectl_sends).collect(),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().and_then(|number| number.to_string().parse::<i64>().ok());
            whole.map_or_else(|| value.clone(), Value::from)
        }
        _ => value.clone(),
    }
}

fn other_managers(object: &Value) -> impl Iterator<Item = &Value> {
    object.items("/metadata/managedFields").iter().filter(|entry| entry["manager"] != MANAGER)
}

/// Every field that llmd has set, in the form of `fieldsV1`.
fn own_fields(object: &Value) -> Value {
    fn unite(all: &mut Value, more: &Value) {
        for (key, inner) in more.as_object().into_iter().flatten() {
            if all[key].is_null() {
                all[key] = Map::new().into();
            }
            unite(&mut all[key], inner);
        }
    }
    let mut all = Map::new().into();
    for entry in object.items("/metadata/managedFields").iter().filter(|entry| entry["manager"] == MANAGER) {
        unite(&mut all, &entry["fieldsV1"]);
    }
    all
}

/// Makes a manifest into a merge patch that also removes the `owned` fields which it lacks.
fn add_removals(manifest: &mut Value, owned: &Value) {
    let Value::Object(fields) = manifest else { return };
    for (key, inner) in owned.as_object().into_iter().flatten() {
        // Controllers add to these two, so they lose only the keys that were llmd's.
        let absent =
            if matches!(key.as_str(), "f:labels" | "f:annotations") { json!({}) } else { Value::Null };
        if let Some(key) = key.strip_prefix("f:") {
            add_removals(fields.entry(key).or_insert(absent), inner);
        }
    }
}

/// A write takes over each field that it changes, so another manager's list would be shorter `after` it.
fn refuse_takeover(before: &Value, after: &Value) -> Result<()> {
    let mut others = other_managers(before).filter(|entry| entry["subresource"] != "status");
    match others.find(|entry| !other_managers(after).any(|kept| kept == *entry)) {
        Some(entry) => Err(Error::new(
            Kind::Conflict,
            format!("conflict with {}, whose fields it would change", entry["manager"]),
        )),
        None => Ok(()),
    }
}
