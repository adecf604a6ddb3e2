//! The server under load: its address, its TLS and the check that it serves the model.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use http::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING, USER_AGENT,
};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::Value;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use url::{Position, Url};

use super::address::is_same_model;
use super::connection::{Connection, Head, NoHead};
use super::exchange::Prompt;
use crate::error::{Cause, Context, Error, Kind, Result};
use crate::net::socket::Socket;
use crate::net::{SIMULATOR_OWNER, tls};
use crate::summary::{Api, excerpt};

const MODEL_LIST_TIMEOUT: Duration = Duration::from_secs(30);
const MODEL_LIST_BYTES: usize = 16 << 20;

pub struct Target {
    /// The `root` and the `base` of the server's address.
    pub url: String,
    pub base: String,
    pub headers: HeaderMap,
    /// What each class adds to them.
    pub class_headers: Vec<HeaderMap>,
    /// The CA certificates to trust, for an https URL.
    pub roots: Vec<CertificateDer<'static>>,
    pub connect_limit: Duration,
}

#[derive(Default)]
pub struct Served {
    pub is_simulated: bool,
    pub context: Option<u64>,
}

pub struct Endpoint {
    url: String,
    base: String,
    /// Resolved once, so that no request waits for DNS.
    addresses: Vec<SocketAddr>,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    /// As they go on the wire: those of no class, and then each class's.
    headers: Vec<Vec<u8>>,
    base_path: String,
    connect_limit: Duration,
}

