//! From `deploy/web`, or a manifest's `apiVersion` and `kind`, to a path on the API server.

use std::fmt;

use kube::core::discovery::v2::APIGroupDiscoveryList;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Cluster;
use super::fields::Fields;
use crate::error::{Error, Kind, Result};

/// Namespaced kinds that every cluster has, which cost no request: version, kind, plural, short name.
pub(super) const COMMON: [(&str, &str, &str, &str); 14] = [
    ("v1", "Pod", "pods", "po"),
    ("v1", "Service", "services", "svc"),
    ("v1", "ConfigMap", "configmaps", "cm"),
    ("v1", "Secret", "secrets", "secret"),
    ("v1", "ServiceAccount", "serviceaccounts", "sa"),
    ("v1", "PersistentVolumeClaim", "persistentvolumeclaims", "pvc"),
    ("v1", "Event", "events", "ev"),
    ("apps/v1", "Deployment", "deployments", "deploy"),
    ("apps/v1", "ReplicaSet", "replicasets", "rs"),
    ("apps/v1", "StatefulSet", "statefulsets", "sts"),
    ("apps/v1", "DaemonSet", "daemonsets", "ds"),
    ("batch/v1", "Job", "jobs", "job"),
    ("rbac.authorization.k8s.io/v1", "Role", "roles", "role"),
    ("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", "rolebinding"),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Resource {
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn is_common(&self) -> bool {
        COMMON.iter().any(|(version, kind, ..)| self.api_version == *version && self.kind == *kind)
    }

    /// Whether this is the built-in kind of that name, and no custom resource that shares it.
    pub fn is(&self, kind: &str) -> bool {
        self.kind == kind && !self.group().contains('.')
    }

    pub fn path(&self, namespace: &str) -> String {
        let root = if self.group().is_empty() { "api" } else { "apis" };
        let scope =
            if self.namespaced { format!("/namespaces/{}", escape(namespace)) } else { String::new() };
        format!("/{root}/{}{scope}/{}", self.api_version, self.plural)
    }
}

/// One object, whether or not it exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    #[serde(flatten)]
    pub resource: Resource,
    /// Empty for a kind that has no namespace.
    pub namespace: String,
    pub name: String,
}

impl Target {
    pub fn new(resource: Resource, namespace: &str, name: &str) -> Result<Self> {
        if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
            return Err(Error::input(format!("`{name}` cannot be the name of a {}", resource.kind)));
        }
        let namespace = if resource.namespaced { namespace.into() } else { String::new() };
        Ok(Self { resource, namespace, name: name.into() })
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.resource.path(&self.namespace), escape(&self.name))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.resource.kind.to_lowercase(), self.name)
    }
}

