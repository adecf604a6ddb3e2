//! The stacks that a user may see, read without taking a lease.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;

use super::expiry::{is_running, timer_target};
use super::identity::{Identity, Relation, STACK, name_and_method};
use super::ownership::{self, Family, Lineage, Lineages};
use super::record::{LABEL, Record};
use crate::cluster::Cluster;
use crate::cluster::fields::Fields;
use crate::cluster::wait::pods;
use crate::error::{Error, Kind, Result};

#[derive(Serialize)]
pub struct Listed {
    id: String,
    namespace: String,
    name: Option<String>,
    method: Option<String>,
    /// Who the cluster says made it, or else their login.
    owner: Option<String>,
    /// As `login@host`.
    from: Option<String>,
    spec: Option<String>,
    /// None if its pods may not be listed.
    gpus: Option<i64>,
    created: String,
    expires: Option<Timestamp>,
    /// Its timer has run out, and it lists what does not expire.
    expired: bool,
    damaged: bool,
    facts: BTreeMap<String, Value>,
}

pub async fn list(cluster: &Cluster, everywhere: bool) -> Result<Vec<Listed>> {
    let mut by_namespace = BTreeMap::<String, Vec<Value>>::new();
    for record in records(cluster, everywhere).await? {
        by_namespace.entry(record.text("/metadata/namespace").into()).or_default().push(record);
    }
    let mut listed = Vec::new();
    for (namespace, records) in by_namespace {
        let cluster = cluster.in_namespace(&namespace);
        let mut holders = if_allowed(cluster.list(&cluster.query("pods").await?).await)?;
        holders.iter_mut().for_each(|all| all.retain(|pod| gpus(pod) > 0));
        for record in records
            .iter()
            .filter(|record| record.label(LABEL).map(Record::name).as_deref() == Some(record.name()))
        {
            listed.push(describe(&cluster, record, holders.as_deref()).await?);
        }
    }
    Ok(listed)
}

async fn records(cluster: &Cluster, everywhere: bool) -> Result<Vec<Value>> {
    let here = cluster.query("configmaps").await?.labels(LABEL);
    if !everywhere {
        return cluster.list(&here).await;
    }
    if let Some(all) = if_allowed(cluster.list(&here.clone().everywhere()).await)? {
        return Ok(all);
    }
    // OpenShift lists a user's own namespaces as projects.
    let kind = if cluster.serves("projects.project.openshift.io").await? { "projects" } else { "namespaces" };
    let Some(namespaces) = if_allowed(cluster.list(&cluster.query(kind).await?).await)? else {
        tracing::warn!(
            "you may not list namespaces, so these are the stacks of {} only",
            cluster.namespace()
        );
        return cluster.list(&here).await;
    };
    let mut all = Vec::new();
    for namespace in namespaces {
        let there = cluster.in_namespace(namespace.name()).query("configmaps").await?.labels(LABEL);
        all.extend(if_allowed(cluster.list(&there).await)?.into_iter().flatten());
    }
    Ok(all)
}

async fn describe(cluster: &Cluster, config_map: &Value, holders: Option<&[Value]>) -> Result<Listed> {
    let id = config_map.label(LABEL).unwrap_or_default();
    let read = Record::read(config_map);
    let (damaged, record) = (read.is_err(), read.unwrap_or_default());
    let identity = Identity { id: id.into(), namespace: cluster.namespace().into() };
    let family = Family { cluster, identity: &identity, recorded: &record.objects };
    let lineages = if_allowed(family.lineages(holders.unwrap_or_default(), &mut Lineages::new()).await)?;
    let is_own = |(pod, lineage): &(&Value, Lineage)| {
        *lineage == Lineage::Own
            || (*lineage == Lineage::Unrecorded && identity.relation(pod) == Relation::Own)
    };
    let gpus = holders
        .zip(lineages)
        .map(|(pods, lineages)| pods.iter().zip(lineages).filter(is_own).map(|(pod, _)| gpus(pod)).sum());
    let timer = match &record.expiry {
        Some(_) => if_allowed(cluster.find(&timer_target(cluster, id).await?).await)?
            .map(|timer| timer.filter(is_running)),
        None => None,
    };
    let origin = record.origin.as_ref();
    let (name, method) = origin
        .map(|origin| (origin.name.clone(), origin.method.clone()))
        .or_else(|| name_and_method(id))
        .unzip();
    Ok(Listed {
        id: id.into(),
        namespace: identity.namespace.clone(),
        name,
        method,
        owner: origin.map(|origin| origin.user.clone().unwrap_or_else(|| origin.login.clone())),
        from: origin.map(|origin| format!("{}@{}", origin.login, origin.host)),
        spec: origin.and_then(|origin| origin.spec.clone()),
        gpus,
        created: config_map.text("/metadata/creationTimestamp").into(),
        expired: matches!(timer, Some(None)),
        expires: timer.flatten().and_then(|timer| {
            let made: Timestamp = timer.text("/metadata/creationTimestamp").parse().ok()?;
            made.checked_add(SignedDuration::from_secs(timer.number("/spec/activeDeadlineSeconds")?)).ok()
        }),
        damaged,
        facts: record.facts,
    })
}

/// Those that a pod holds on its node, of any vendor, slices included.
pub fn gpus(pod: &Value) -> i64 {
    let is_gpu = |name: &str| {
        name.contains('/') && ["gpu", "mig-", "gaudi", "tpu"].iter().any(|word| name.contains(word))
    };
    let holds = pod["spec"]["nodeName"].is_string() && !pods::has_failed(pod) && !pods::has_succeeded(pod);
    let containers = pod.items("/spec/containers").iter().filter(|_| holds);
    let limits = containers.filter_map(|container| container["resources"]["limits"].as_object()).flatten();
    limits.filter(|(name, _)| is_gpu(name)).filter_map(|(_, count)| count.as_str()?.parse::<i64>().ok()).sum()
}

fn if_allowed<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == Kind::Forbidden => Ok(None),
        other => other.map(Some),
    }
}

/// For a record that cannot be read: the error, with the commands that remove what the stack's labels lead to.
pub(super) async fn with_commands(error: Error, cluster: &Cluster, id: &str) -> Error {
    let identity = Identity { id: id.into(), namespace: cluster.namespace().into() };
    let (mut objects, mut releases) = (Vec::new(), Vec::new());
    for kind in ["pods", "deployments", "statefulsets", "jobs", "services", "configmaps", "secrets"] {
        let labelled =
            async { cluster.list(&cluster.query(kind).await?.labels(&format!("{STACK}={id}"))).await };
        for object in labelled.await.unwrap_or_default() {
            if object.label("owner") == Some("helm") {
                releases.extend(object.label("name").map(String::from));
            } else if let Some(root) = ownership::root(cluster, &object).await
                && !identity.is_copy(&root)
            {
                objects.push(format!("{}/{}", root.text("/kind").to_lowercase(), root.name()));
            }
        }
    }
    objects.push(format!("configmap/{}", Record::name(id)));
    for names in [&mut objects, &mut releases] {
        names.sort();
        names.dedup();
    }
    let namespace = cluster.namespace();
    let helm: String =
        releases.iter().map(|release| format!("\n  helm -n {namespace} uninstall {release}")).collect();
    error.hint(format!(
        "these remove the stack and free its GPUs:{helm}\n  kubectl -n {namespace} delete --ignore-not-found {}",
        objects.join(" ")
    ))
}
