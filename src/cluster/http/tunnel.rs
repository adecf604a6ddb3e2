//! One TCP connection to a pod, on a WebSocket of its own, so that no connection can stall another.

use futures::{StreamExt, TryStreamExt, stream};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::io::ReaderStream;

use super::Target;
use super::target::Backend;
use crate::cluster::Cluster;
use crate::cluster::pod::requests;
use crate::cluster::pod::socket::{Connection, Offer, Silence, Socket, message};
use crate::error::{Error, Kind, Result};

const DATA: u8 = 0;
const ERROR: u8 = 1;

pub struct Tunnel {
    connection: Connection,
    backend: Backend,
}

impl Tunnel {
    /// Looks the target up afresh. Also gives the `Host` to send.
    pub async fn open(cluster: &Cluster, target: &Target) -> Result<(Self, String)> {
        let backend = target.resolve(cluster).await?;
        let (pod, port) = (&backend.pod, backend.port);
        let connect = |client: kube::Client| async move {
            let request = requests(cluster).portforward(pod, &[port]).map_err(kube::Error::BuildRequest)?;
            Connection::open(&client, request, Offer::V4).await
        };
        let connection = cluster.retry(connect).await.map_err(|error| match error.kind {
            // The pod was there a moment ago.
            Kind::NotFound => Error { kind: Kind::Unreachable, ..error },
            _ => error,
        })?;
        let host = backend.host.clone();
        Ok((Self { connection, backend }, host))
    }

    /// Carries bytes both ways until either side closes: the protocol has no half-close.
    pub async fn carry(self, local: impl AsyncRead + AsyncWrite + Send + 'static) -> Result<()> {
        let (reader, mut writer) = tokio::io::split(local);
        let hung_up = || Error::new(Kind::Interrupted, "the client hung up");
        let outgoing = ReaderStream::with_capacity(reader, 32 << 10)
            .map_ok(|data| message(DATA, &data))
            .map_err(move |_| hung_up())
            .chain(stream::iter([Err(hung_up())]));
        let mut socket = Socket::new(self.connection, outgoing, Silence::MeansDead);
        // Each channel opens with the port's number.
        let mut opened = [false; 2];
        loop {
            match socket.receive().await {
                Ok(Some((channel @ (DATA | ERROR), _))) if !opened[usize::from(channel)] => {
                    opened[usize::from(channel)] = true;
                }
                Ok(Some((DATA, data))) if writer.write_all(&data).await.is_ok() => {}
                Ok(Some((ERROR, cause))) => {
                    return Err(failure(&self.backend, &String::from_utf8_lossy(&cause)));
                }
                Err(error) if error.kind != Kind::Interrupted => return Err(error),
                _ => {
                    // This fails only if the client has already gone.
                    let _ = writer.shutdown().await;
                    return Ok(());
                }
            }
        }
    }
}

fn failure(Backend { pod, port, .. }: &Backend, cause: &str) -> Error {
    let cause = if cause.contains("connection refused") { "connection refused" } else { cause };
    Error::new(Kind::Unreachable, format!("port {port} of pod/{pod}: {cause}"))
}
