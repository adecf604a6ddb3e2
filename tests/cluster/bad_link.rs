//! A path to the real API server that breaks streams. `kubectl proxy` takes the TLS off it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::runtime::Runtime;

use crate::namespace::{Namespace, kubeconfig};
use crate::shell_pod::with_handles;
use crate::support::{Outcome, Running};

#[derive(Clone, Copy)]
pub enum Fault {
    /// Cuts the first `times` connections that carry more than `after` bytes.
    Cut {
        after: usize,
        times: usize,
    },
    IdleLimit(Duration),
    /// Hides protocol v5 from the server.
    OnlyV4,
}

pub struct BadLink<'a> {
    namespace: &'a Namespace,
    kubectl: Child,
    faults: Arc<AtomicUsize>,
    bytes: Arc<AtomicUsize>,
    _runtime: Runtime,
}

impl<'a> BadLink<'a> {
    pub fn new(namespace: &'a Namespace, fault: Fault) -> Self {
        let socket = namespace.sandbox.path(format!("{:x}.sock", rand::random::<u32>()));
        let mut kubectl = Command::new("kubectl")
            .args(["--kubeconfig", &kubeconfig(), "proxy", "--reject-paths=^$", "--unix-socket"])
            .arg(&socket)
            .arg(format!("--accept-paths=^/version,^/apis?/?$,/selfsubject,/namespaces/{}", namespace.name))
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        BufReader::new(kubectl.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();

        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "link",
            "clusters": [{ "name": "link", "cluster": { "server": format!("http://{}", listener.local_addr().unwrap()) } }],
            "users": [{ "name": "link", "user": {} }],
            "contexts": [{ "name": "link", "context": { "cluster": "link", "user": "link" } }],
        });
        namespace.sandbox.write("link.yaml", config.to_string());
        let (faults, bytes) = (Arc::<AtomicUsize>::default(), Arc::<AtomicUsize>::default());
        let counters = (faults.clone(), bytes.clone());
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = UnixStream::connect(&socket).await.unwrap();
                let (faults, bytes) = counters.clone();
                tokio::spawn(Relay { fault, faults, bytes, carried: 0.into() }.run(client, server));
            }
        });
        Self { namespace, kubectl, faults, bytes, _runtime: runtime }
    }

    pub fn start(&self, code: &str) -> Running {
        let flags = ["--kubeconfig", "link.yaml", "-p", &self.namespace.name];
        self.namespace.sandbox.start([&["eval", &with_handles(code)], &flags[..]].concat())
    }

    pub fn on_pod(&self, code: &str) -> Outcome {
        self.start(code).finish()
    }

    /// How often the fault struck.
    pub fn faults(&self) -> usize {
        self.faults.load(SeqCst)
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(SeqCst)
    }
}

impl Drop for BadLink<'_> {
    fn drop(&mut self) {
        let _ = self.kubectl.kill();
        let _ = self.kubectl.wait();
    }
}

/// One connection through the link.
struct Relay {
    fault: Fault,
    faults: Arc<AtomicUsize>,
    bytes: Arc<AtomicUsize>,
    carried: AtomicUsize,
}

impl Relay {
    async fn run(self, mut client: TcpStream, mut server: UnixStream) {
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        tokio::select! {
            _ = self.pump(from_client, to_server) => {}
            _ = self.pump(from_server, to_client) => {}
            () = self.idle() => {}
        }
    }

    async fn pump(&self, mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> Option<()> {
        const V5: &[u8] = b"v5.channel.k8s.io,";
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = from.read(&mut buffer).await.ok().filter(|length| *length > 0)?;
            let carried = self.carried.fetch_add(length, SeqCst) + length;
            self.bytes.fetch_add(length, SeqCst);
            match self.fault {
                Fault::Cut { after, times } if carried > after && self.faults.load(SeqCst) < times => {
                    self.faults.fetch_add(1, SeqCst);
                    return None;
                }
                Fault::OnlyV4 => {
                    if let Some(start) = memchr::memmem::find(&buffer[..length], V5) {
                        buffer[start..start + V5.len()].fill(b' ');
                        self.faults.fetch_add(1, SeqCst);
                    }
                }
                _ => {}
            }
            to.write_all(&buffer[..length]).await.ok()?;
        }
    }

    async fn idle(&self) {
        let Fault::IdleLimit(limit) = self.fault else { return std::future::pending().await };
        let (mut carried, mut since) = (0, Instant::now());
        while since.elapsed() < limit {
            tokio::time::sleep(Duration::from_millis(100)).await;
            if self.carried.load(SeqCst) > carried {
                (carried, since) = (self.carried.load(SeqCst), Instant::now());
            }
        }
    }
}
