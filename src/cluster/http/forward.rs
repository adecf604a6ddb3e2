//! A port on loopback that leads to a Service or pod.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use super::Target;
use super::tunnel::Tunnel;
use crate::cluster::Cluster;
use crate::error::{Context, Kind, Result};

/// Listens until it is closed, even after it is dropped.
pub struct Forward {
    address: SocketAddr,
    listening: tokio::sync::Mutex<Option<JoinHandle<()>>>,
}

impl Forward {
    /// Fails on a target that does not exist, but not on one that is not ready yet.
    pub async fn open(cluster: &Cluster, target: Target) -> Result<Self> {
        match target.resolve(cluster).await {
            Err(error) if error.kind != Kind::Unreachable => return Err(error.during(&target)),
            _ => {}
        }
        let action = "cannot listen on loopback";
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context(Kind::Failed, action)?;
        let address = listener.local_addr().context(Kind::Failed, action)?;
        Ok(Self { address, listening: Some(tokio::spawn(listen(listener, cluster.clone(), target))).into() })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Frees the port and ends every connection.
    pub async fn close(&self) {
        if let Some(listening) = self.listening.lock().await.take() {
            listening.abort();
            // The error is the cancellation that was just asked for.
            let _ = listening.await;
        }
    }
}

async fn listen(listener: TcpListener, cluster: Cluster, target: Target) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((client, _)) => drop(connections.spawn(serve(client, cluster.clone(), target.clone()))),
            Err(error) => {
                tracing::warn!("forwarding to {target}: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn serve(client: TcpStream, cluster: Cluster, target: Target) {
    let served = async {
        client.set_nodelay(true).context(Kind::Failed, "cannot set up the connection")?;
        Tunnel::open(&cluster, &target).await?.0.carry(client).await
    };
    if let Err(error) = served.await {
        tracing::warn!("forwarding to {target}: {error}");
    }
}
