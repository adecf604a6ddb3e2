//! The simulator's HTTP interface.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::Incoming;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::engine::Engine;
use super::reply::Reply;

const MAX_BODY_BYTES: usize = 32 << 20;
const DEFAULT_OUTPUT_TOKENS: u32 = 16;

type Body = UnsyncBoxBody<Bytes, Infallible>;
pub(super) type Response = http::Response<Body>;
pub(super) type Refusal = (StatusCode, String);
use crate::net::{SIMULATOR_HEADER, SIMULATOR_OWNER};

#[derive(Deserialize)]
struct Ask {
    model: Option<String>,
    prompt: Option<Prompt>,
    messages: Option<Vec<Message>>,
    max_tokens: Option<u32>,
    max_completion_tokens: Option<u32>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    kv_transfer_params: Option<Transfer>,
}

/// How a request that is split says which half it is, in the words of vLLM's NIXL connector.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Transfer {
    /// Prefill only, for another server to decode.
    pub do_remote_decode: bool,
    /// Another server has prefilled.
    pub do_remote_prefill: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`prompt` must be one text or one list of token ids")]
enum Prompt {
    Text(String),
    Listed([String; 1]),
    Ids(Vec<u32>),
}

#[derive(Deserialize)]
struct Message {
    #[serde(default)]
    content: Value,
}

#[derive(Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

pub async fn answer(
    engine: Arc<Engine>,
    request: Request<Incoming>,
    arrived: Instant,
) -> Result<Response, Infallible> {
    let answered = match (request.method().as_str(), request.uri().path()) {
        ("GET", "/health") => Ok(text(String::new())),
        ("GET", "/metrics") => Ok(text(engine.metrics())),
        ("GET", "/v1/models") => Ok(json_reply(&json!({ "object": "list", "data": [{
            "id": engine.config.model,
            "object": "model",
            "owned_by": SIMULATOR_OWNER,
            "max_model_len": engine.config.max_model_len,
        }] }))),
        ("GET", "/version") => {
            Ok(json_reply(&json!({ "version": concat!("llmd-sim-", env!("CARGO_PKG_VERSION")) })))
        }
        ("POST", "/reset_prefix_cache") => Ok(json_reply(&json!({ "success": engine.reset_cache() }))),
        ("POST", "/v1/completions") => complete(&engine, request, arrived, false).await,
        ("POST", "/v1/chat/completions") => complete(&engine, request, arrived, true).await,
        (method, path) => Err((StatusCode::NOT_FOUND, format!("there is no {method} {path}"))),
    };
    let mut response = answered.unwrap_or_else(|(status, message)| {
        let error = json!({ "message": message, "type": status.canonical_reason(), "code": status.as_u16() });
        let mut response = json_reply(&json!({ "error": error }));
        *response.status_mut() = status;
        response
    });
    response.headers_mut().insert(SIMULATOR_HEADER, HeaderValue::from_static("true"));
    Ok(response)
}

async fn complete(
    engine: &Arc<Engine>,
    request: Request<Incoming>,
    arrived: Instant,
    chat: bool,
) -> Result<Response, Refusal> {
    let config = &engine.config;
    let bad = |message: String| (StatusCode::BAD_REQUEST, message);
    let path = request.uri().path().to_owned();
    let body = Limited::new(request.into_body(), MAX_BODY_BYTES).collect().await;
    let body = body.map_err(|error| bad(error.to_string()))?.to_bytes();
    let ask: Ask = serde_json::from_slice(&body).map_err(|error| bad(error.to_string()))?;
    if let Some(model) = ask.model.filter(|model| *model != config.model) {
        return Err((StatusCode::NOT_FOUND, format!("The model `{model}` does not exist.")));
    }
    if let Some(next) = &config.forward_to {
        return next.forward(&path, body).await;
    }
    let prompt = match (chat, ask.prompt, ask.messages) {
        (false, Some(Prompt::Text(text) | Prompt::Listed([text])), _) => text,
        (false, Some(Prompt::Ids(ids)), _) => ids.iter().map(|id| id.to_string() + " ").collect(),
        (true, _, Some(messages)) => messages.iter().flat_map(Message::texts).collect::<Vec<_>>().join(" "),
        _ => return Err(bad(format!("`{}` is missing", if chat { "messages" } else { "prompt" }))),
    };
    // A word is a token.
    let tokens: Vec<&str> = prompt.split_ascii_whitespace().collect();
    let output = u64::from(ask.max_completion_tokens.or(ask.max_tokens).unwrap_or(DEFAULT_OUTPUT_TOKENS));
    let (total, limit) = (tokens.len() as u64 + output, config.max_model_len);
    if output == 0 {
        return Err(bad("`max_tokens` must be at least 1".into()));
    } else if total > limit.into() {
        return Err(bad(format!("the maximum context length is {limit} tokens, and this needs {total}")));
    }
    let transfer = match (ask.kv_transfer_params, &config.prefill_at) {
        (None, Some(prefiller)) => prefiller.prefill(&prompt).await?,
        (given, _) => given.unwrap_or_default(),
    };
    let mut generation = engine
        .submit(arrived, tokens, output)
        .ok_or_else(|| (StatusCode::TOO_MANY_REQUESTS, "the queue is full".to_owned()))?;
    generation.is_prefilled = transfer.do_remote_prefill;
    let reply = Reply::new(&config.model, chat, generation);
    if ask.stream != Some(true) {
        let mut whole = reply.whole().await;
        if transfer.do_remote_decode {
            whole["kv_transfer_params"] = json!(Transfer { do_remote_prefill: true, ..Transfer::default() });
        }
        return Ok(json_reply(&whole));
    }
    let with_usage = ask.stream_options.is_some_and(|options| options.include_usage == Some(true));
    Ok(respond("text/event-stream", StreamBody::new(reply.streamed(with_usage)).boxed_unsync()))
}

impl Message {
    fn texts(&self) -> impl Iterator<Item = &str> {
        let parts = self.content.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
        self.content.as_str().into_iter().chain(parts)
    }
}

fn text(text: String) -> Response {
    respond("text/plain; version=0.0.4", Full::from(text).boxed_unsync())
}

fn json_reply(value: &Value) -> Response {
    respond("application/json", Full::from(value.to_string()).boxed_unsync())
}

fn respond(content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
