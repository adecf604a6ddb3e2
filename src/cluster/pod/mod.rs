//! Work inside one container of one pod: commands, files and logs.

mod attempts;
mod carry;
mod copy;
pub mod exec;
mod follow;
mod input;
mod keep;
mod lines;
pub mod logs;
mod process;
pub(super) mod socket;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use kube::api::ListParams;
use kube::{Api, Client, Resource, ResourceExt};
use tokio::sync::OnceCell;

use super::Cluster;
use crate::error::{Error, Result};

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// A cheap handle. Making one asks the cluster nothing.
#[derive(Clone)]
pub struct Pod {
    cluster: Cluster,
    name: String,
    wanted_container: Option<String>,
    container: Arc<OnceCell<String>>,
}

impl Pod {
    pub fn new(cluster: &Cluster, name: &str, container: Option<String>) -> Self {
        Self {
            cluster: cluster.clone(),
            name: name.into(),
            wanted_container: container,
            container: Arc::default(),
        }
    }

    /// The pods that match a label selector, by name.
    pub async fn matching(
        cluster: &Cluster,
        selector: &str,
        container: Option<String>,
    ) -> Result<BTreeMap<String, Self>> {
        let params = &ListParams::default().labels(selector);
        let objects = cluster.retry(|client| async move { api(cluster, client).list(params).await }).await?;
        let handle = |object: &core::Pod| {
            let container = pick_container(object, container.as_deref())?;
            let pod = Self::new(cluster, &object.name_any(), None);
            Ok((object.name_any(), Self { container: Arc::new(OnceCell::from(container)), ..pod }))
        };
        objects.iter().map(handle).collect()
    }

    async fn object(&self) -> Result<core::Pod> {
        self.cluster.retry(|client| async move { api(&self.cluster, client).get(&self.name).await }).await
    }

    async fn container(&self) -> Result<&str> {
        let pick = async || pick_container(&self.object().await?, self.wanted_container.as_deref());
        Ok(self.container.get_or_try_init(pick).await?)
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "pod/{}", self.name)
    }
}

pub(super) fn api(cluster: &Cluster, client: Client) -> Api<core::Pod> {
    Api::namespaced(client, cluster.namespace())
}

/// Builds requests for the subresources of this namespace's pods.
pub(super) fn requests(cluster: &Cluster) -> kube::core::Request {
    kube::core::Request::new(core::Pod::url_path(&(), Some(cluster.namespace())))
}

/// As kubectl does: the one asked for, else the annotated one, else the first.
fn pick_container(pod: &core::Pod, wanted: Option<&str>) -> Result<String> {
    let mut names: Vec<&str> = Vec::new();
    if let Some(spec) = &pod.spec {
        names.extend(spec.containers.iter().chain(spec.init_containers.iter().flatten()).map(|c| &*c.name));
        names.extend(spec.ephemeral_containers.iter().flatten().map(|container| &*container.name));
    }
    let annotated = pod.annotations().get(DEFAULT_CONTAINER).map(String::as_str);
    let name = wanted.or(annotated.filter(|name| names.contains(name))).or(names.first().copied());
    let name = name.unwrap_or_default();
    if names.contains(&name) {
        return Ok(name.into());
    }
    Err(Error::input(format!("pod/{} has no container `{name}`", pod.name_any())).suggest(name, names))
}