pub(super) fn escape(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// A resource with the other names that it answers to.
#[derive(Clone)]
struct Named {
    resource: Resource,
    singular: String,
    short_names: Vec<String>,
}

/// Kinds in the server's order of preference.
#[derive(Clone, Default)]
pub(super) struct Catalogue {
    kinds: Vec<Named>,
    /// Groups whose own server does not answer, so that their kinds are not known.
    broken_groups: Vec<String>,
}

impl Catalogue {
    pub(super) fn common() -> Self {
        let named = |(version, kind, plural, short): (&str, &str, &str, &str)| Named {
            resource: Resource {
                api_version: version.into(),
                kind: kind.into(),
                plural: plural.into(),
                namespaced: true,
            },
            singular: kind.to_lowercase(),
            short_names: vec![short.into()],
        };
        Self { kinds: COMMON.map(named).into(), broken_groups: Vec::new() }
    }

    fn add(&mut self, groups: APIGroupDiscoveryList) {
        for group in groups.items {
            let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            for version in group.versions {
                if version.freshness.as_deref() == Some("Stale") {
                    self.broken_groups.push(name.clone());
                }
                let api_version = format!("{name}/{}", version.version.unwrap_or_default());
                self.kinds.extend(version.resources.into_iter().filter_map(|found| {
                    let resource = Resource {
                        api_version: api_version.trim_start_matches('/').into(),
                        kind: found.response_kind?.kind?,
                        plural: found.resource?,
                        namespaced: found.scope.as_deref() == Some("Namespaced"),
                    };
                    let singular = found.singular_resource.unwrap_or_default();
                    Some(Named { resource, singular, short_names: found.short_names })
                }));
            }
        }
    }

    /// Looks up `name`, `name.group` or `name.version.group`. A full name beats a short one.
    fn find(&self, text: &str) -> Option<Resource> {
        let text = text.to_lowercase();
        let (name, qualifier) = text.split_once('.').unwrap_or((&text, ""));
        let mut in_group = self.kinds.iter().filter(|Named { resource, .. }| {
            let (group, version) =
                resource.api_version.split_once('/').unwrap_or(("", &resource.api_version));
            qualifier.is_empty() || qualifier == group || qualifier == format!("{version}.{group}")
        });
        let by_full_name = in_group.clone().find(|Named { resource, singular, .. }| {
            resource.plural == name || singular == name || resource.kind.eq_ignore_ascii_case(name)
        });
        by_full_name
            .or_else(|| in_group.find(|named| named.short_names.iter().any(|short| short == name)))
            .map(|named| named.resource.clone())
    }

    fn find_exactly(&self, api_version: &str, kind: &str) -> Option<Resource> {
        let mut resources = self.kinds.iter().map(|named| &named.resource);
        resources.find(|resource| resource.api_version == api_version && resource.kind == kind).cloned()
    }

    /// Says that a kind is not served or, if its group is broken, that nobody can tell.
    fn missing(&self, wanted: &str, group: &str) -> Error {
        if self.broken_groups.iter().any(|broken| broken == group) {
            return Error::new(Kind::Unreachable, format!("the API group {group} does not answer"))
                .hint("see `kubectl get apiservices`");
        }
        Error::input(format!("the cluster does not serve the kind `{wanted}`"))
    }
}

impl Cluster {
    /// Resolves a kind as kubectl does: `deploy`, `Deployment`, `deployments.apps`.
    pub async fn resource(&self, kind: &str) -> Result<Resource> {
        self.look_up(|catalogue| catalogue.find(kind)).await?.ok_or_else(|| {
            let catalogue = self.catalogue();
            let (name, group) = kind.split_once('.').unwrap_or((kind, ""));
            let names =
                catalogue.kinds.iter().flat_map(|named| named.short_names.iter().chain([&named.singular]));
            let error = catalogue.missing(kind, group);
            if error.kind != Kind::Input {
                return error;
            }
            error
                .hint("see `kubectl api-resources`; a custom kind needs its CRD installed")
                .suggest(name, names)
        })
    }

    pub async fn serves(&self, kind: &str) -> Result<bool> {
        match self.resource(kind).await {
            Err(error) if error.kind == Kind::Input => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// Resolves `kind/name`.
    pub async fn target(&self, text: &str) -> Result<Target> {
        let (kind, name) = text.split_once('/').ok_or_else(|| {
            Error::input(format!("`{text}` does not name an object"))
                .hint("write kind/name, as in deploy/web")
        })?;
        Target::new(self.resource(kind).await?, self.namespace(), name)
    }

    /// The object that a manifest describes.
    pub async fn target_of(&self, manifest: &Value) -> Result<Target> {
        let (api_version, kind) = (manifest.text("/apiVersion"), manifest.text("/kind"));
        let resource = self.look_up(|catalogue| catalogue.find_exactly(api_version, kind)).await?;
        let resource = resource.ok_or_else(|| {
            let catalogue = self.catalogue();
            let group = api_version.split_once('/').map_or("", |(group, _)| group);
            let error = catalogue.missing(&format!("{kind} in {api_version}"), group);
            match catalogue.find(kind) {
                _ if error.kind != Kind::Input => error,
                Some(served) => error.hint(format!("it serves {} in {}", served.kind, served.api_version)),
                None => error.hint("check its spelling, or install the CRD or operator that provides it"),
            }
        })?;
        let namespace = Some(manifest.text("/metadata/namespace")).filter(|name| !name.is_empty());
        Target::new(resource, namespace.unwrap_or(self.namespace()), manifest.name())
    }

    /// A miss asks the server again, since the kind may have just been installed.
    async fn look_up(&self, find: impl Fn(&Catalogue) -> Option<Resource>) -> Result<Option<Resource>> {
        if let Some(resource) = find(&Catalogue::common()).or_else(|| find(&self.catalogue())) {
            return Ok(Some(resource));
        }
        let (core, groups) = tokio::try_join!(
            self.retry(|client| async move { client.list_core_api_versions_aggregated().await }),
            self.retry(|client| async move { client.list_api_groups_aggregated().await }),
        )
        .map_err(|error| error.during("cannot list the cluster's kinds"))?;
        let mut catalogue = Catalogue::default();
        catalogue.add(core);
        catalogue.add(groups);
        let found = find(&catalogue);
        *self.catalogue() = catalogue;
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_answers_to_every_name_that_kubectl_takes() {
        let catalogue = Catalogue::common();
        for name in ["deploy", "Deployment", "deployments", "deployment.apps", "deployments.v1.apps"] {
            assert_eq!(catalogue.find(name).unwrap().path("a"), "/apis/apps/v1/namespaces/a/deployments");
        }
        assert_eq!(catalogue.find("deployments.example.com"), None);
    }

    #[test]
    fn a_name_cannot_change_the_request() {
        let target = |name| Target::new(Catalogue::common().find("po").unwrap(), "a", name);
        assert_eq!(target("x?watch=1").unwrap().path(), "/api/v1/namespaces/a/pods/x%3Fwatch%3D1");
        assert!(["", "..", "x/exec"].into_iter().all(|name| target(name).is_err()));
    }
}
