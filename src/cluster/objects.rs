//! Reading and writing objects of any kind.

use std::time::Duration;

use http::{Method, Request, header};
use serde_json::{Value, json};

use super::Cluster;
use super::fields::Fields;
use super::kinds::{Resource, Target, escape};
use super::manifest::tidy;
use crate::error::{Context, Error, Kind, Result};

const PAGE: usize = 500;
pub(super) const WRITE_OPTIONS: &str = "fieldManager=llmd&fieldValidation=Strict";

/// Some objects of one kind in one namespace.
#[derive(Clone)]
pub struct Query {
    resource: Resource,
    namespace: String,
    labels: String,
    fields: String,
}

impl Query {
    pub fn labels(self, selector: &str) -> Self {
        Self { labels: selector.into(), ..self }
    }

    pub fn fields(self, selector: &str) -> Self {
        Self { fields: selector.into(), ..self }
    }

    pub fn everywhere(self) -> Self {
        Self { resource: Resource { namespaced: false, ..self.resource }, ..self }
    }

    pub(super) fn only(target: &Target) -> Self {
        let name = target.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let (resource, namespace) = (target.resource.clone(), target.namespace.clone());
        Self { resource, namespace, labels: String::new(), fields: format!("metadata.name={name}") }
    }

    pub(super) fn url(&self) -> String {
        let path = self.resource.path(&self.namespace);
        format!("{path}?labelSelector={}&fieldSelector={}", escape(&self.labels), escape(&self.fields))
    }
}

impl Cluster {
    /// Every object of a kind in this namespace.
    pub async fn query(&self, kind: &str) -> Result<Query> {
        let (resource, namespace) = (self.resource(kind).await?, self.namespace().into());
        Ok(Query { resource, namespace, labels: String::new(), fields: String::new() })
    }

    pub async fn get(&self, target: &Target) -> Result<Value> {
        self.find(target).await?.ok_or_else(|| {
            let place = if target.resource.namespaced { " in namespace " } else { "" };
            Error::new(Kind::NotFound, format!("there is no {target}{place}{}", target.namespace))
        })
    }

    pub async fn find(&self, target: &Target) -> Result<Option<Value>> {
        let found = self.send(Method::GET, &target.path(), None).await;
        unless_absent(found).map_err(|error| error.during(format_args!("cannot get {target}")))
    }

    /// What the API server has at a path that is not an object's, such as a node's statistics.
    pub async fn get_raw(&self, path: &str) -> Result<Value> {
        self.send(Method::GET, path, None)
            .await
            .map_err(|error| error.during(format_args!("cannot get {path}")))
    }

    pub async fn list(&self, query: &Query) -> Result<Vec<Value>> {
        Ok(self.list_with_version(query).await?.0)
    }

    pub(super) async fn list_with_version(&self, query: &Query) -> Result<(Vec<Value>, String)> {
        let Resource { api_version, kind, plural, .. } = &query.resource;
        let mut objects = Vec::new();
        let mut next_page = String::new();
        loop {
            let url = format!("{}&limit={PAGE}&continue={}", query.url(), escape(&next_page));
            let page = self.send(Method::GET, &url, None).await;
            let page = page.map_err(|error| error.during(format_args!("cannot list {plural}")))?;
            for item in page.items("/items").iter().filter_map(Value::as_object) {
                // Items of built-in kinds come without these two.
                let types = [("apiVersion".into(), json!(api_version)), ("kind".into(), json!(kind))];
                objects.push(tidy(Value::Object(types.into_iter().chain(item.clone()).collect())));
            }
            next_page = page.text("/metadata/continue").into();
            if next_page.is_empty() {
                return Ok((objects, page.text("/metadata/resourceVersion").into()));
            }
        }
    }

    /// Fails with `Conflict` if the object exists.
    pub(super) async fn create(&self, target: &Target, object: &Value) -> Result<Value> {
        let url = format!("{}?{WRITE_OPTIONS}", target.resource.path(&target.namespace));
        let created = self.send(Method::POST, &url, Some(("application/json", object))).await;
        created.map_err(|error| error.during(format_args!("cannot create {target}")))
    }

