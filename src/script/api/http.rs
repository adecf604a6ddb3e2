//! HTTP requests and port-forwards.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde_json::{Value, json};

use super::cluster::ClusterHandle;
use crate::cluster::http::{Forward, Request, Response, Target};
use crate::error::{Context, Error, Kind, Result};
use crate::load::{Address, is_same_model};
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::{Handle, Word};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

const OPTIONS: &[(&str, &str)] = &[
    ("method", "Default: GET, or POST with `json` or `body`."),
    ("headers", "A map. Values may be secrets."),
    ("json", "A value to send as JSON."),
    ("body", "Text to send as it is."),
    ("timeout", "How long the whole exchange may take. Default: 60s."),
    ("check", "With false, a status of 400 and up is returned and not thrown."),
    (
        "timed",
        "With true, the reply also has `line_ms`: when each line of the body came, in ms after the request.",
    ),
];

impl Handle for Arc<Forward> {
    const NAME: &'static str = "Forward";

    fn describe(&self) -> String {
        self.url()
    }
}

pub fn declare(api: &mut Api) {
    api.topic("HTTP");
    api.handle::<Arc<Forward>>();

    api.declare(
        "http(url)",
        "Sends one request from this machine and returns `status`, `body` (up to 64 MiB) and `json`, \
         which is () unless the body is JSON. It follows no redirect, and uses no proxy for loopback.\n\n\
         Throws `unreachable` if nobody answers or the answer is cut short, `forbidden` for 401 and \
         403, `not_found` for 404, and `failed` for any other status from 400.",
    )
    .options(OPTIONS)
    .option("address", "The IP address to connect to, in place of asking DNS.")
    .example(r#"http("http://127.0.0.1:8000/v1/models").json"#)
    .bind(|call: &Call, url: String| {
        let address = call.option::<String>("address")?.map(|address| address.parse()).transpose();
        let address = address.context(Kind::Input, "http: option `address`")?;
        send(call, &url, |request| call.block_on(request.to_url(&url, address)))
    });

    api.declare(
        "server_url(url)",
        "What a model server's URL means, however much of the path it has: the `root` that /metrics follows, the \
         `base` that /models follows, and the `api` whose path it ends in, which is \"chat\", \"completions\" or ().",
    )
    .example(r#"server_url("http://127.0.0.1:8000/team/v1/chat/completions").root"#)
    .bind(|_: &Call, url: String| Ok(json!(Address::parse(&url)?)));

    api.declare("is_same_model(one, other)", "Whether two names differ at most by the tag `:latest`.")
        .internal()
        .bind(|_: &Call, one: String, other: String| Ok(is_same_model(&one, &other)));

    api.declare(
        "k.http(target, path)",
        "Like `http`, to `svc/NAME:PORT` or `pod/NAME:PORT` through a port-forward. The port is a \
         number or a name, and may be left out if there is only one. A Service with no ready pod, and a \
         refused connection, throw `unreachable`.\n\n\
         An answer proves the Service's selector and target port, but not kube-proxy or a network \
         policy. The server must accept connections on the pod's loopback, as one bound to 0.0.0.0 \
         does.",
    )
    .options(OPTIONS)
    .option("tls_name", "Speak HTTPS, and verify the certificate for this name.")
    .example(r#"cluster().http("svc/web:8000", "/v1/models").json"#)
    .bind(|call: &Call, k: ClusterHandle, target: String, path: String| {
        let (target, tls_name): (Target, _) = (target.parse()?, call.option("tls_name")?);
        send(call, &format!("{target}{path}"), |request| {
            call.block_on(async { request.to_cluster(&k.connected().await?, &target, &path, tls_name).await })
        })
    });

    api.declare(
        "k.forward(target)",
        "Listens on loopback until closed, and takes each connection through a tunnel of its own to a \
         pod that is ready at that moment. A client that closes its sending half ends its connection. \
         The traffic crosses the API server, so do not measure through it.",
    )
    .example(r#"cluster().forward("svc/web:8000").url"#)
    .bind(|call: &Call, k: ClusterHandle, target: String| {
        let target = target.parse()?;
        Ok(Arc::new(call.block_on(async { Forward::open(&k.connected().await?, target).await })?))
    });

    api.declare("forward.url", "Where a forward listens, as in `http://127.0.0.1:40123`.")
        .example(r#"http(cluster().forward("svc/web:8000").url + "/health")"#)
        .bind(|_: &Call, forward: Arc<Forward>| Ok(forward.url()));

    api.declare("forward.close()", "Stops listening and ends every connection.")
        .example(r#"cluster().forward("svc/web:8000").close()"#)
        .bind(|call: &Call, forward: Arc<Forward>| {
            call.host.runtime.block_on(forward.close());
            Ok(())
        });
}

fn send(call: &Call, place: &str, exchange: impl FnOnce(Request) -> Result<Response>) -> Outcome<Value> {
    let (request, check) = (request(call)?, call.option("check")?.unwrap_or(true));
    if request.method != Method::GET && call.dry_run(format_args!("send {} {place}", request.method)) {
        return Ok(json!({ "status": 200, "body": "", "json": null }));
    }
    let response = exchange(request)?;
    let Response { status, body, arrivals, .. } = if check { response.check()? } else { response };
    let mut reply =
        json!({ "status": status, "json": serde_json::from_str::<Value>(&body).ok(), "body": body });
    if call.option("timed")? == Some(true) {
        let of_lines = |(after, lines): (Duration, _)| std::iter::repeat_n(after.as_secs_f64() * 1e3, lines);
        reply["line_ms"] = arrivals.into_iter().flat_map(of_lines).collect();
    }
    Ok(reply)
}

fn request(call: &Call) -> Result<Request> {
    let mut headers = HeaderMap::new();
    for (name, Word(value)) in call.option::<BTreeMap<String, Word>>("headers")?.unwrap_or_default() {
        let action = format!("header `{name}`");
        let mut value = HeaderValue::try_from(value).context(Kind::Input, &action)?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).context(Kind::Input, &action)?, value);
    }
    let body = match (call.option::<Value>("json")?, call.option::<Word>("body")?) {
        (Some(_), Some(_)) => return Err(Error::input("give `json` or `body`, not both")),
        (Some(json), None) => {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            Some(json.to_string())
        }
        (None, body) => body.map(|body| body.0),
    };
    let method = match call.option::<String>("method")? {
        Some(name) => name.to_uppercase().parse().context(Kind::Input, format_args!("`{name}`"))?,
        None if body.is_some() => Method::POST,
        None => Method::GET,
    };
    let timeout = call.option("timeout")?.unwrap_or(DEFAULT_TIMEOUT);
    Ok(Request { method, headers, body: body.unwrap_or_default().into(), timeout })
}
