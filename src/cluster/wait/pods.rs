//! Pure judgements of pods.

use std::time::Duration;

use serde_json::Value;

use crate::cluster::fields::Fields;

/// Lets the watches of a workload and of its pods catch up with each other.
pub const SETTLE: Duration = Duration::from_secs(1);
/// The kubelet's first back-off is 10 s, so this gives a pull, a start or a look-up one more try.
pub const ONE_MORE_TRY: Duration = Duration::from_secs(25);
/// The kubelet doubles its pause from 0.5 s, so this many tries to mount a volume take 16 s.
const MOUNT_TRIES: i64 = 6;

/// Why a pod is not expected to become ready.
#[derive(Debug, PartialEq)]
pub struct Fault {
    pub sentence: String,
    /// How long the fault may last before the pod counts as doomed.
    pub grace: Duration,
    /// The container whose log tells more, and whether that is the log of its previous run.
    pub log: Option<(String, bool)>,
}

pub fn is_ready(pod: &Value) -> bool {
    pod.true_condition("Ready").is_some() && !pod.is_terminating()
}

pub fn has_failed(pod: &Value) -> bool {
    pod["status"]["phase"] == "Failed"
}

pub fn has_succeeded(pod: &Value) -> bool {
    pod["status"]["phase"] == "Succeeded"
}

pub fn is_running(pod: &Value) -> bool {
    let runs = |container: &Value| container["state"]["running"].is_object();
    pod["status"]["phase"] == "Running" && pod.items("/status/containerStatuses").iter().all(runs)
}

fn containers(pod: &Value) -> impl Iterator<Item = (&'static str, &Value)> {
    let of = |role, field| pod.items(field).iter().map(move |status| (role, status));
    of("init container", "/status/initContainerStatuses").chain(of("container", "/status/containerStatuses"))
}

pub fn fault(pod: &Value) -> Option<Fault> {
    let of_container = containers(pod).filter_map(|(role, status)| container_fault(pod, role, status));
    let of_container = of_container.min_by_key(|fault| fault.grace);
    if !has_failed(pod) {
        return of_container.or_else(|| missing_claim(pod));
    }
    // An eviction or a deadline is the cause, and the containers' exit codes only its effect.
    let of_pod = explained(&pod["status"]);
    let (sentence, log) = match of_container {
        Some(fault) if of_pod.is_empty() => (fault.sentence, fault.log),
        fault => (format!("failed: {of_pod}"), fault.and_then(|fault| fault.log)),
    };
    Some(Fault { sentence, grace: SETTLE, log })
}

/// No autoscaler brings a claim.
fn missing_claim(pod: &Value) -> Option<Fault> {
    let sentence = unschedulable(pod)?;
    let (_, claim) = sentence.split_once("persistentvolumeclaim \"")?;
    claim.contains("\" not found").then_some(Fault { sentence, grace: ONE_MORE_TRY, log: None })
}

/// A missing ConfigMap or Secret shows only in events. Any event of a later step means that it came.
pub fn missing_volume(pod: &Value, events: &[Value]) -> Option<Fault> {
    let own = || events.iter().filter(|event| event["involvedObject"]["uid"] == pod.uid());
    if pod["status"]["phase"] != "Pending"
        || own().any(|event| matches!(event.text("/reason"), "Pulling" | "Pulled"))
    {
        return None;
    }
    let failure = own().find(|event| {
        event["reason"] == "FailedMount"
            && event.text("/message").ends_with("\" not found")
            && event.number("/count") >= Some(MOUNT_TRIES)
    })?;
    Some(Fault { sentence: format!("cannot start: {}", explained(failure)), grace: SETTLE, log: None })
}

fn container_fault(pod: &Value, role: &str, status: &Value) -> Option<Fault> {
    let name = status.text("/name");
    let fault = |what: String, grace, previous: Option<bool>| {
        let log = previous.map(|previous| (name.into(), previous));
        Some(Fault { sentence: format!("{role} `{name}` {what}"), grace, log })
    };
    let (waiting, ended) = (&status["state"]["waiting"], &status["state"]["terminated"]);
    let last = &status["lastState"]["terminated"];
    // vLLM exits with 0 when a worker dies under it.
    let must_stay = role == "container" && pod["spec"]["restartPolicy"] == "Always";
    let crashed = |run: &Value| run.number("/exitCode").is_some_and(|code| code != 0 || must_stay);
    // A restart of the node ends containers for a reason of `Unknown`, through no fault of theirs.
    let crashed_before = crashed(last) && last["reason"] != "Unknown";
    let cannot_start = || format!("cannot start: {}", explained(waiting));
    match waiting.text("/reason") {
        "CrashLoopBackOff" => fault(format!("is in CrashLoopBackOff: it {}", exit(last)), SETTLE, Some(true)),
        "InvalidImageName" | "ErrImageNeverPull" => fault(cannot_start(), SETTLE, None),
        "ErrImagePull"
        | "ImagePullBackOff"
        | "CreateContainerConfigError"
        | "CreateContainerError"
        | "RunContainerError" => fault(cannot_start(), ONE_MORE_TRY, None),
        _ if crashed(ended) => {
            fault(exit(ended), if crashed_before { SETTLE } else { ONE_MORE_TRY }, Some(false))
        }
        _ if crashed_before && status["ready"] != true && ended.is_null() => {
            fault(format!("{} and was restarted", exit(last)), ONE_MORE_TRY, Some(true))
        }
        _ => None,
    }
}