    /// Fails with `Conflict` unless the object's `resourceVersion` is still the current one.
    pub(super) async fn replace(&self, target: &Target, object: &Value) -> Result<Value> {
        let url = format!("{}?{WRITE_OPTIONS}", target.path());
        let replaced = self.send(Method::PUT, &url, Some(("application/json", object))).await;
        replaced.map_err(|error| error.during(format_args!("cannot update {target}")))
    }

    /// Deletes an object and waits until it and its pods are gone.
    pub async fn delete(&self, target: &Target, timeout: Duration) -> Result<()> {
        let Some(object) = self.find(target).await? else { return Ok(()) };
        if self.start_deleting(target, json!({"uid": object.uid()})).await? {
            self.wait_gone(target, Some(object.uid()), timeout).await?;
        }
        Ok(())
    }

    pub async fn stop_pod(&self, target: &Target, grace_s: Option<usize>) -> Result<()> {
        let options = json!({"gracePeriodSeconds": grace_s});
        let answer = self.send(Method::DELETE, &target.path(), Some(("application/json", &options))).await;
        unless_absent(answer).map(drop).map_err(|error| error.during(format_args!("cannot delete {target}")))
    }

    /// Asks for a deletion, and tells whether there may be something left to wait for.
    pub(super) async fn start_deleting(&self, target: &Target, preconditions: Value) -> Result<bool> {
        // In the foreground an owner outlasts its pods, so whoever comes next can still see that
        // they are not gone. Kinds that own no pods are spared the garbage collector's round trip.
        let resource = &target.resource;
        let may_own_pods = !resource.is_common() || matches!(resource.group(), "apps" | "batch");
        let policy = if may_own_pods { "Foreground" } else { "Background" };
        let options = json!({"propagationPolicy": policy, "preconditions": preconditions});
        let answer = self.send(Method::DELETE, &target.path(), Some(("application/json", &options))).await;
        let answer =
            unless_absent(answer).map_err(|error| error.during(format_args!("cannot delete {target}")))?;
        tracing::debug!("deleting {target}");
        Ok(answer.is_some_and(|answer| answer["kind"] != "Status"))
    }

    /// The events about an object, oldest first.
    pub async fn events(&self, target: &Target) -> Result<Vec<Value>> {
        let namespace = if target.resource.namespaced { &target.namespace } else { "default" };
        let about =
            format!("involvedObject.kind={},involvedObject.name={}", target.resource.kind, target.name);
        let mut events =
            self.list(&self.in_namespace(namespace).query("events").await?.fields(&about)).await?;
        events.sort_by(|a, b| last_seen(a).cmp(last_seen(b)));
        Ok(events)
    }

    pub(super) async fn send(
        &self,
        method: Method,
        url: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value> {
        self.send_untidied(method, url, body).await.map(tidy)
    }

    /// Leaves `managedFields` in the answer.
    pub(super) async fn send_untidied(
        &self,
        method: Method,
        url: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value> {
        let request = &request(method, url, body)?;
        answer(&self.retry(|client| async move { client.request_text(request.clone()).await }).await?)
    }
}

/// `body` has its media type first.
pub(super) fn request(method: Method, url: &str, body: Option<(&str, &Value)>) -> Result<Request<Vec<u8>>> {
    let request = Request::builder().method(method).uri(url);
    let request = match body {
        Some((format, body)) => request.header(header::CONTENT_TYPE, format).body(body.to_string().into()),
        None => request.body(Vec::new()),
    };
    request.context(Kind::Input, "cannot form the request")
}

pub(super) fn answer(text: &str) -> Result<Value> {
    serde_json::from_str(text).context(Kind::Failed, "the answer is not JSON")
}

/// When an event last happened, in a form that sorts. The old and new event APIs fill different fields.
pub(super) fn last_seen(event: &Value) -> &str {
    let times = ["/series/lastObservedTime", "/lastTimestamp", "/eventTime"].map(|field| event.text(field));
    times.into_iter().find(|time| !time.is_empty()).unwrap_or_default()
}

pub(super) fn unless_absent<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == Kind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
