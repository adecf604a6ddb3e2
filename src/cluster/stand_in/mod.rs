//! An API server in this process, for `llmd test`. It checks, stores and records objects, and runs no container.

mod controllers;
mod fields;
mod kinds;
mod selectors;
mod store;

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, Mutex};

use http::{Method, Request, Response, StatusCode, header};
use kube::Client;
use kube::client::Body;
use serde_json::{Value, json};

use self::store::{Place, Store};
use crate::sync::lock;

pub const NAME: &str = "stand-in";
/// Nothing is sent there.
pub const SERVER: &str = "https://stand-in.invalid";

type Answer<T> = Result<T, (StatusCode, String)>;

#[derive(Clone)]
pub struct StandIn(Arc<Mutex<Store>>);

impl Default for StandIn {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Store::with_one_node())))
    }
}

impl fmt::Debug for StandIn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(NAME)
    }
}

impl StandIn {
    /// Each write so far, as in `apply deployment/web`.
    pub fn changes(&self) -> Vec<String> {
        lock(&self.0).changes.clone()
    }

    pub fn client(&self) -> Client {
        let stand_in = self.clone();
        let serve = move |request: Request<Body>| {
            let stand_in = stand_in.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect_bytes().await.unwrap_or_default());
                Ok::<_, Infallible>(response(stand_in.answer(&head, body.unwrap_or_default())))
            }
        };
        Client::new(tower::service_fn(serve), "default")
    }

    fn answer(&self, head: &http::request::Parts, body: Value) -> Answer<Value> {
        let mut store = lock(&self.0);
        let query: HashMap<_, _> =
            url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).collect();
        let option = |name| query.get(name).map_or("", |value| &**value);
        let place = match head.uri.path() {
            "/version" => return Ok(kinds::version()),
            "/api" => return Ok(kinds::discovery(&store.kinds(), true)),
            "/apis" => return Ok(kinds::discovery(&store.kinds(), false)),
            path => Place::at(path, &store.kinds())?,
        };
        let media_type = head.headers.get(header::CONTENT_TYPE).and_then(|own| own.to_str().ok());
        let is_kept = option("dryRun").is_empty();
        match (&head.method, place.name.is_empty()) {
            // Nothing changes by itself, and a watch that ends is followed by a fresh list.
            (&Method::GET, true) if option("watch") == "true" => Ok(Value::Null),
            (&Method::GET, true) => {
                Ok(json!({"items": store.list(&place, option("labelSelector"), option("fieldSelector"))}))
            }
            (&Method::GET, false) => store.get(&place).cloned(),
            (&Method::POST, true) => store.create(place, body, is_kept),
            (&Method::PUT, false) => {
                store.get(&place).cloned().and_then(|_| store.put("update", &place, body, is_kept))
            }
            (&Method::PATCH, false) => store.patch(&place, media_type.unwrap_or_default(), body, is_kept),
            (&Method::DELETE, false) => store.delete(&place, &body),
            (method, _) => {
                Err((StatusCode::METHOD_NOT_ALLOWED, format!("the stand-in takes no {method} there")))
            }
        }
    }
}

fn response(answer: Answer<Value>) -> Response<Body> {
    let (code, text) = match answer {
        Ok(Value::Null) => (StatusCode::OK, String::new()),
        Ok(object) => (StatusCode::OK, object.to_string()),
        Err((code, message)) => {
            let status =
                json!({"kind": "Status", "status": "Failure", "code": code.as_u16(), "message": message});
            (code, status.to_string())
        }
    };
    let mut response = Response::new(Body::from(text.into_bytes()));
    *response.status_mut() = code;
    response
}
