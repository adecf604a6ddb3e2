//! The servers that a simulator passes work on to, as a router or a decode server does.

use bytes::Bytes;
use futures::{StreamExt, future};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::routes::{Refusal, Response, Transfer};
use crate::error::{Context, Error, Kind, Result};

pub struct Upstream {
    client: Client,
    url: Url,
}

impl Upstream {
    pub fn new(url: Url) -> Result<Self> {
        // With no connection kept, a Service picks a pod for each request.
        let client = Client::builder().tls_certs_only([]).no_proxy().pool_max_idle_per_host(0).build();
        Ok(Self { client: client.context(Kind::Failed, "cannot set up HTTP")?, url })
    }

    pub async fn forward(&self, path: &str, body: Bytes) -> Result<Response, Refusal> {
        let reply = self.post(path).header(CONTENT_TYPE, "application/json").body(body).send().await;
        let reply = reply.map_err(bad_gateway)?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        let pieces = reply.bytes_stream().scan((), |(), piece| future::ready(piece.ok()));
        let mut response =
            Response::new(StreamBody::new(pieces.map(|piece| Ok(Frame::data(piece)))).boxed_unsync());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }

    /// As llm-d's routing sidecar does: it asks for one token, and decode gets what the reply says of the cache.
    pub(super) async fn prefill(&self, prompt: &str) -> Result<Transfer, Refusal> {
        let transfer = Transfer { do_remote_decode: true, ..Transfer::default() };
        let ask = json!({ "prompt": prompt, "max_tokens": 1, "kv_transfer_params": transfer });
        let reply = self.post("/v1/completions").json(&ask).send().await;
        let reply = reply.and_then(reqwest::Response::error_for_status).map_err(bad_gateway)?;
        let reply: Value = reply.json().await.map_err(bad_gateway)?;
        Ok(Transfer::deserialize(&reply["kv_transfer_params"]).unwrap_or_default())
    }

    fn post(&self, path: &str) -> RequestBuilder {
        self.client.post(format!("{}{path}", self.url.as_str().trim_end_matches('/')))
    }
}

fn bad_gateway(error: reqwest::Error) -> Refusal {
    (StatusCode::BAD_GATEWAY, Error::from_chain(Kind::Unreachable, &error).message)
}
