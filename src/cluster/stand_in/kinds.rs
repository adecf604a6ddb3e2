//! The kinds that the stand-in serves.

use serde_json::{Value, json};

use crate::cluster::fields::Fields;
use crate::cluster::kinds::{COMMON, Resource};

/// Beside the common ones: version, kind, plural, and whether it is namespaced.
const OTHERS: [(&str, &str, &str, bool); 14] = [
    ("v1", "Namespace", "namespaces", false),
    ("v1", "Node", "nodes", false),
    ("v1", "PersistentVolume", "persistentvolumes", false),
    ("v1", "LimitRange", "limitranges", true),
    ("v1", "ResourceQuota", "resourcequotas", true),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false),
    ("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", true),
    ("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", true),
    ("networking.k8s.io/v1", "Ingress", "ingresses", true),
    ("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", true),
    ("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true),
    ("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", false),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", false),
    ("storage.k8s.io/v1", "StorageClass", "storageclasses", false),
];

pub fn version() -> Value {
    json!({"gitVersion": format!("v0.0.0-{}", super::NAME)})
}

/// The built-in kinds, and those of these CRDs.
pub fn served<'a>(definitions: impl Iterator<Item = &'a Value>) -> Vec<Resource> {
    let resource = |(version, kind, plural, namespaced): (&str, &str, &str, bool)| Resource {
        api_version: version.into(),
        kind: kind.into(),
        plural: plural.into(),
        namespaced,
    };
    let common = COMMON.map(|(version, kind, plural, _)| (version, kind, plural, true));
    let custom = definitions.flat_map(|crd| {
        crd.items("/spec/versions").iter().map(move |version| {
            let version = format!("{}/{}", crd.text("/spec/group"), version.text("/name"));
            let (kind, plural) = (crd.text("/spec/names/kind"), crd.text("/spec/names/plural"));
            resource((&version, kind, plural, crd["spec"]["scope"] != "Cluster"))
        })
    });
    common.into_iter().chain(OTHERS).map(resource).chain(custom).collect()
}

pub fn discovery(kinds: &[Resource], of_core: bool) -> Value {
    let group = |kind: &Resource| {
        let scope = if kind.namespaced { "Namespaced" } else { "Cluster" };
        let resources =
            json!([{"resource": kind.plural, "responseKind": {"kind": kind.kind}, "scope": scope}]);
        let version = kind.api_version.rsplit('/').next();
        json!({"metadata": {"name": kind.group()}, "versions": [{"version": version, "resources": resources}]})
    };
    json!({"items": kinds.iter().filter(|kind| kind.group().is_empty() == of_core).map(group).collect::<Vec<_>>()})
}
