//! HTTP from this machine: to a URL, or through a port-forward to a Service or pod.
//!
//! The API server's own proxy is not used: it drops `Authorization`, rewrites bodies, answers 503
//! just as a server might, and cannot reach pods on many private clusters.

mod forward;
mod target;
mod tunnel;

use std::io;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::FutureExt;
use http::header::HOST;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Body;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls;
use tokio_rustls::rustls::pki_types::ServerName;
use url::{Host, Url};

pub use forward::Forward;
pub use target::Target;
use tunnel::Tunnel;

use super::Cluster;
use crate::error::{Context, Error, Kind, Result};
use crate::net::tls;

const LARGEST_BODY: usize = 64 << 20;

pub struct Request {
    pub method: Method,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub timeout: Duration,
}

/// For each piece of a body as it came: how long after the request, and how many lines it ended.
pub type Arrivals = Vec<(Duration, usize)>;

pub struct Response {
    pub status: u16,
    pub body: String,
    pub arrivals: Arrivals,
    description: String,
}

impl Response {
    /// Turns a status of 400 and up into an error. Its kind is never `Unreachable`: somebody answered.
    pub fn check(self) -> Result<Self> {
        let kind = match self.status {
            ..=399 => return Ok(self),
            401 | 403 => Kind::Forbidden,
            404 => Kind::NotFound,
            _ => Kind::Failed,
        };
        let error = Error::new(kind, format!("{} answered HTTP {}", self.description, self.status));
        let excerpt: String = crate::secret::mask(self.body.trim()).chars().take(2000).collect();
        Err(if excerpt.is_empty() { error } else { error.detail(excerpt) })
    }
}

impl Request {
    /// Sends the request once, to a URL. `address` stands in for what DNS says of its host.
    pub async fn to_url(self, url: &str, address: Option<IpAddr>) -> Result<Response> {
        let url =
            Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                Error::input(format!("`{url}` is not an HTTP URL"))
                    .hint("write it as in http://host:8000/path")
            })?;
        // The query and the user's part may hold credentials.
        let description = format!("{} {}{}", self.method, url.origin().ascii_serialization(), url.path());
        let client = match url.scheme() {
            // Loading the trust store takes time, and fails where there is none.
            "http" => reqwest::Client::builder().tls_certs_only([]),
            _ => tls::http_client()?,
        };
        let mut client = client.redirect(reqwest::redirect::Policy::none());
        if is_this_machine(&url) {
            client = client.no_proxy();
        }
        if let Some((host, address)) = url.host_str().zip(address) {
            client = client.resolve(host, (address, 0).into());
        }
        let client = client.build().context(Kind::Failed, &description)?;
        let exchange = async {
            let began = Instant::now();
            let sent = client.request(self.method, url).headers(self.headers).body(self.body).send().await;
            let response = sent.map_err(|error| connection_error(&error.without_url()))?;
            read(http::Response::from(response), began).await
        };
        finish(description, self.timeout, exchange).await
    }

    /// Sends the request once, to the pod or to one ready pod of the Service.
    /// With `tls_name` it speaks HTTPS, and the certificate must be for that name.
    pub async fn to_cluster(
        self,
        cluster: &Cluster,
        target: &Target,
        path: &str,
        tls_name: Option<String>,
    ) -> Result<Response> {
        let path: PathAndQuery = format!("/{}", path.strip_prefix('/').unwrap_or(path))
            .parse()
            .context(Kind::Input, format_args!("`{path}` is not the path of a URL"))?;
        let description = format!("{} {target}{}", self.method, path.path());
        let mut request = http::Request::new(Full::new(self.body));
        (*request.method_mut(), *request.uri_mut()) = (self.method, path.into());
        *request.headers_mut() = self.headers;
        let exchange = async {
            let (tunnel, host) = Tunnel::open(cluster, target).await?;
            let host = HeaderValue::try_from(host).context(Kind::Input, "bad host name")?;
            request.headers_mut().entry(HOST).or_insert(host);
            let (ours, theirs) = tokio::io::duplex(64 << 10);
            let answer = async {
                match tls_name {
                    Some(name) => exchange_over(secured(ours, name).await?, request).await,
                    None => exchange_over(ours, request).await,
                }
            };
            // When the tunnel ends without an error of its own, the answer tells how it went.
            let transport = async {
                tunnel.carry(theirs).await?;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                answer = answer => answer,
                failure = transport => failure,
            }
        };
        finish(description, self.timeout, exchange).await
    }
}

async fn secured(stream: DuplexStream, name: String) -> Result<TlsStream<DuplexStream>> {
    let name = ServerName::try_from(name).context(Kind::Input, "not a name that a certificate can have")?;
    tls::connector(tls::system_roots()?)?
        .connect(name, stream)
        .await
        .map_err(|error| connection_error(&error))
}

/// A refused certificate is no reason to try again, as `Unreachable` would be.
fn connection_error(error: &(dyn std::error::Error + 'static)) -> Error {
    let mut causes = std::iter::successors(Some(error), |cause| match cause.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => cause.source(),
    });
    if !causes.any(|cause| cause.is::<rustls::Error>()) {
        return Error::from_chain(Kind::Unreachable, error);
    }
    Error::from_chain(Kind::Failed, error)
        .hint("if the server is self-signed or has a CA of its own, name that PEM file in SSL_CERT_FILE")
}

async fn exchange_over(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: http::Request<Full<Bytes>>,
) -> Result<Response> {
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await;
    let (mut sender, connection) = handshake.context(Kind::Unreachable, "no connection")?;
    let began = Instant::now();
    let answer = async {
        read(sender.send_request(request).await.context(Kind::Unreachable, "no answer")?, began).await
    };
    tokio::select! {
        answer = answer => answer,
        never = connection.then(|_| std::future::pending()) => never,
    }
}

async fn finish(
    description: String,
    limit: Duration,
    exchange: impl Future<Output = Result<Response>>,
) -> Result<Response> {
    let late =
        |_| Err(Error::new(Kind::Timeout, format!("no answer in {}", humantime::format_duration(limit))));
    let answer = tokio::time::timeout(limit, exchange).await.unwrap_or_else(late);
    let response = answer.map_err(|error| error.during(&description))?;
    Ok(Response { description, ..response })
}

async fn read<B>(response: http::Response<B>, began: Instant) -> Result<Response>
where
    B: Body<Data = Bytes, Error: std::error::Error + Send + Sync + 'static>,
{
    let status = response.status().as_u16();
    let mut arrivals = Arrivals::new();
    let timed = Limited::new(response.into_body(), LARGEST_BODY).map_frame(|frame| {
        let lines = frame.data_ref().map_or(0, |piece| memchr::memchr_iter(b'\n', piece).count());
        arrivals.push((began.elapsed(), lines));
        frame
    });
    match timed.collect().await {
        Ok(body) => {
            let body = String::from_utf8_lossy(&body.to_bytes()).into_owned();
            Ok(Response { status, body, arrivals, description: String::new() })
        }
        Err(error) if error.is::<LengthLimitError>() => {
            Err(Error::failed("the body is over the limit of 64 MiB"))
        }
        Err(error) => Err(Error::from_chain(Kind::Unreachable, &*error).during("the answer was cut short")),
    }
}

pub(super) fn is_this_machine(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        None => false,
    }
}
