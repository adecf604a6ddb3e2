//! Tells Kubernetes distributions apart, with whatever rights there are.

use super::Cluster;
use super::fields::Fields;
use crate::error::{Kind, Result};

impl Cluster {
    /// `openshift`, `gke`, `kind`, `minikube` or `kubernetes`.
    pub async fn platform(&self) -> Result<&'static str> {
        if self.version().contains("-gke.") {
            return Ok("gke");
        }
        // Operators install other openshift.io groups on any cluster.
        if self.serves("clusterversions.config.openshift.io").await?
            && self.serves("securitycontextconstraints.security.openshift.io").await?
        {
            return Ok("openshift");
        }
        let context = &self.credentials().context;
        let (kind, minikube) = match self.list(&self.query("nodes").await?).await {
            Ok(nodes) => (
                nodes.iter().any(|node| node.text("/spec/providerID").starts_with("kind://")),
                nodes.iter().any(|node| node.label("minikube.k8s.io/name").is_some()),
            ),
            Err(error) if error.kind == Kind::Forbidden => {
                (context.starts_with("kind-"), context == "minikube")
            }
            Err(error) => return Err(error),
        };
        Ok(match (kind, minikube) {
            (true, _) => "kind",
            (_, true) => "minikube",
            _ => "kubernetes",
        })
    }
}