fn exit(run: &Value) -> String {
    // A message of several lines is the end of the log, cut anywhere. The evidence has the log.
    let is_log = run.text("/message").trim().contains('\n');
    let why = if is_log { run.text("/reason").into() } else { explained(run) };
    format!("ended with exit code {} ({why})", run["exitCode"])
}

/// The `reason` and `message` of a state, a condition or an event.
pub fn explained(state: &Value) -> String {
    let parts = [state.text("/reason"), state.text("/message").trim()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

fn unschedulable(pod: &Value) -> Option<String> {
    let scheduled = pod.condition("PodScheduled").filter(|condition| condition["status"] == "False")?;
    Some(format!("is not scheduled: {}", explained(scheduled)))
}

/// What keeps a pod from being ready, as a sentence. `None` for one that is ready or has succeeded.
pub fn problem(pod: &Value) -> Option<String> {
    if is_ready(pod) || has_succeeded(pod) {
        return None;
    }
    let starting = || {
        let (role, status) = containers(pod).find(|(_, status)| status["ready"] != true)?;
        let state = match explained(&status["state"]["waiting"]) {
            reason if reason.is_empty() => "is running but not ready".into(),
            reason => format!("is waiting: {reason}"),
        };
        Some(format!("{role} `{}` {state}", status.text("/name")))
    };
    let state = (pod.is_terminating().then(|| "is terminating".into()))
        .or_else(|| fault(pod).map(|fault| fault.sentence))
        .or_else(|| unschedulable(pod))
        .or_else(starting)
        .unwrap_or_else(|| "is not ready yet".into());
    Some(about(pod, &state))
}

pub fn about(pod: &Value, state: &str) -> String {
    let joint = if state.starts_with("container") || state.starts_with("init") { ":" } else { "" };
    format!("pod {}{joint} {state}", pod.name())
}

pub fn is_controlled_by(object: &Value, owner: &Value) -> bool {
    object.controller().is_some_and(|controller| controller["uid"] == owner.uid())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(container: Value) -> Value {
        json!({"metadata": {"name": "p"}, "status": {"phase": "Running", "containerStatuses": [container]}})
    }

    #[test]
    fn a_missing_volume_dooms_a_pod_only_after_many_tries_and_until_it_is_mounted() {
        let pod = json!({"metadata": {"uid": "p"}, "status": {"phase": "Pending"}});
        let event = |reason, count| json!({"involvedObject": {"uid": "p"}, "reason": reason, "count": count, "message": r#"secret "x" not found"#});
        assert!(missing_volume(&pod, &[event("FailedMount", MOUNT_TRIES)]).is_some());
        assert_eq!(missing_volume(&pod, &[event("FailedMount", MOUNT_TRIES - 1)]), None);
        assert_eq!(missing_volume(&pod, &[event("FailedMount", MOUNT_TRIES), event("Pulling", 1)]), None);
    }

    #[test]
    fn a_fault_that_may_pass_gets_one_more_try() {
        let grace = |reason| fault(&pod(json!({"state": {"waiting": {"reason": reason}}}))).map(|f| f.grace);
        assert_eq!(grace("ErrImagePull"), Some(ONE_MORE_TRY));
        assert_eq!(grace("CreateContainerConfigError"), Some(ONE_MORE_TRY));
        assert_eq!(grace("ImagePullBackOff"), Some(ONE_MORE_TRY));
        assert_eq!(grace("CrashLoopBackOff"), Some(SETTLE));
        assert_eq!(grace("InvalidImageName"), Some(SETTLE));
        assert_eq!(grace("ContainerCreating"), None);
    }

    #[test]
    fn a_slow_server_that_was_killed_is_at_fault_until_it_is_ready() {
        let restarted = |reason, ready| {
            pod(json!({"name": "vllm", "ready": ready, "state": {"running": {}},
                "lastState": {"terminated": {"exitCode": 137, "reason": reason}}}))
        };
        assert_eq!(
            problem(&restarted("OOMKilled", false)).unwrap(),
            "pod p: container `vllm` ended with exit code 137 (OOMKilled) and was restarted"
        );
        assert_eq!(fault(&restarted("OOMKilled", true)), None);
        assert_eq!(fault(&restarted("Unknown", false)), None);
    }

    #[test]
    fn exit_code_0_is_a_fault_only_in_a_container_that_must_stay() {
        let mut ended =
            pod(json!({"name": "a", "state": {"terminated": {"exitCode": 0, "reason": "Completed"}}}));
        ended["spec"]["restartPolicy"] = "Never".into();
        assert_eq!(fault(&ended), None);
        ended["spec"]["restartPolicy"] = "Always".into();
        assert_eq!(fault(&ended).unwrap().sentence, "container `a` ended with exit code 0 (Completed)");
    }

    #[test]
    fn an_eviction_is_named_rather_than_the_exit_code_it_caused() {
        let mut evicted = pod(json!({"name": "a", "state": {"terminated": {"exitCode": 137}}}));
        evicted["status"]["phase"] = "Failed".into();
        evicted["status"]["reason"] = "Evicted".into();
        assert_eq!(problem(&evicted).unwrap(), "pod p failed: Evicted");
    }
}
