//! Keeps the logs of a stack's pods on this machine as they are written, since a node rotates them and loses pods.

use std::collections::HashMap;
use std::path::PathBuf;

use futures::future::join_all;
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::Stack;
use crate::cluster::fields::Fields;
use crate::cluster::pod::Pod;
use crate::error::Result;

#[derive(Clone, PartialEq, Deserialize)]
pub struct Group {
    role: String,
    selector: String,
}

pub struct LogKeeper {
    pub groups: Vec<Group>,
    pub folder: PathBuf,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

/// One run of a container.
struct Kept {
    restarts: i64,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

struct Keeping {
    stack: Stack,
    groups: Vec<Group>,
    folder: PathBuf,
    stop: CancellationToken,
    /// By the UID of the pod.
    roles: HashMap<String, String>,
    kept: HashMap<PathBuf, Kept>,
}

impl Stack {
    /// Writes `ROLE-POD-CONTAINER.log` in `folder`. A pod counts for the first group that it matches.
    pub async fn keep_logs(&self, groups: Vec<Group>, folder: PathBuf) -> Result<LogKeeper> {
        let stop = CancellationToken::new();
        let mut keeping = Keeping {
            stack: self.clone(),
            groups: groups.clone(),
            folder: folder.clone(),
            stop: stop.clone(),
            roles: HashMap::new(),
            kept: HashMap::new(),
        };
        let mut watches = Vec::new();
        for (number, group) in groups.iter().enumerate() {
            let mut watch = self.cluster.watch(self.cluster.query("pods").await?.labels(&group.selector));
            keeping.take(number, watch.next().await.transpose()?.unwrap_or_default()).await?;
            watches.push(watch.map(move |pods| (number, pods)));
        }
        Ok(LogKeeper { groups, folder, stop, task: tokio::spawn(keeping.run(stream::select_all(watches))) })
    }
}

impl LogKeeper {
    /// Reads each log up to now, and stops.
    pub async fn finish(self) {
        self.stop.cancel();
        let _ = self.task.await;
    }
}

impl Keeping {
    async fn run(mut self, mut changes: impl futures::Stream<Item = (usize, Result<Vec<Value>>)> + Unpin) {
        let stop = self.stop.clone();
        let watching = async {
            while let Some((group, pods)) = changes.next().await {
                if let Err(error) = async { self.take(group, pods?).await }.await {
                    tracing::debug!("cannot look for logs to keep: {error}");
                }
            }
        };
        stop.run_until_cancelled(watching).await;
        join_all(self.kept.into_values().map(|kept| kept.task)).await;
    }

    async fn take(&mut self, group: usize, pods: Vec<Value>) -> Result<()> {
        for pod in self.stack.own(pods, true).await? {
            if !self.roles.contains_key(pod.uid()) {
                let role = self.role(group, &pod).await?;
                crate::secret::learn(&pod["spec"]);
                self.roles.insert(pod.uid().into(), role);
            }
            let statuses =
                ["/status/initContainerStatuses", "/status/containerStatuses"].map(|list| pod.items(list));
            for status in statuses.into_iter().flatten().filter(|status| status["state"]["waiting"].is_null())
            {
                self.keep(&pod, status).await;
            }
        }
        Ok(())
    }

    async fn role(&self, group: usize, pod: &Value) -> Result<String> {
        let cluster = &self.stack.cluster;
        for earlier in &self.groups[..group] {
            let query = cluster.query("pods").await?.labels(&earlier.selector);
            if !cluster.list(&query.fields(&format!("metadata.name={}", pod.name()))).await?.is_empty() {
                return Ok(earlier.role.clone());
            }
        }
        Ok(self.groups[group].role.clone())
    }

    async fn keep(&mut self, pod: &Value, status: &Value) {
        let (container, restarts) =
            (status.text("/name"), status.number("/restartCount").unwrap_or_default());
        let path = self.folder.join(format!("{}-{}-{container}.log", self.roles[pod.uid()], pod.name()));
        if self.kept.get(&path).is_some_and(|kept| kept.restarts >= restarts) {
            return;
        }
        if let Some(earlier) = self.kept.remove(&path) {
            earlier.stop.cancel();
            let _ = earlier.task.await;
            let _ = std::fs::rename(&path, path.with_extension("previous.log"));
        }
        let state = &status["state"];
        let started =
            [state.text("/running/startedAt"), state.text("/terminated/startedAt")].concat().parse().ok();
        let (handle, stop) =
            (Pod::new(&self.stack.cluster, pod.name(), Some(container.into())), self.stop.child_token());
        let task = tokio::spawn(handle.keep_log(path.clone(), started, stop.clone()));
        self.kept.insert(path, Kept { restarts, stop, task });
    }
}
