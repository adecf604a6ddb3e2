//! Pure judgements of workloads, claims and custom resources.

use serde_json::Value;

use super::pods;
use crate::cluster::fields::Fields;
use crate::cluster::kinds::Resource;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Met,
    /// Not yet, with what there is to see.
    Pending(String),
    /// Never, with the reason.
    Failed(String),
}

use Verdict::{Failed, Met, Pending};

pub fn runs_pods(resource: &Resource) -> bool {
    ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"].iter().any(|kind| resource.is(kind))
}

pub fn has_readiness(resource: &Resource) -> bool {
    !resource.is_common() || runs_pods(resource) || resource.is("Pod") || resource.is("PersistentVolumeClaim")
}

/// Whether a status or a condition describes an earlier spec.
pub fn is_stale(object: &Value, report: &Value) -> bool {
    report
        .number("/observedGeneration")
        .is_some_and(|seen| Some(seen) < object.number("/metadata/generation"))
}

pub fn wanted_pods(workload: &Value) -> i64 {
    match workload.text("/kind") {
        "Job" => {
            let at_once = workload.number("/spec/parallelism").unwrap_or(1);
            workload.number("/spec/completions").map_or(at_once, |completions| completions.min(at_once))
        }
        "DaemonSet" => workload.number("/status/desiredNumberScheduled").unwrap_or(0),
        _ => workload.number("/spec/replicas").unwrap_or(1),
    }
}

pub fn ready(resource: &Resource, object: &Value, own_pods: &[&Value]) -> Verdict {
    let phase = object.text("/status/phase");
    if object.is_terminating() {
        Failed("it is being deleted".into())
    } else if resource.is("Pod") {
        match pods::problem(object) {
            None if pods::has_succeeded(object) => Failed("it has already run to its end".into()),
            None => Met,
            Some(_) => Pending(phase.into()),
        }
    } else if resource.is("PersistentVolumeClaim") {
        match phase {
            "Bound" => Met,
            "Lost" => Failed("it has lost its volume".into()),
            _ => Pending("it is not bound".into()),
        }
    } else if resource.is("Job") {
        job_running(object, own_pods)
    } else if runs_pods(resource) {
        rolled_out(object)
    } else {
        condition(
            object,
            if object.condition("Available").is_some() && object.condition("Ready").is_none() {
                "Available"
            } else {
                "Ready"
            },
        )
    }
}

fn rolled_out(workload: &Value) -> Verdict {
    let status = &workload["status"];
    if status["observedGeneration"].is_null() || is_stale(workload, status) {
        return Pending("its controller has not seen it yet".into());
    }
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let wanted = wanted_pods(workload);
    let (total, updated, available) = match workload.text("/kind") {
        "DaemonSet" => {
            (count("currentNumberScheduled"), count("updatedNumberScheduled"), count("numberAvailable"))
        }
        "ReplicaSet" => (count("replicas"), count("replicas"), count("availableReplicas")),
        _ => (count("replicas"), count("updatedReplicas"), count("availableReplicas")),
    };
    // These strategies leave old pods in place on purpose.
    let held_back = match workload.text("/spec/updateStrategy/type") {
        "OnDelete" => wanted,
        _ => workload.number("/spec/updateStrategy/rollingUpdate/partition").unwrap_or(0),
    };
    let old = (total - updated - held_back).max(0);
    match old {
        0 if total == wanted && available >= wanted => Met,
        0 => Pending(format!("{available} of {wanted} pods are ready")),
        _ => Pending(format!("{old} of {total} pods are of an earlier revision")),
    }
}

fn job_running(job: &Value, own_pods: &[&Value]) -> Verdict {
    let started =
        own_pods.iter().filter(|pod| pods::is_running(pod) || pods::has_succeeded(pod)).count() as i64;
    let wanted = wanted_pods(job);
    match job_done(job) {
        Pending(_) if started >= wanted => Met,
        Pending(_) => Pending(format!("{started} of {wanted} pods are running")),
        ended => ended,
    }
}

pub fn scheduled(workload: &Value, own_pods: &[&Value]) -> Verdict {
    let placed = own_pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count() as i64;
    let wanted = wanted_pods(workload);
    match job_done(workload) {
        Pending(_) if placed >= wanted => Met,
        Pending(state) if workload["spec"]["suspend"] == true => Pending(state),
        Pending(_) => Pending(format!("{placed} of {wanted} pods have a node")),
        ended => ended,
    }
}

pub fn done(resource: &Resource, object: &Value) -> Verdict {
    if resource.is("Job") {
        job_done(object)
    } else if pods::has_succeeded(object) {
        Met
    } else {
        Pending(object.text("/status/phase").into())
    }
}

fn job_done(job: &Value) -> Verdict {
    if job.true_condition("Complete").is_some() {
        return Met;
    }
    match job.true_condition("Failed").or_else(|| job.true_condition("FailureTarget")) {
        Some(failure) => Failed(pods::explained(failure)),
        None if job["spec"]["suspend"] == true => Pending("it is suspended".into()),
        None => {
            let count = |field: &str| job["status"][field].as_i64().unwrap_or(0);
            Pending(format!(
                "{} active, {} succeeded, {} failed",
                count("active"),
                count("succeeded"),
                count("failed")
            ))
        }
    }
}

