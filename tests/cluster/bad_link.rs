//! A path to the real API server that breaks requests and streams. `kubectl proxy` takes the TLS off it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::runtime::Runtime;

use crate::mishap::{self, Mishap};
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
    /// Befalls the first `times` requests whose first line holds `text`.
    Requests {
        text: &'static str,
        mishap: Mishap,
        times: usize,
    },
    /// Any mishap to any request.
    Random {
        seed: u64,
    },
}

/// What the connections of a link have in common.
struct Shared {
    faults: AtomicUsize,
    bytes: AtomicUsize,
    requests: AtomicUsize,
    rng: Mutex<StdRng>,
    has_lapsed: AtomicBool,
}

pub struct BadLink<'a> {
    namespace: &'a Namespace,
    kubectl: Child,
    shared: Arc<Shared>,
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
        let rng = StdRng::seed_from_u64(if let Fault::Random { seed } = fault { seed } else { 0 }).into();
        let shared = Arc::new(Shared {
            faults: 0.into(),
            bytes: 0.into(),
            requests: 0.into(),
            rng,
            has_lapsed: false.into(),
        });
        let of_relays = shared.clone();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = UnixStream::connect(&socket).await.unwrap();
                let relay =
                    Relay { fault, shared: of_relays.clone(), carried: 0.into(), cut_at: usize::MAX.into() };
                tokio::spawn(relay.run(client, server));
            }
        });
        Self { namespace, kubectl, shared, _runtime: runtime }
    }

    /// The flags that send llmd through this link.
    pub fn flags(&self) -> [&str; 4] {
        ["--kubeconfig", "link.yaml", "-p", &self.namespace.name]
    }

    pub fn start_eval(&self, code: &str) -> Running {
        self.namespace.sandbox.start([&["eval", code], &self.flags()[..]].concat())
    }

    pub fn start(&self, code: &str) -> Running {
        self.start_eval(&with_handles(code))
    }

    pub fn on_pod(&self, code: &str) -> Outcome {
        self.start(code).finish()
    }

    /// While it is set, every request gets a 401, as with a token that has expired.
    pub fn set_lapsed(&self, has_lapsed: bool) {
        self.shared.has_lapsed.store(has_lapsed, SeqCst);
    }

    /// How often the fault struck.
    pub fn faults(&self) -> usize {
        self.shared.faults.load(SeqCst)
    }

    pub fn requests(&self) -> usize {
        self.shared.requests.load(SeqCst)
    }

    pub fn bytes(&self) -> usize {
        self.shared.bytes.load(SeqCst)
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
    shared: Arc<Shared>,
    carried: AtomicUsize,
    /// How many bytes it carries before a mishap cuts it.
    cut_at: AtomicUsize,
}

impl Relay {
    async fn run(self, mut client: TcpStream, mut server: UnixStream) {
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        let answer = tokio::select! {
            answer = self.pump(from_client, to_server) => answer,
            _ = self.pump(from_server, to_client) => None,
            () = self.idle() => None,
        };
        let _ = client.write_all(answer.unwrap_or_default().as_bytes()).await;
    }

    fn mishap(&self, bytes: &[u8]) -> Option<Mishap> {
        let line = mishap::request_line(bytes)?;
        self.shared.requests.fetch_add(1, SeqCst);
        let mishap = match self.fault {
            _ if self.shared.has_lapsed.load(SeqCst) => Mishap::Refuse(401),
            Fault::Requests { text, mishap, times }
                if line.contains(text) && self.shared.faults.load(SeqCst) < times =>
            {
                mishap
            }
            Fault::Random { .. } => Mishap::random(line, &mut *self.shared.rng.lock().unwrap())?,
            _ => return None,
        };
        self.shared.faults.fetch_add(1, SeqCst);
        Some(mishap)
    }

    /// Ends with the answer, if any, that the link gives in the server's place.
    async fn pump(
        &self,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) -> Option<String> {
        const V5: &[u8] = b"v5.channel.k8s.io,";
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = from.read(&mut buffer).await.ok().filter(|length| *length > 0)?;
            let carried = self.carried.fetch_add(length, SeqCst) + length;
            self.shared.bytes.fetch_add(length, SeqCst);
            if carried > self.cut_at.load(SeqCst) {
                return None;
            }
            match self.mishap(&buffer[..length]) {
                Some(Mishap::LoseRequest) => return None,
                Some(Mishap::LoseAnswer) => self.cut_at.store(carried, SeqCst),
                Some(Mishap::CutAfter(bytes)) => self.cut_at.store(carried + bytes, SeqCst),
                Some(Mishap::Refuse(code)) => return Some(mishap::answer(code, code)),
                Some(Mishap::ExpireWatch) => return Some(mishap::answer(200, 410)),
                Some(Mishap::Stall) => continue,
                None => {}
            }
            match self.fault {
                Fault::Cut { after, times } if carried > after && self.shared.faults.load(SeqCst) < times => {
                    self.shared.faults.fetch_add(1, SeqCst);
                    return None;
                }
                Fault::OnlyV4 => {
                    if let Some(start) = memchr::memmem::find(&buffer[..length], V5) {
                        buffer[start..start + V5.len()].fill(b' ');
                        self.shared.faults.fetch_add(1, SeqCst);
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
