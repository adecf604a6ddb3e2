//! What an engineer would look at next, attached to a failed wait.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::LogParams;
use serde_json::Value;
use tokio::time::timeout;

use super::pods;
use crate::cluster::Cluster;
use crate::cluster::fields::Fields;
use crate::error::Error;
use crate::secret;

/// With the error itself, these fit a screen.
const LOG_LINES: i64 = 12;
const EVENTS: usize = 5;
const WIDEST_LINE: usize = 300;
/// Past this size the kubelet drops the end of the log, where the last words are, so it is generous.
const LOG_BYTES: i64 = 1 << 20;
/// Evidence is a courtesy, and must not hold up the error.
const PATIENCE: Duration = Duration::from_secs(3);

pub async fn attach(cluster: &Cluster, error: Error, object: Option<&Value>, pod: Option<&Value>) -> Error {
    match gather(cluster, object, pod).await {
        Some(evidence) => error.detail(evidence),
        None => error,
    }
}

pub async fn gather(cluster: &Cluster, object: Option<&Value>, pod: Option<&Value>) -> Option<String> {
    let object = object.filter(|object| pod.is_none_or(|pod| pod.uid() != object.uid()));
    let (log, of_pod, of_object) = tokio::join!(
        timeout(PATIENCE, log_tail(cluster, pod)),
        timeout(PATIENCE, events(cluster, pod)),
        timeout(PATIENCE, events(cluster, object)),
    );
    let sections: Vec<String> = [log, of_pod, of_object].into_iter().flatten().flatten().collect();
    (!sections.is_empty()).then(|| sections.join("\n"))
}

async fn log_tail(cluster: &Cluster, pod: Option<&Value>) -> Option<String> {
    let pod = pod?;
    let (container, previous) = match pods::fault(pod) {
        Some(fault) => fault.log?,
        None => (pod.text("/spec/containers/0/name").into(), false),
    };
    let options = &LogParams {
        container: Some(container.clone()),
        previous,
        tail_lines: Some(LOG_LINES),
        limit_bytes: Some(LOG_BYTES),
        ..LogParams::default()
    };
    let fetch = |client| async move {
        Api::<Pod>::namespaced(client, pod.text("/metadata/namespace")).logs(pod.name(), options).await
    };
    section(&format!("last log lines of `{container}`"), cluster.retry(fetch).await.ok()?.lines())
}

async fn events(cluster: &Cluster, object: Option<&Value>) -> Option<String> {
    let object = object?;
    let target = cluster.target_of(object).await.ok()?;
    let mut events = cluster.events(&target).await.ok()?;
    events.retain(|event| event["involvedObject"]["uid"] == object.uid());
    let latest = &events[events.len().saturating_sub(EVENTS)..];
    section(&format!("events of {target}"), latest.iter().map(pods::explained))
}

fn section(title: &str, lines: impl Iterator<Item = impl AsRef<str>>) -> Option<String> {
    let body: String = lines.map(|line| format!("\n  {}", shortened(line.as_ref()))).collect();
    (!body.is_empty()).then(|| format!("{title}:{body}"))
}

/// A progress bar redraws its line, and an engine logs its whole configuration on one.
fn shortened(line: &str) -> String {
    let last_drawn = line.trim_end().rsplit('\r').next().unwrap_or_default();
    // Half a secret would no longer be recognised.
    let masked = secret::mask(last_drawn).replace('\n', " ");
    match masked.char_indices().nth(WIDEST_LINE) {
        Some((end, _)) => format!("{} ...", &masked[..end]),
        None => masked,
    }
}