/// `wanted` is a condition's type, or `type=status`.
pub fn condition(object: &Value, wanted: &str) -> Verdict {
    let (name, status) = wanted.split_once('=').unwrap_or((wanted, "True"));
    match object.condition(name) {
        Some(found) if is_stale(object, found) || is_stale(object, &object["status"]) => {
            Pending("its controller has not seen its latest change".into())
        }
        Some(found) if found.text("/status").eq_ignore_ascii_case(status) => Met,
        Some(found) => Pending(
            format!("{name} is {} {}", found.text("/status"), pods::explained(found)).trim_end().into(),
        ),
        None => Pending(format!("it has no condition {name}; {}", status_line(object))),
    }
}

pub fn status_line(object: &Value) -> String {
    const LONGEST: usize = 300;
    match object.get("status").map(Value::to_string) {
        None => "it has no status".into(),
        Some(status) if status.len() <= LONGEST => format!("its status is {status}"),
        Some(status) => format!("its status is {}...", &status[..status.floor_char_boundary(LONGEST)]),
    }
}

/// Whether a ReplicaSet's Deployment has a later revision, or a change that it has yet to act on.
pub fn is_superseded(set: &Value, replica_sets: &[Value], deployments: &[Value]) -> bool {
    let revision = |object: &Value| -> u64 {
        object.text("/metadata/annotations/deployment.kubernetes.io~1revision").parse().unwrap_or_default()
    };
    let mut siblings = replica_sets.iter().filter(|other| other.controller() == set.controller());
    siblings.any(|other| revision(other) > revision(set))
        || deployments.iter().filter(|owner| pods::is_controlled_by(set, owner)).any(|owner| {
            // The Recreate strategy makes the next revision only after the old pods have gone.
            let only_old_pods = owner.number("/status/updatedReplicas").unwrap_or(0) == 0
                && owner.number("/status/replicas").unwrap_or(0) > 0;
            is_stale(owner, &owner["status"]) || revision(owner) > revision(set) || only_old_pods
        })
}

/// Whether a pod belongs to the workload's current revision.
pub fn is_current(pod: &Value, workload: &Value, replica_sets: &[Value]) -> bool {
    let owned = pods::is_controlled_by(pod, workload);
    match workload.text("/kind") {
        // Without the right to see ReplicaSets, pods can be told apart only once no old one is left.
        "Deployment" if replica_sets.is_empty() => {
            pod.label("pod-template-hash").is_some()
                && workload["status"]["updatedReplicas"] == workload["status"]["replicas"]
        }
        "Deployment" => replica_sets
            .iter()
            .any(|set| pods::is_controlled_by(pod, set) && pods::is_controlled_by(set, workload)),
        "StatefulSet" => {
            owned && pod.label("controller-revision-hash") == workload["status"]["updateRevision"].as_str()
        }
        "DaemonSet" => {
            let generation = &workload["metadata"]["annotations"]["deprecated.daemonset.template.generation"];
            owned && pod.label("pod-template-generation") == generation.as_str()
        }
        _ => owned,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_deployment_is_ready_only_when_all_its_pods_are_new_and_available() {
        let verdict = |seen, total, updated, available| {
            rolled_out(&json!({"kind": "Deployment", "metadata": {"generation": 2}, "spec": {"replicas": 2},
                "status": {"observedGeneration": seen, "replicas": total, "updatedReplicas": updated,
                    "availableReplicas": available}}))
        };
        assert_eq!(verdict(2, 2, 2, 2), Met);
        assert_ne!(verdict(1, 2, 2, 2), Met);
        assert_eq!(verdict(2, 3, 2, 2), Pending("1 of 3 pods are of an earlier revision".into()));
        assert_eq!(verdict(2, 2, 2, 1), Pending("1 of 2 pods are ready".into()));
    }

    #[test]
    fn a_replica_set_is_old_from_the_moment_that_its_deployment_changes() {
        let set = json!({"metadata": {"ownerReferences": [{"uid": "d", "controller": true}]}});
        let superseded = |generation, updated| {
            let deployment = json!({"metadata": {"uid": "d", "generation": generation},
                "status": {"observedGeneration": 1, "replicas": 1, "updatedReplicas": updated}});
            is_superseded(&set, &[], &[deployment])
        };
        assert_eq!([superseded(1, 1), superseded(2, 1), superseded(1, 0)], [false, true, true]);
    }

    #[test]
    fn a_condition_about_an_earlier_spec_does_not_count() {
        let object = |seen| {
            json!({"metadata": {"generation": 2},
                "status": {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": seen}]}})
        };
        assert_eq!(condition(&object(2), "ready"), Met);
        assert_ne!(condition(&object(1), "Ready"), Met);
        assert_ne!(condition(&object(2), "Ready=False"), Met);
    }
}
