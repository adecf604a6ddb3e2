//! A release as helm stores it: one Secret for each revision. Reading it needs no helm.

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use futures::future::join_all;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::cluster::fields::Fields;
use crate::cluster::kinds::{Resource, Target};
use crate::error::{Context, Error, Kind, Result};
use crate::yaml;

const API_VERSION: &str = "helm.sh/v3";

/// How a release is named in a stack's record. No API server serves this kind.
pub fn target(namespace: &str, name: &str) -> Result<Target> {
    let (kind, plural) = ("Release".into(), "releases".into());
    Target::new(Resource { api_version: API_VERSION.into(), kind, plural, namespaced: true }, namespace, name)
}

pub fn is_release(target: &Target) -> bool {
    target.resource.api_version == API_VERSION
}

/// Such as `deployed`, `failed` or `pending-install`.
pub fn status(revision: &Value) -> &str {
    revision.label("status").unwrap_or("unknown")
}

/// What helm knows of a revision: `manifest`, `hooks`, and its values as `config`.
pub fn decode(revision: &Value) -> Result<Value> {
    let damaged = format!("helm's secret/{} is damaged", revision.name());
    let text = BASE64_STANDARD.decode(revision.text("/data/release")).context(Kind::Failed, &damaged)?;
    let packed = BASE64_STANDARD.decode(text).context(Kind::Failed, &damaged)?;
    serde_json::from_reader(GzDecoder::new(packed.as_slice())).context(Kind::Failed, &damaged)
}

pub fn has_delete_hooks(revision: &Value) -> bool {
    let on_delete =
        |hook: &Value| hook.items("/events").iter().any(|event| event.text("").ends_with("-delete"));
    decode(revision).is_ok_and(|revision| revision.items("/hooks").iter().any(on_delete))
}

/// Whether the revision lists the object. A copy of one has the release's annotations too.
pub fn names(revision: &Value, target: &Target) -> bool {
    let listed = decode(revision).and_then(|revision| manifests(&revision)).unwrap_or_default();
    listed
        .iter()
        .any(|(manifest, _)| manifest["kind"] == target.resource.kind && manifest.name() == target.name)
}

/// What could be found of a release. One unreadable part must not hide the parts that hold GPUs.
#[derive(Default)]
pub struct Contents {
    pub objects: Vec<(Target, Value)>,
    pub problems: Vec<Error>,
}

impl Cluster {
    /// The release's Secrets, oldest first.
    pub async fn revisions(&self, release: &Target) -> Result<Vec<Value>> {
        let secrets = self.in_namespace(&release.namespace).query("secrets").await?;
        let listed = self.list(&secrets.labels(&format!("owner=helm,name={}", release.name))).await;
        let mut revisions = listed.map_err(|error| error.during(format_args!("cannot read {release}")))?;
        revisions
            .sort_by_key(|revision| revision.label("version").and_then(|number| number.parse::<u64>().ok()));
        Ok(revisions)
    }

    /// The live objects that these revisions made, in the reverse of the order of their making.
    pub async fn made_by(&self, release: &Target, revisions: &[Value]) -> Contents {
        let home = self.in_namespace(&release.namespace);
        let mut contents = Contents::default();
        let mut named: Vec<(Target, bool)> = Vec::new();
        for revision in revisions.iter().rev() {
            let listed = decode(revision).and_then(|revision| manifests(&revision));
            let Ok(listed) = listed.map_err(|error| contents.problems.push(error)) else { continue };
            for (manifest, is_hook) in listed.into_iter().rev() {
                match home.target_of(&manifest).await {
                    Ok(target) if named.iter().any(|(known, _)| *known == target) => {}
                    Ok(target) => named.push((target, is_hook)),
                    // Its kind is no longer served, so there is no such object.
                    Err(Error { kind: Kind::Input, .. }) => {}
                    Err(error) => contents.problems.push(error),
                }
            }
        }
        let live = join_all(named.iter().map(|(target, _)| self.find(target))).await;
        for ((target, is_hook), object) in named.into_iter().zip(live) {
            match object {
                Ok(Some(object)) if belongs(&object, release, is_hook) => {
                    contents.objects.push((target, object))
                }
                Ok(_) => {}
                Err(error) => contents.problems.push(error),
            }
        }
        contents
    }
}

/// The hooks that were started, then the ordinary objects, each with whether it is a hook.
fn manifests(revision: &Value) -> Result<Vec<(Value, bool)>> {
    let started = revision.items("/hooks").iter().filter(|hook| !hook.text("/last_run/phase").is_empty());
    let mut manifests = Vec::new();
    for (holder, is_hook) in started.map(|hook| (hook, true)).chain([(revision, false)]) {
        for document in yaml::parse_manifests(holder.text("/manifest"), "the release's manifest")? {
            let objects = match document["items"].as_array() {
                Some(items) if document.text("/kind").ends_with("List") => items.clone(),
                _ => vec![document],
            };
            let named = objects.into_iter().filter(|object| !object.name().is_empty());
            manifests.extend(named.map(|object| (object, is_hook)));
        }
    }
    Ok(manifests)
}

/// A name in a manifest proves nothing: somebody else may have made that object since.
fn belongs(object: &Value, release: &Target, is_hook: bool) -> bool {
    let notes = &object["metadata"]["annotations"];
    match notes["meta.helm.sh/release-name"].as_str() {
        Some(name) => name == release.name && notes["meta.helm.sh/release-namespace"] == release.namespace,
        None => is_hook && notes["helm.sh/hook"].is_string(),
    }
}
