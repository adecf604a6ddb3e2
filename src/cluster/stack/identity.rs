//! A stack's name in labels, and what those labels say about who owns an object.

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::cluster::fields::Fields;
use crate::cluster::manifest::add_labels;
use crate::error::{Error, Result};

pub const STACK: &str = "llmd/stack";
pub const KEEP: &str = "llmd/keep";
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "llmd");
/// The stack's namespace, on an object outside it.
const HOME: &str = "llmd/namespace";
/// A digest of the name that llmd gave an object, which gives a renamed copy away.
const OBJECT: &str = "llmd/object";
const USED_BY: &str = "used-by.llmd/";

/// A DNS label of at most 40 characters that starts with a letter.
pub fn stack_id(name: &str, method: &str) -> String {
    let lower = format!("{name} {method}").to_lowercase();
    let words = lower.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut readable = words.collect::<Vec<_>>().join("-");
    if !readable.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
        readable.insert(0, 's');
    }
    readable.truncate(31);
    format!("{}-{}", readable.trim_end_matches('-'), digest(&format!("{name}\0{method}")))
}

/// For a record that holds neither. Only a name that the id spells out is found.
pub(super) fn name_and_method(id: &str) -> Option<(String, String)> {
    let (readable, _) = id.rsplit_once('-')?;
    let mut splits = readable.match_indices('-').map(|(at, _)| (&readable[..at], &readable[at + 1..]));
    splits
        .find(|(name, method)| stack_id(name, method) == id)
        .map(|(name, method)| (name.into(), method.into()))
}

fn digest(text: &str) -> String {
    Sha256::digest(text).iter().take(4).map(|byte| format!("{byte:02x}")).collect()
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ApplyOptions {
    /// Outlives an ordinary teardown.
    pub keep: bool,
    /// May be used by several stacks, and goes with the last.
    pub share: bool,
}

/// How an object stands to a stack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relation {
    Own,
    /// Made by llmd for sharing.
    Shared {
        used_by_us: bool,
        used_by_others: bool,
    },
    Foreign,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub id: String,
    pub namespace: String,
}

impl Identity {
    /// Labels a manifest bound for `namespace`, which is empty for a kind that has none.
    pub fn mark(&self, manifest: &mut Value, namespace: &str, options: ApplyOptions) -> Result<()> {
        if options.keep && manifest["kind"] != "PersistentVolumeClaim" {
            return Err(Error::input(format!("`keep` is for claims, not for a {}", manifest.text("/kind")))
                .hint("apply it with cluster() if it should outlive the stack"));
        }
        let own = (STACK, self.id.as_str());
        let user = self.user_label(namespace);
        let mut labels = vec![MANAGED_BY, if options.share { (user.as_str(), "true") } else { own }];
        labels.extend(options.keep.then_some((KEEP, "true")));
        if options.share {
            return add_labels(manifest, &labels);
        }
        let home = (namespace != self.namespace).then_some((HOME, self.namespace.as_str()));
        let name = digest(manifest.name());
        labels.extend(home.into_iter().chain([(OBJECT, name.as_str())]));
        add_labels(manifest, &labels)?;

        let built_in = !manifest.text("/apiVersion").contains('.');
        let inherited: Vec<_> = [own].into_iter().chain(home).collect();
        // Kubernetes leaves a StatefulSet's claims behind, so they are kept claims.
        if built_in && let Some(Value::Array(claims)) = manifest.pointer_mut("/spec/volumeClaimTemplates") {
            let labels = [&inherited[..], &[(KEEP, "true")]].concat();
            claims.iter_mut().try_for_each(|claim| add_labels(claim, &labels))?;
        }
        manifest.get_mut("spec").map_or(Ok(()), |spec| mark_pod_templates(spec, &inherited, built_in))
    }

    /// Stacks of one name in two namespaces can share an object that is in neither.
    pub fn user_label(&self, namespace: &str) -> String {
        match namespace == self.namespace {
            true => format!("{USED_BY}{}", self.id),
            false => format!("{USED_BY}{}.{}", self.id, digest(&self.namespace)),
        }
    }

    /// The label that makes something in the stack's namespace its own, or shared by it.
    pub fn claim_label(&self, share: bool) -> (String, &str) {
        if share { (self.user_label(&self.namespace), "true") } else { (STACK.into(), &self.id) }
    }

    pub(super) fn is_only_owner(&self, object: &Value) -> bool {
        self.relation(object) == Relation::Own
    }

    /// Whether it has the stack's label under a name that llmd did not give it.
    pub(super) fn is_copy(&self, object: &Value) -> bool {
        let is_renamed = match object.label(OBJECT) {
            Some(named) => named != digest(object.name()),
            None => object["kind"] != "Pod" && !object.name().starts_with(&self.id),
        };
        self.is_only_owner(object) && is_renamed
    }

    pub fn relation(&self, object: &Value) -> Relation {
        let namespace = object.text("/metadata/namespace");
        if object.label(STACK) == Some(&self.id) && object.label(HOME).unwrap_or(namespace) == self.namespace
        {
            return Relation::Own;
        }
        let labels = object["metadata"]["labels"].as_object().into_iter().flat_map(|labels| labels.keys());
        let users: Vec<&String> = labels.filter(|key| key.starts_with(USED_BY)).collect();
        if users.is_empty() {
            return Relation::Foreign;
        }
        let used_by_us = users.contains(&&self.user_label(namespace));
        Relation::Shared { used_by_us, used_by_others: users.len() > usize::from(used_by_us) }
    }
}

fn mark_pod_templates(value: &mut Value, labels: &[(&str, &str)], built_in: bool) -> Result<()> {
    let Value::Object(fields) = value else { return Ok(()) };
    for (key, child) in fields {
        if !key.to_lowercase().ends_with("template") || !child["spec"]["containers"].is_array() {
            mark_pod_templates(child, labels, built_in)?;
        } else if built_in || child["metadata"]["labels"].is_object() {
            // A custom kind's schema may have no room for labels, unless it is seen to hold some.
            add_labels(child, labels)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::json;

    use super::*;

    #[test]
    fn ids_are_distinct_dns_labels() {
        let long = "x".repeat(99);
        let pairs = [
            ("a-b", "c"),
            ("a", "b-c"),
            ("A_b", "c"),
            ("8b", "c"),
            ("", ""),
            ("模型", ""),
            (&long, "a"),
            (&long, "b"),
        ];
        let ids: HashSet<String> = pairs.iter().map(|(name, method)| stack_id(name, method)).collect();
        assert_eq!(ids.len(), pairs.len());
        let label = regex::Regex::new("^[a-z][a-z0-9-]{0,38}[a-z0-9]$").unwrap();
        assert!(ids.iter().all(|id| label.is_match(id)), "{ids:?}");
    }

    #[test]
    fn a_namesake_in_another_namespace_is_a_stranger() {
        let [here, there] =
            ["here", "there"].map(|namespace| Identity { id: "s".into(), namespace: namespace.into() });
        let marked = |options| {
            let mut role = json!({"kind": "ClusterRole"});
            here.mark(&mut role, "", options).unwrap();
            [here.relation(&role), there.relation(&role)]
        };
        assert_eq!(marked(ApplyOptions::default()), [Relation::Own, Relation::Foreign]);
        assert_eq!(
            marked(ApplyOptions { share: true, keep: false })[1],
            Relation::Shared { used_by_us: false, used_by_others: true }
        );
    }
}
