//! A query's answer, kept current.

use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use http::Request;
use kube::core::WatchEvent;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::Cluster;
use super::fields::Fields;
use super::kinds::escape;
use super::manifest::tidy;
use super::objects::Query;
use crate::error::Result;
use crate::net::Backoff;

/// A watch that stays silent this long may be dead, and is replaced.
const SILENCE: Duration = Duration::from_secs(30);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));

type Changes = BoxStream<'static, kube::Result<WatchEvent<Value>>>;

impl Cluster {
    /// Everything that matches: now, and again after each change. The stream never ends. However a
    /// watch breaks, a fresh list follows, so only a list that fails under the retry policy is an error.
    pub fn watch(&self, query: Query) -> BoxStream<'static, Result<Vec<Value>>> {
        let watch = Watch { cluster: self.clone(), query, objects: Vec::new(), changes: None, backoff: None };
        stream::unfold(watch, |mut watch| async { Some((watch.next().await, watch)) }).boxed()
    }
}

struct Watch {
    cluster: Cluster,
    query: Query,
    objects: Vec<Value>,
    changes: Option<Changes>,
    /// None while the next list need not wait.
    backoff: Option<Backoff>,
}

impl Watch {
    async fn next(&mut self) -> Result<Vec<Value>> {
        if self.follow().await.is_some() {
            self.backoff = Some(BACKOFF);
        } else {
            self.changes = None;
            match &mut self.backoff {
                Some(backoff) => sleep(backoff.pause()).await,
                None => self.backoff = Some(BACKOFF),
            }
            let (objects, version) = self.cluster.list_with_version(&self.query).await?;
            self.objects = objects;
            self.changes = Some(self.changes_since(&version));
        }
        Ok(self.objects.clone())
    }

    /// Takes in one change, or gives `None` if the watch is over.
    async fn follow(&mut self) -> Option<()> {
        let Ok(change) = timeout(SILENCE, self.changes.as_mut()?.next()).await else {
            self.backoff = None;
            return None;
        };
        match change?.ok()? {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                self.objects.retain(|known| known.name() != object.name());
                self.objects.push(tidy(object));
            }
            WatchEvent::Deleted(object) => self.objects.retain(|known| known.name() != object.name()),
            WatchEvent::Bookmark(_) => {}
            WatchEvent::Error(_) => return None,
        }
        Some(())
    }

    /// Sends nothing until it is polled, so a wait that the list already satisfies costs one request.
    fn changes_since(&self, version: &str) -> Changes {
        let url = format!("{}&watch=true&resourceVersion={}", self.query.url(), escape(version));
        let client = self.cluster.client();
        let changes = async move {
            let request = Request::get(url).body(Vec::new()).map_err(kube::Error::HttpError)?;
            client.request_events(request).await.map(StreamExt::boxed)
        };
        stream::once(changes).try_flatten().boxed()
    }
}
