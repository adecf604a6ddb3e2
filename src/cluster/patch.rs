//! Changing part of an object.

use http::Method;
use serde_json::Value;

use super::Cluster;
use super::fields::Fields;
use super::kinds::Target;
use super::manifest::tidy;
use super::objects::{WRITE_OPTIONS, answer, request};
use crate::error::{Error, Result};

/// What `kubectl patch --type` takes.
#[derive(Clone, Copy)]
pub enum PatchType {
    /// Lists such as `containers` merge item by item. A custom kind has no such rules, and gets a
    /// merge patch, unless that would wipe fields of a list's item.
    Strategic,
    /// Maps merge, lists are replaced and null removes.
    Merge,
    /// A list of operations.
    Json,
}

impl PatchType {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "strategic" => Ok(Self::Strategic),
            "merge" => Ok(Self::Merge),
            "json" => Ok(Self::Json),
            _ => Err(Error::input(format!("`{name}` is not a type of patch"))
                .suggest(name, ["strategic", "merge", "json"])),
        }
    }

    pub(super) fn media_type(self) -> &'static str {
        match self {
            Self::Strategic => "application/strategic-merge-patch+json",
            Self::Merge => "application/merge-patch+json",
            Self::Json => "application/json-patch+json",
        }
    }
}

impl Cluster {
    /// A merge patch, which every kind takes.
    pub async fn patch(&self, target: &Target, changes: &Value) -> Result<Value> {
        self.patch_as(PatchType::Merge, target, changes).await
    }

    pub async fn patch_as(&self, kind: PatchType, target: &Target, changes: &Value) -> Result<Value> {
        let url = format!("{}?{WRITE_OPTIONS}", target.path());
        let send = |kind: PatchType| self.send(Method::PATCH, &url, Some((kind.media_type(), changes)));
        let patched = async {
            let PatchType::Strategic = kind else { return send(kind).await };
            let request = &request(Method::PATCH, &url, Some((kind.media_type(), changes)))?;
            let strategic = self.retry(|client| async move {
                match client.request_text(request.clone()).await {
                    Err(kube::Error::Api(status)) if status.code == 415 => Ok(None),
                    other => other.map(Some),
                }
            });
            if let Some(text) = strategic.await? {
                return answer(&text).map(tidy);
            }
            if let Some(field) = wiped(&self.get(target).await?, changes) {
                return Err(Error::input(format!("a custom kind's lists are replaced whole, which would remove `{field}`"))
                    .hint(r#"give each item whole, change one field with `type: "json"`, or insist with `type: "merge"`"#));
            }
            send(PatchType::Merge).await
        };
        patched.await.map_err(|error| error.during(format_args!("cannot patch {target}")))
    }
}

/// The first field that a merge patch would take from a named item of a list by not repeating it.
fn wiped(live: &Value, changes: &Value) -> Option<String> {
    changes.as_object()?.iter().find_map(|(key, change)| {
        let Value::Array(items) = change else {
            return Some(format!("{key}.{}", wiped(&live[key], change)?));
        };
        items.iter().filter(|item| item["name"].is_string()).find_map(|item| {
            let before = live[key].as_array()?.iter().find(|before| before["name"] == item["name"])?;
            let field = before.as_object()?.keys().find(|field| item.get(field).is_none())?;
            Some(format!("{key}[{}].{field}", item.text("/name")))
        })
    })
}
