//! What a wait has seen so far, and what in it bodes ill.

use std::time::Duration;

use serde_json::Value;

use super::pods::{self, Fault, SETTLE};
use super::{claims, readiness};
use crate::cluster::fields::Fields;
use crate::cluster::objects::last_seen;
use crate::error::Kind;

/// A quota's count lags behind pods that have just gone.
const QUOTA_GRACE: Duration = Duration::from_secs(5);
/// A webhook that is down has refused nothing. Controllers try again with pauses that double.
const WEBHOOK_GRACE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Snapshot {
    pub object: Option<Value>,
    /// Whether `pods` are the object's own, rather than a selector's that the caller gave.
    pub follows_object: bool,
    pub pods: Vec<Value>,
    pub replica_sets: Vec<Value>,
    pub deployments: Vec<Value>,
    /// `FailedCreate` events about the object.
    pub refusals: Vec<Value>,
    /// Events about any pod of the namespace, since they carry no labels to select by.
    pub pod_events: Vec<Value>,
    pub claims: Vec<Value>,
    pub claim_events: Vec<Value>,
}

/// Something that ends the wait if it lasts.
pub struct TroubleSign<'a> {
    /// Stays the same while it lasts.
    pub key: &'a str,
    pub kind: Kind,
    pub sentence: String,
    pub grace: Duration,
    pub pod: Option<&'a Value>,
}

impl Snapshot {
    fn workload(&self) -> Option<&Value> {
        self.object.as_ref().filter(|_| self.follows_object)
    }

    fn is_superseded(&self, set: &Value) -> bool {
        readiness::is_superseded(set, &self.replica_sets, &self.deployments)
    }

    /// The pods that count: not terminating, and not of an earlier revision.
    pub fn current_pods(&self) -> Vec<&Value> {
        let belongs = |pod: &Value| match self.workload() {
            Some(workload) => {
                !readiness::is_stale(workload, &workload["status"])
                    && readiness::is_current(pod, workload, &self.replica_sets)
            }
            None => true,
        };
        if let Some(pod) = self.workload().filter(|object| object["kind"] == "Pod") {
            return vec![pod];
        }
        let counts = |pod: &&Value| {
            !pod.is_terminating()
                && !self
                    .replica_sets
                    .iter()
                    .any(|set| pods::is_controlled_by(pod, set) && self.is_superseded(set))
        };
        self.pods.iter().filter(counts).filter(|pod| belongs(pod)).collect()
    }

    /// The pod that says most about why the wait goes on.
    pub fn worst_pod(&self) -> Option<&Value> {
        let unready = self.current_pods().into_iter().filter(|pod| pods::problem(pod).is_some());
        unready.max_by_key(|pod| (pods::fault(pod).is_some(), pod.text("/metadata/creationTimestamp")))
    }

    pub fn trouble_signs(&self) -> Vec<TroubleSign<'_>> {
        let current = self.current_pods();
        let of_pods = current.iter().filter(|pod| !self.is_retried(pod, &current)).filter_map(|&pod| {
            let fault = pods::fault(pod).or_else(|| pods::missing_volume(pod, &self.pod_events))?;
            let sentence = pods::about(pod, &fault.sentence);
            Some(TroubleSign {
                key: pod.uid(),
                kind: Kind::Failed,
                sentence,
                grace: fault.grace,
                pod: Some(pod),
            })
        });
        let of_claims = self.unbound_claims().filter_map(|claim| {
            let Fault { sentence, grace, .. } = claims::fault(claim, &self.claim_events)?;
            Some(TroubleSign { key: claim.uid(), kind: Kind::Failed, sentence, grace, pod: None })
        });
        of_pods.chain(of_claims).chain(self.refusal(&current)).collect()
    }

    /// What holds the wait up, beyond what its caller has seen.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        let of_claims = self.unbound_claims().map(|claim| claims::problem(claim, &self.claim_events));
        self.worst_pod().and_then(pods::problem).into_iter().chain(of_claims)
    }

    /// Whether a claim may be what holds the wait up.
    pub fn needs_claims(&self) -> bool {
        let has_claim =
            |volume: &Value| volume["persistentVolumeClaim"].is_object() || volume["ephemeral"].is_object();
        let waits = |pod: &&Value| {
            pod["status"]["phase"] == "Pending" && pod.items("/spec/volumes").iter().any(has_claim)
        };
        self.current_pods().iter().any(waits) || self.awaited_claim().is_some()
    }

    fn awaited_claim(&self) -> Option<&Value> {
        self.workload().filter(|object| object["kind"] == "PersistentVolumeClaim")
    }

    fn unbound_claims(&self) -> impl Iterator<Item = &Value> {
        let current = self.current_pods();
        let is_needed = move |claim: &&Value| {
            self.awaited_claim().is_some_and(|awaited| awaited.uid() == claim.uid())
                || current.iter().any(|pod| claims::is_mounted_by(claim, pod))
        };
        self.claims.iter().filter(|claim| claim["status"]["phase"] == "Pending").filter(is_needed)
    }

    /// A failed pod is history if its Job decides what follows, or if its controller has replaced it.
    fn is_retried(&self, pod: &Value, current: &[&Value]) -> bool {
        let is_sibling = |other: &&Value| other.controller() == pod.controller() && !pods::has_failed(other);
        let in_job = self.workload().is_some_and(|workload| workload["kind"] == "Job");
        pods::has_failed(pod) && pod.controller().is_some() && (in_job || current.iter().any(is_sibling))
    }

    /// Admission's reason for not letting a controller create its pods.
    fn refusal(&self, current: &[&Value]) -> Option<TroubleSign<'_>> {
        let of_replica_set = self
            .replica_sets
            .iter()
            .filter(|set| set.number("/spec/replicas") > set.number("/status/replicas"))
            .filter(|set| !self.is_superseded(set))
            .filter(|set| self.workload().is_none_or(|workload| pods::is_controlled_by(set, workload)))
            .chain(self.workload().filter(|_| self.replica_sets.is_empty()))
            .find_map(|object| object.true_condition("ReplicaFailure"));
        let newest_pod = current.iter().map(|pod| pod.text("/metadata/creationTimestamp")).max();
        let lacks_pods =
            self.workload().is_some_and(|workload| readiness::wanted_pods(workload) > current.len() as i64);
        let of_event = (self.refusals.iter().max_by_key(|event| last_seen(event)))
            .filter(|event| lacks_pods && Some(last_seen(event)) >= newest_pod);
        let message = of_replica_set.or(of_event)?.text("/message");
        let grace = if message.contains("quota") {
            // Pods on their way out still count against it.
            self.pods.iter().all(|pod| !pod.is_terminating()).then_some(QUOTA_GRACE)?
        } else if message.contains("failed calling webhook") {
            WEBHOOK_GRACE
        } else if message.contains(r#"serviceaccount "default" not found"#) {
            // A new namespace gets its account a moment later.
            return None;
        } else {
            SETTLE
        };
        let sentence = format!("its pods are refused: {message}");
        Some(TroubleSign { key: "refusal", kind: Kind::Forbidden, sentence, grace, pod: None })
    }
}
