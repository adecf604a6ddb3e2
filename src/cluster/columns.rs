//! The cells of a table of objects, by kubectl's rules.

use jiff::Timestamp;
use serde_json::Value;

use super::fields::Fields;
use super::objects::last_seen;
use super::wait::pods;

pub type Column = (&'static str, fn(&Value) -> Option<String>);

pub const OF_OBJECTS: &[Column] = &[
    ("NAMESPACE", |object| text(object, "/metadata/namespace")),
    ("KIND", |object| text(object, "/kind")),
    ("NAME", |object| text(object, "/metadata/name")),
    ("READY", ready),
    ("COMPLETIONS", completions),
    ("STATUS", status),
    ("RESTARTS", restarts),
    ("AGE", |object| age(object.text("/metadata/creationTimestamp"))),
];

pub const OF_EVENTS: &[Column] = &[
    ("NAMESPACE", |event| text(event, "/metadata/namespace")),
    ("LAST SEEN", |event| age(last_seen(event))),
    ("TYPE", |event| text(event, "/type")),
    ("REASON", |event| text(event, "/reason")),
    ("OBJECT", |event| {
        Some(format!(
            "{}/{}",
            text(event, "/involvedObject/kind")?.to_lowercase(),
            event.text("/involvedObject/name")
        ))
    }),
    ("MESSAGE", |event| text(event, "/message")),
];

fn text(object: &Value, pointer: &str) -> Option<String> {
    Some(object.text(pointer).trim()).filter(|text| !text.is_empty()).map(String::from)
}

fn count(object: &Value, pointer: &str) -> i64 {
    object.number(pointer).unwrap_or(0)
}

fn ready(object: &Value) -> Option<String> {
    let (ready, wanted) = match object.text("/kind") {
        "Pod" => {
            let sidecars = object.items("/spec/initContainers").iter().filter(|own| is_sidecar(object, own));
            let runs = |status: &&Value| status["ready"] == true && status["state"]["running"].is_object();
            (
                lasting(object).filter(runs).count() as i64,
                (object.items("/spec/containers").len() + sidecars.count()) as i64,
            )
        }
        "DaemonSet" => {
            (count(object, "/status/numberReady"), count(object, "/status/desiredNumberScheduled"))
        }
        _ => (count(object, "/status/readyReplicas"), object.number("/spec/replicas")?),
    };
    Some(format!("{ready}/{wanted}"))
}

fn completions(job: &Value) -> Option<String> {
    let wanted = job.number("/spec/completions").unwrap_or(1);
    (job["kind"] == "Job").then(|| format!("{}/{wanted}", count(job, "/status/succeeded")))
}

/// `container` is an init container's spec or status.
fn is_sidecar(pod: &Value, container: &Value) -> bool {
    let specs = pod.items("/spec/initContainers");
    specs.iter().any(|own| own["name"] == container["name"] && own["restartPolicy"] == "Always")
}

/// The statuses of a pod's sidecars and containers.
fn lasting(pod: &Value) -> impl Iterator<Item = &Value> {
    let sidecars = pod.items("/status/initContainerStatuses").iter().filter(|status| is_sidecar(pod, status));
    sidecars.chain(pod.items("/status/containerStatuses"))
}

fn restarts(pod: &Value) -> Option<String> {
    let counted: Vec<_> = match initialising(pod) {
        Some(_) => pod.items("/status/initContainerStatuses").iter().collect(),
        None => lasting(pod).collect(),
    };
    (pod["kind"] == "Pod")
        .then(|| counted.iter().map(|status| count(status, "/restartCount")).sum::<i64>().to_string())
}

pub fn status(object: &Value) -> Option<String> {
    let holds = |name: &&str| object.true_condition(name).is_some();
    let condition = || {
        let name = ["Ready", "Available"].into_iter().find(|name| object.condition(name).is_some())?;
        Some(format!("{}{name}", if holds(&name) { "" } else { "Not" }))
    };
    match object.text("/kind") {
        "Pod" => Some(of_pod(object)),
        _ if object.is_terminating() => Some("Terminating".into()),
        "Job" => {
            let states = ["Complete", "Failed", "Suspended", "FailureTarget", "SuccessCriteriaMet"];
            Some(states.into_iter().find(holds).unwrap_or("Running").into())
        }
        "Node" if object["spec"]["unschedulable"] == true => Some(condition()? + ",SchedulingDisabled"),
        _ => text(object, "/status/phase").or_else(condition),
    }
}

fn of_pod(pod: &Value) -> String {
    if pod.is_terminating() && !pods::has_failed(pod) && !pods::has_succeeded(pod) {
        return if pod["status"]["reason"] == "NodeLost" { "Unknown" } else { "Terminating" }.into();
    }
    let containers = pod.items("/status/containerStatuses");
    let reasons = || {
        containers
            .iter()
            .filter_map(|status| text(status, "/state/waiting/reason").or_else(|| ending(status)))
    };
    let gate = pod.condition("PodScheduled").filter(|condition| condition["reason"] == "SchedulingGated");
    let reason = (initialising(pod).or_else(|| reasons().next()))
        .or_else(|| text(gate?, "/reason"))
        .or_else(|| text(pod, "/status/reason"))
        .unwrap_or_else(|| pod.text("/status/phase").into());
    if reason != "Completed" {
        return reason;
    }
    // One container's good end says nothing of the others.
    let some_run =
        containers.iter().any(|status| status["ready"] == true && status["state"]["running"].is_object());
    let failure =
        containers.iter().filter(|status| count(status, "/state/terminated/exitCode") != 0).find_map(ending);
    match (some_run, failure) {
        (true, _) if pod.true_condition("Ready").is_some() => "Running".into(),
        (_, Some(failure)) => failure,
        (true, None) => "NotReady".into(),
        (false, None) => reason,
    }
}

/// What a pod shows while an init container holds it up.
fn initialising(pod: &Value) -> Option<String> {
    let is_done = |status: &Value| {
        status.number("/state/terminated/exitCode") == Some(0)
            || is_sidecar(pod, status) && status["started"] == true
    };
    let all = pod.items("/status/initContainerStatuses");
    let place = all.iter().position(|status| !is_done(status))?;
    let waiting = text(&all[place], "/state/waiting/reason").filter(|reason| reason != "PodInitializing");
    let progress = || format!("{place}/{}", pod.items("/spec/initContainers").len());
    Some(format!("Init:{}", ending(&all[place]).or(waiting).unwrap_or_else(progress)))
}

fn ending(status: &Value) -> Option<String> {
    let code = status.number("/state/terminated/exitCode")?;
    let signal = status.number("/state/terminated/signal").filter(|signal| *signal != 0);
    let numbered = || signal.map_or(format!("ExitCode:{code}"), |signal| format!("Signal:{signal}"));
    Some(text(status, "/state/terminated/reason").unwrap_or_else(numbered))
}

fn age(time: &str) -> Option<String> {
    let seconds = Timestamp::now().duration_since(time.parse().ok()?).as_secs().max(0);
    let (size, unit) = [(86_400, 'd'), (3600, 'h'), (60, 'm')]
        .into_iter()
        .find(|(size, _)| seconds >= 2 * size)
        .unwrap_or((1, 's'));
    Some(format!("{}{unit}", seconds / size))
}
