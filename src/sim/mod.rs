//! A simulated OpenAI-compatible model server: set timings, a batch limit and a queue.

mod cache;
mod engine;
mod reply;
mod routes;
mod upstream;

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, lookup_host};
use tokio::task::{LocalSet, spawn_local};
use tokio_rustls::TlsAcceptor;

use crate::descriptors;
use crate::error::{Context, Kind, Result};
use crate::net::socket::{Socket, Wire};
use engine::Engine;
pub use upstream::Upstream;

pub struct Config {
    pub model: String,
    pub ttft: Duration,
    pub itl: Duration,
    pub prefill_per_token: Duration,
    pub max_batch: u32,
    pub max_queue: u32,
    pub max_model_len: u32,
    pub cache_tokens: u32,
    pub forward_to: Option<Upstream>,
    pub prefill_at: Option<Upstream>,
}

/// Serves until dropped.
pub async fn serve(host: &str, port: u16, tls: Option<TlsAcceptor>, config: Config) -> Result<Infallible> {
    descriptors::raise_limit()?;
    let listener =
        listen(host, port).await.context(Kind::Failed, format_args!("cannot listen on {host}:{port}"))?;
    let address = listener.local_addr().context(Kind::Failed, "cannot read the listening address")?;
    tracing::info!("listening on {}://{address}", if tls.is_some() { "https" } else { "http" });
    LocalSet::new().run_until(accept_all(listener, tls, Arc::new(Engine::new(config)))).await
}

async fn accept_all(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    engine: Arc<Engine>,
) -> Result<Infallible> {
    loop {
        match listener.accept().await.and_then(|(stream, _)| Socket::new(stream)) {
            Ok(socket) => {
                let (wire, engine) = (socket.wire.clone(), engine.clone());
                match tls.clone() {
                    None => spawn_local(converse(socket, wire, engine)),
                    Some(tls) => {
                        spawn_local(
                            async move { converse(tls.accept(socket).await.ok()?, wire, engine).await },
                        )
                    }
                };
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    wire: Rc<Wire>,
    engine: Arc<Engine>,
) -> Option<()> {
    // The clock starts when a request reaches the machine, so a burst does not lengthen the set times.
    let service = service_fn(move |request| routes::answer(engine.clone(), request, wire.arrival.get().at));
    // Copying a small event is cheaper than writing it in three parts.
    http1::Builder::new().writev(false).serve_connection(TokioIo::new(stream), service).await.ok()
}

async fn listen(host: &str, port: u16) -> std::io::Result<TcpListener> {
    let address = lookup_host((host, port)).await?.next().ok_or(std::io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    // With the usual backlog, a burst of connections would wait a second for the client to try again.
    socket.listen(u16::MAX.into())
}
