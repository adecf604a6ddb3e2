//! Manifests that somebody else wrote, before they are applied.

use serde_json::{Value, json};

use super::cluster::ClusterHandle;
use crate::cluster::manifest;
use crate::error::Kind;
use crate::script::primitive::{Api, Call};
use crate::yaml;

pub fn declare(api: &mut Api) {
    api.declare(
        "manifest_objects(text, origin)",
        "The objects that `k.apply` would find in a text. Errors name `origin`.",
    )
    .option("others", "The text may be other YAML, such as a spec, which gives no objects.")
    .internal()
    .bind(|call: &Call, text: String, origin: String| {
        let documents = yaml::parse_manifests(&text, &origin)?;
        let is_object =
            |document: &Value| ["apiVersion", "kind"].iter().any(|key| document.get(key).is_some());
        if call.option("others")? == Some(true) && !documents.iter().any(is_object) {
            return Ok(Vec::new());
        }
        Ok(manifest::objects(documents.into()).map_err(|error| error.during(&origin))?)
    });

    api.declare(
        "k.place_of(object)",
        "Where a manifest's object would be: its `target`, and its `namespace`, which is empty for a kind that has none. \
         Returns `()` if the cluster does not serve the kind.",
    )
    .internal()
    .bind(|call: &Call, k: ClusterHandle, object: Value| {
        let found = call.block_on(async {
            match k.connected().await?.target_of(&object).await {
                Err(error) if error.kind == Kind::Input => Ok(None),
                found => found.map(Some),
            }
        })?;
        Ok(found.map(|target| {
            let kind = format!("{}.{}", target.resource.plural, target.resource.group());
            json!({ "target": format!("{}/{}", kind.trim_end_matches('.'), target.name), "namespace": target.namespace })
        }))
    });
}
