//! From `svc/name:port` or `pod/name:port` to the pod and port that answer right now.

use std::fmt;
use std::str::FromStr;

use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Api;
use kube::api::ListParams;
use rand::seq::IndexedRandom;

use crate::cluster::{Cluster, pod};
use crate::error::{Error, Kind, Result};

#[derive(Clone)]
pub struct Target {
    is_service: bool,
    name: String,
    /// A number or a name. It may be left out where there is only one.
    port: Option<String>,
}

pub struct Backend {
    pub pod: String,
    pub port: u16,
    /// The `Host` that a client in the cluster would send.
    pub host: String,
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bad = || {
            Error::input(format!("`{text}` is not a Service or pod"))
                .hint("write svc/NAME:PORT or pod/NAME:PORT")
        };
        let (kind, rest) = text.split_once('/').ok_or_else(bad)?;
        let (name, port) =
            rest.split_once(':').map_or((rest, None), |(name, port)| (name, Some(port.into())));
        let is_service = match &*kind.to_lowercase() {
            "svc" | "service" | "services" => true,
            "po" | "pod" | "pods" => false,
            _ => return Err(bad()),
        };
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.') {
            return Err(bad());
        }
        Ok(Self { is_service, name: name.into(), port })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", if self.is_service { "svc" } else { "pod" }, self.name)?;
        self.port.iter().try_for_each(|port| write!(formatter, ":{port}"))
    }
}

impl Target {
    pub(super) async fn resolve(&self, cluster: &Cluster) -> Result<Backend> {
        if cluster.credentials().stand_in().is_some() {
            return Err(Error::input("the stand-in runs no container, so nothing can answer"));
        }
        if self.is_service { self.resolve_service(cluster).await } else { self.resolve_pod(cluster).await }
    }

    async fn resolve_service(&self, cluster: &Cluster) -> Result<Backend> {
        let namespace = cluster.namespace();
        let own = &ListParams::default().labels(&format!("kubernetes.io/service-name={}", self.name));
        let (service, slices) = tokio::try_join!(
            cluster.retry(|client| async {
                Api::<Service>::namespaced(client, namespace).get(&self.name).await
            }),
            cluster.retry(|client| async {
                Api::<EndpointSlice>::namespaced(client, namespace).list(own).await
            }),
        )?;
        let spec = service.spec.unwrap_or_default();
        if let Some(name) = spec.external_name {
            return Err(Error::input(format!("it is only another name for {name}")).hint("use http(url)"));
        }
        let ports = spec.ports.unwrap_or_default();
        let ports: Vec<_> = ports.into_iter().map(|ServicePort { name, port, .. }| (name, port)).collect();
        let (port_name, number) = self.pick_port(&ports)?;

        let mut ready = Vec::new();
        for slice in &slices {
            let same_name = |name: &Option<String>| name.as_deref().unwrap_or("") == port_name;
            let Some(port) = slice.ports.iter().flatten().find(|port| same_name(&port.name)) else {
                continue;
            };
            let Some(port) = port.port.and_then(|port| u16::try_from(port).ok()) else { continue };
            for endpoint in &slice.endpoints {
                let is_ready = endpoint.conditions.as_ref().and_then(|is| is.ready).unwrap_or(true);
                let pod =
                    endpoint.target_ref.as_ref().filter(|to| is_ready && to.kind.as_deref() == Some("Pod"));
                ready.extend(pod.and_then(|pod| pod.name.clone()).map(|pod| (pod, port)));
            }
        }
        let (pod, port) = ready.choose(&mut rand::rng()).cloned().ok_or_else(|| {
            Error::new(Kind::Unreachable, "the Service has no ready endpoints")
                .hint("wait for its pods, and check that its selector and target port match them")
        })?;
        Ok(Backend { pod, port, host: format!("{}.{namespace}.svc.cluster.local:{number}", self.name) })
    }

    async fn resolve_pod(&self, cluster: &Cluster) -> Result<Backend> {
        let pod = cluster.retry(|client| async { pod::api(cluster, client).get(&self.name).await }).await?;
        let port = match self.port.as_ref().and_then(|port| port.parse().ok()) {
            Some(number @ 1..) => number,
            _ => {
                let containers = pod.spec.into_iter().flat_map(|spec| spec.containers);
                let ports = containers.flat_map(|container| container.ports.unwrap_or_default());
                self.pick_port(&ports.map(|port| (port.name, port.container_port)).collect::<Vec<_>>())?.1
            }
        };
        let phase = pod.status.and_then(|status| status.phase).unwrap_or_default();
        if phase != "Running" {
            return Err(Error::new(Kind::Unreachable, format!("the pod is {phase}, not Running")));
        }
        Ok(Backend { pod: self.name.clone(), port, host: format!("localhost:{port}") })
    }

    /// The name, which may be empty, and the number.
    fn pick_port(&self, ports: &[(Option<String>, i32)]) -> Result<(String, u16)> {
        let found = match (&self.port, ports) {
            (None, [only]) => Some(only),
            (None, _) => None,
            (Some(wanted), _) => ports
                .iter()
                .find(|(name, number)| name.as_ref() == Some(wanted) || number.to_string() == *wanted),
        };
        let found =
            found.and_then(|(name, port)| Some((name.clone().unwrap_or_default(), (*port).try_into().ok()?)));
        found.ok_or_else(|| {
            let numbers: Vec<_> = ports.iter().map(|(_, number)| number.to_string()).collect();
            let declared = if numbers.is_empty() { "none".into() } else { numbers.join(", ") };
            Error::input("no such port").hint(format!("name a port after the colon; it declares: {declared}"))
        })
    }
}
