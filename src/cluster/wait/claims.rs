//! Pure judgements of claims that are not bound.

use serde_json::Value;

use super::pods::{self, Fault, ONE_MORE_TRY, SETTLE};
use crate::cluster::fields::Fields;
use crate::cluster::objects::last_seen;

pub fn is_mounted_by(claim: &Value, pod: &Value) -> bool {
    let names_it = |volume: &Value| volume["persistentVolumeClaim"]["claimName"] == claim.name();
    pod.items("/spec/volumes").iter().any(names_it) || pods::is_controlled_by(claim, pod)
}

/// The claim, its class and the latest word from whoever should bind it.
pub fn problem(claim: &Value, events: &[Value]) -> String {
    let class = match claim.text("/spec/storageClassName") {
        "" => "with no storage class".into(),
        class => format!("of the storage class `{class}`"),
    };
    let cause =
        latest(claim, events).map(|event| format!(": {}", pods::explained(event))).unwrap_or_default();
    format!("the claim `{}`, {class}, is not bound{cause}", claim.name())
}

/// A class that does not exist shows in the claim's events, which need no rights outside the namespace.
/// The grace lets the controller try once more, as a volume made by hand may carry any class's name.
pub fn fault(claim: &Value, events: &[Value]) -> Option<Fault> {
    if latest(claim, events).is_some_and(is_refusal) {
        return Some(Fault { sentence: problem(claim, events), grace: SETTLE, log: None });
    }
    let class = claim.text("/spec/storageClassName");
    let absent = format!("storageclass.storage.k8s.io \"{class}\" not found");
    latest(claim, events).filter(|event| event.text("/message").contains(&absent))?;
    let sentence =
        format!("the claim `{}` asks for the storage class `{class}`, which does not exist", claim.name());
    Some(Fault { sentence, grace: ONE_MORE_TRY, log: None })
}

/// A provisioner that finds fault with the request itself, as with ReadWriteMany on a disk, will do so every time.
fn is_refusal(event: &Value) -> bool {
    let message = event.text("/message").to_lowercase().replace(' ', "");
    let signs = ["invalidargument", "accessmode", "readwrite", "volumecapabilit"];
    event["reason"] == "ProvisioningFailed" && signs.iter().any(|sign| message.contains(sign))
}

/// A refusal stands, though the controller goes on saying that it waits for the provisioner.
fn latest<'a>(claim: &Value, events: &'a [Value]) -> Option<&'a Value> {
    events
        .iter()
        .filter(|event| event["involvedObject"]["uid"] == claim.uid())
        .max_by_key(|event| (is_refusal(event), last_seen(event)))
}