impl Endpoint {
    pub async fn resolve(target: Target) -> Result<Self> {
        let url = Url::parse(&target.url).context(Kind::Input, &target.url)?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let addresses = lookup_host((host, url.port_or_known_default().unwrap_or_default()))
            .await
            .context(Kind::Unreachable, format_args!("cannot resolve {host}"))?;
        let tls = match url.scheme() {
            "https" => Some((
                tls::connector(target.roots)?,
                ServerName::try_from(host.to_owned()).context(Kind::Input, host)?,
            )),
            _ => None,
        };
        let authority = HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]);
        let mut headers = HeaderMap::from_iter([
            (HOST, authority.context(Kind::Input, &target.url)?),
            (USER_AGENT, HeaderValue::from_static(concat!("llmd/", env!("CARGO_PKG_VERSION")))),
            (ACCEPT, HeaderValue::from_static("*/*")),
            (ACCEPT_ENCODING, HeaderValue::from_static("identity")),
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        ]);
        headers.extend(target.headers);
        let on_the_wire = |own: &HeaderMap| {
            let mut all = headers.clone();
            all.extend(own.clone());
            let sent = all.iter().filter(|(name, _)| ![CONTENT_LENGTH, TRANSFER_ENCODING].contains(name));
            sent.flat_map(|(name, value)| {
                [name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat()
            })
            .collect()
        };
        let base = Url::parse(&target.base).context(Kind::Input, &target.url)?;
        Ok(Self {
            url: target.url.clone(),
            base: target.base.clone(),
            addresses: addresses.collect(),
            tls,
            headers: [&HeaderMap::new()].into_iter().chain(&target.class_headers).map(on_the_wire).collect(),
            base_path: base.path().trim_end_matches('/').into(),
            connect_limit: target.connect_limit,
        })
    }

    /// To the URL, or straight to one `replica` behind it.
    pub async fn connect(&self, replica: Option<SocketAddr>) -> io::Result<Connection> {
        let connecting = async {
            let addresses = if replica.is_some() { replica.as_slice() } else { &self.addresses[..] };
            let socket = Socket::new(TcpStream::connect(addresses).await?)?;
            let wire = socket.wire.clone();
            Ok(match &self.tls {
                Some((tls, name)) => {
                    Connection::new(Box::new(tls.connect(name.clone(), socket).await?), wire)
                }
                None => Connection::new(Box::new(socket), wire),
            })
        };
        let late =
            |_| io::Error::new(io::ErrorKind::TimedOut, format!("no connection in {:?}", self.connect_limit));
        timeout(self.connect_limit, connecting).await.map_err(late)?
    }

    pub async fn complete(&self, connection: &mut Connection, prompt: &Prompt) -> Result<Head, NoHead> {
        let length = format!("content-length: {}\r\n", prompt.body.len());
        connection.send(&self.head("POST", prompt.api.path(), prompt.class, &length), &prompt.body).await
    }

    fn head(&self, method: &str, path: &str, class: Option<usize>, more: &str) -> Vec<u8> {
        let line = [method, " ", &self.base_path, path, " HTTP/1.1\r\n"].concat();
        [line.as_bytes(), &self.headers[class.map_or(0, |class| class + 1)], more.as_bytes(), b"\r\n"]
            .concat()
    }

    /// Words a reply to a completion whose status is not 2xx.
    pub fn refusal(&self, api: Api, status: StatusCode, body: &[u8]) -> String {
        let said = format!("{status}: {}", excerpt(body));
        match (status.as_u16(), api) {
            (404 | 405 | 501, Api::Completions) => {
                format!(
                    "{said} (if the server has only chat, give the URL {}{})",
                    self.base,
                    Api::Chat.path()
                )
            }
            _ => said,
        }
    }

    /// Fails unless the server could serve all of `wanted`. What it returns is of the first.
    /// A new Service or route takes a moment to reach every node, which `patience` allows for.
    pub async fn check_models(&self, wanted: &[&str], patience: Duration) -> Result<Served> {
        let (url, base, give_up) = (&self.url, &self.base, Instant::now() + patience);
        let (status, body) = loop {
            let answer = timeout(MODEL_LIST_TIMEOUT, self.list_models()).await;
            let answer =
                answer.context(Kind::Timeout, format_args!("{base}/models did not answer")).flatten();
            let has_no_route = match &answer {
                Ok((status, _)) => matches!(status.as_u16(), 502..=504),
                Err(error) => error.cause != Some(Cause::Certificate),
            };
            if !has_no_route || Instant::now() >= give_up {
                break answer?;
            }
            sleep(Duration::from_millis(100)).await;
        };
        let listing: Value = serde_json::from_slice(&body).unwrap_or_default();
        let answer = format!("{base}/models answered {status}");
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(Error::new(Kind::Forbidden, answer)
                .detail(excerpt(&body))
                .hint("give the key in LLMD_API_KEY, or as `server.api_key` in the workload"));
        }
        // Some gateways route nothing but completions. The error budget still catches a wrong name.
        let Some(models) = listing["data"].as_array().filter(|_| status.is_success()) else {
            tracing::warn!("{answer} with no list of models, so the model's name is unchecked");
            return Ok(Served::default());
        };
        let entry = |model: &&str| {
            let found =
                models.iter().find(|entry| entry["id"].as_str().is_some_and(|id| is_same_model(id, model)));
            found.ok_or_else(|| {
                Error::new(Kind::NotFound, format!("{url} does not serve the model `{model}`"))
                    .suggest(model, models.iter().filter_map(|entry| entry["id"].as_str()))
            })
        };
        let served = wanted.iter().map(entry).collect::<Result<Vec<_>>>()?[0];
        Ok(Served {
            is_simulated: served["owned_by"] == SIMULATOR_OWNER,
            context: served["max_model_len"].as_u64(),
        })
    }

    async fn list_models(&self) -> Result<(StatusCode, Vec<u8>)> {
        let action = format!("cannot reach {}", self.url);
        let connection = self.connect(None).await.context(Kind::Unreachable, &action);
        let mut connection =
            connection.map_err(|error| error.hint("check the URL, and that the server is up"))?;
        match connection.send(&self.head("GET", "/models", None, ""), &[]).await {
            Ok(head) => Ok((head.status, connection.read_up_to(MODEL_LIST_BYTES).await)),
            Err(NoHead::Malformed(failure)) => {
                Err(Error::new(Kind::Unreachable, failure.message).during(action))
            }
            Err(NoHead::Broken(error)) => Err(error).context(Kind::Unreachable, &action),
        }
    }
}
