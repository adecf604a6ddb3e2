//! Tells Kubernetes distributions apart, with whatever rights there are.

use serde_json::Value;

use super::Cluster;
use super::fields::Fields;
use crate::error::{Kind, Result};

/// It takes both, since operators install some openshift.io groups on any cluster.
const OPENSHIFT_KINDS: [&str; 2] =
    ["clusterversions.config.openshift.io", "securitycontextconstraints.security.openshift.io"];

impl Cluster {
    pub(super) async fn find_platform(&self) -> Result<&'static str> {
        let mut kinds = Vec::new();
        for kind in OPENSHIFT_KINDS {
            if !self.serves(kind).await? {
                break;
            }
            kinds.push(kind);
        }
        if let Some(platform) = by_api(self.version(), &kinds) {
            return Ok(platform);
        }
        match self.list(&self.query("nodes").await?).await {
            Ok(nodes) => Ok(by_nodes(&nodes)),
            Err(error) if error.kind == Kind::Forbidden => Ok(by_context(&self.credentials().context)),
            Err(error) => Err(error),
        }
    }
}

fn by_api(version: &str, kinds: &[&str]) -> Option<&'static str> {
    if version.contains("-gke.") {
        Some("gke")
    } else {
        OPENSHIFT_KINDS.iter().all(|kind| kinds.contains(kind)).then_some("openshift")
    }
}

fn by_nodes(nodes: &[Value]) -> &'static str {
    if nodes.iter().any(|node| node.text("/spec/providerID").starts_with("kind://")) {
        "kind"
    } else if nodes.iter().any(|node| node.label("minikube.k8s.io/name").is_some()) {
        "minikube"
    } else {
        "kubernetes"
    }
}

fn by_context(context: &str) -> &'static str {
    match context {
        "minikube" => "minikube",
        _ if context.starts_with("kind-") => "kind",
        _ => "kubernetes",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn gke_and_openshift_show_in_the_api_and_a_stray_group_is_neither() {
        assert_eq!(by_api("v1.33.5-gke.1080000", &[]), Some("gke"));
        assert_eq!(by_api("v1.32.8", &OPENSHIFT_KINDS), Some("openshift"));
        assert_eq!(by_api("v1.33.4-eks-e386d34", &[]), None);
        for stray in OPENSHIFT_KINDS {
            assert_eq!(by_api("v1.34.0", &[stray, "routes.route.openshift.io"]), None);
        }
    }

    #[test]
    fn kind_and_minikube_show_in_the_nodes_or_else_the_context() {
        let nodes = [
            json!({"spec": {"providerID": "kind://docker/dev/dev-control-plane"}}),
            json!({"metadata": {"labels": {"minikube.k8s.io/name": "dev"}}}),
            json!({"metadata": {"name": "kind-worker"}, "spec": {"providerID": "aws:///us-east-1a/i-0"}}),
        ];
        let platforms = ["kind", "minikube", "kubernetes"];
        assert_eq!(nodes.map(|node| by_nodes(&[node])), platforms);
        assert_eq!(["kind-dev", "minikube", "kindergarten"].map(by_context), platforms);
    }
}
