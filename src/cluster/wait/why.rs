//! What a wait would say of an object, at once.

use std::time::Duration;

use serde_json::Value;

use super::readiness::{self, Verdict};
use super::watcher::Watcher;
use super::{evidence, lingering, pods};
use crate::cluster::Cluster;
use crate::cluster::fields::Fields;
use crate::cluster::kinds::Target;
use crate::cluster::stack::descends_from;
use crate::error::Result;

const PATIENCE: Duration = Duration::from_secs(30);
/// Each costs a request for each of its owners.
const MOST_PODS_TRACED: usize = 20;

impl Cluster {
    /// A sentence, and then its evidence.
    pub async fn why(&self, target: &Target) -> Result<String> {
        let (object, resource) = (self.get(target).await?, &target.resource);
        if object.is_terminating() {
            return Ok(format!("{target} is being deleted: {}", lingering(&object)));
        }
        let conditions = object.items("/status/conditions");
        if !resource.is_common()
            && !conditions.is_empty()
            && ["Ready", "Available"].iter().all(|name| object.condition(name).is_none())
        {
            let line = |own: &Value| {
                format!("\n  {} is {}: {}", own.text("/type"), own.text("/status"), pods::explained(own))
            };
            return Ok(format!(
                "{target} has no condition Ready. It has these:{}",
                conditions.iter().map(line).collect::<String>()
            ));
        }
        let mut watcher = Watcher::of_object(self, target, "to be explained", PATIENCE);
        if resource.is("Service") {
            let Some(selector) = selector_of(&object) else {
                return Ok(format!("{target} has no selector, so no pod stands behind it"));
            };
            watcher.watch_pods(&selector).await?;
        } else if !readiness::has_readiness(resource) {
            return Ok(format!("{target} exists, and a {} is never ready or unready", resource.kind));
        } else if readiness::runs_pods(resource) {
            watcher.watch_pods_of(&object).await?;
        }
        watcher.snapshot.follows_object = resource.is_common() && !resource.is("Service");
        watcher.look().await?;
        if !resource.is_common() && resource.namespaced {
            watcher.snapshot.pods = self.unready_pods_under(&object).await;
        }

        let snapshot = &watcher.snapshot;
        let (object, current) = (snapshot.object.as_ref().unwrap_or(&object), snapshot.current_pods());
        let verdict = match resource.is("Service") {
            true => behind_service(object, &current),
            false => readiness::ready(resource, object, &current),
        };
        let mut causes: Vec<_> =
            snapshot.trouble_signs().into_iter().map(|sign| sign.sentence).take(1).collect();
        causes.extend(snapshot.problems().filter(|problem| !causes.contains(problem)).collect::<Vec<_>>());
        if object["spec"]["paused"] == true {
            causes.push("its rollout is paused".into());
        }
        if readiness::runs_pods(resource) && readiness::wanted_pods(object) == 0 {
            causes.push("it asks for no pods".into());
        }
        let sentence = match verdict {
            Verdict::Met if causes.is_empty() && object.true_condition("Complete").is_some() => {
                return Ok(format!("{target} has succeeded"));
            }
            Verdict::Met if causes.is_empty() => return Ok(format!("{target} is ready")),
            Verdict::Met => format!("{target} is ready, but {}", causes.join("; ")),
            Verdict::Pending(_) if resource.is("Pod") && !causes.is_empty() => causes.join("; "),
            Verdict::Pending(state) | Verdict::Failed(state) => {
                format!("{target} is not ready: {}", [vec![state], causes].concat().join("; "))
            }
        };
        let evidence = evidence::gather(self, Some(object), snapshot.worst_pod()).await;
        Ok([sentence].into_iter().chain(evidence).collect::<Vec<_>>().join("\n"))
    }

    /// An operator's pods carry no label that every operator shares, so their owners are followed.
    async fn unready_pods_under(&self, root: &Value) -> Vec<Value> {
        let listed = async { self.list(&self.query("pods").await?).await }.await.unwrap_or_default();
        let unready = listed.into_iter().filter(|pod| pods::problem(pod).is_some()).take(MOST_PODS_TRACED);
        let traced = unready.map(async |pod| descends_from(self, &pod, root).await.then_some(pod));
        futures::future::join_all(traced).await.into_iter().flatten().collect()
    }
}

fn selector_of(service: &Value) -> Option<String> {
    let labels = service["spec"]["selector"].as_object().filter(|labels| !labels.is_empty())?;
    let terms = labels.iter().map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()));
    Some(terms.collect::<Vec<_>>().join(","))
}

fn behind_service(service: &Value, selected: &[&Value]) -> Verdict {
    match selected.iter().filter(|pod| pods::is_ready(pod)).count() {
        0 if selected.is_empty() => {
            Verdict::Pending(format!("no pod has the labels {}", selector_of(service).unwrap_or_default()))
        }
        0 => Verdict::Pending(format!("0 of {} pods are ready", selected.len())),
        _ => {
            let containers = || {
                selected.iter().flat_map(|pod| {
                    pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers"))
                })
            };
            let is_declared = |name: &str| {
                containers().flat_map(|own| own.items("/ports")).any(|port| port["name"] == name)
            };
            let mut named =
                service.items("/spec/ports").iter().filter_map(|port| port["targetPort"].as_str());
            match named.find(|name| !is_declared(name)) {
                Some(name) => Verdict::Failed(format!("none of its pods has a port named {name}")),
                None => Verdict::Met,
            }
        }
    }
}
