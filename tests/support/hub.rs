//! A Hugging Face Hub on loopback, and safetensors files that are only a header.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use super::Sandbox;

pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
/// Passes every gate.
pub const APPROVED_TOKEN: &str = "hf_approved_canary";
/// Valid, and passes none. Any other token is refused.
pub const PLAIN_TOKEN: &str = "hf_plain_canary";

/// The header of a file with these tensors: name, dtype and shape.
pub fn safetensors(tensors: &[(&str, &str, &[u64])]) -> Vec<u8> {
    let (mut header, mut offset) = (json!({ "__metadata__": { "format": "pt" } }), 0);
    for (name, dtype, shape) in tensors {
        let width = match *dtype {
            "F64" | "I64" => 8,
            "F32" | "I32" | "U32" => 4,
            "BF16" | "F16" | "I16" => 2,
            _ => 1,
        };
        let end = offset + width * shape.iter().product::<u64>();
        header[name] = json!({ "dtype": dtype, "shape": shape, "data_offsets": [offset, end] });
        offset = end;
    }
    framed(&header)
}

/// Any JSON, as a safetensors header.
pub fn framed(header: &Value) -> Vec<u8> {
    let json = header.to_string();
    [&(json.len() as u64).to_le_bytes(), json.as_bytes()].concat()
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub token: Option<String>,
    /// The length asked for by `Range: bytes=0-N`.
    pub length: Option<usize>,
}

#[derive(Default)]
pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
    endless: bool,
}

impl Reply {
    pub fn new(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Goes on after the body until the client hangs up.
    pub fn endless(self) -> Self {
        Self { endless: true, ..self }
    }

    fn error(status: u16, code: &str) -> Self {
        Self::new(status).header("X-Error-Code", code)
    }
}

type Interceptor = Box<dyn FnMut(&Request) -> Option<Reply> + Send>;

#[derive(Default)]
struct Repository {
    files: BTreeMap<String, Vec<u8>>,
    gated: bool,
}

#[derive(Default)]
struct State {
    repositories: BTreeMap<String, Repository>,
    interceptor: Option<Interceptor>,
    requests: Vec<Request>,
}

pub struct MockHub {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl MockHub {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hub = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = hub.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || serve(stream, &state));
            }
        });
        hub
    }

    /// Adds a file, and the model if it is new.
    pub fn put(&self, model: &str, name: &str, content: impl Into<Vec<u8>>) -> &Self {
        let mut state = self.state.lock().unwrap();
        state.repositories.entry(model.into()).or_default().files.insert(name.into(), content.into());
        self
    }

    pub fn gate(&self, model: &str) -> &Self {
        self.state.lock().unwrap().repositories.entry(model.into()).or_default().gated = true;
        self
    }

    /// Answers in the Hub's place wherever `reply` returns something. Replaces the one before.
    pub fn intercept(&self, reply: impl FnMut(&Request) -> Option<Reply> + Send + 'static) {
        self.state.lock().unwrap().interceptor = Some(Box::new(reply));
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    /// A sandbox that is online, with this as its Hub.
    pub fn sandbox(&self) -> Sandbox {
        Sandbox::new().env("HF_HUB_OFFLINE", "0").env("HF_ENDPOINT", &self.url)
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> Option<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let lines: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let after = |prefix: &str| lines.iter().find_map(|line| line.strip_prefix(prefix));
    let request = Request {
        path: lines.first()?.split(' ').nth(1)?.into(),
        token: after("authorization:").map(|value| value.trim().trim_start_matches("Bearer ").into()),
        length: after("range: bytes=0-").map(|last| last.parse::<usize>().unwrap() + 1),
    };
    let Reply { status, headers, body, endless } = state.lock().unwrap().answer(request);
    let length = if endless { String::new() } else { format!("Content-Length: {}\r\n", body.len()) };
    let head = format!("HTTP/1.1 {status} Mock\r\nConnection: close\r\n{length}{headers}\r\n");
    stream.write_all(&[head.as_bytes(), &body].concat()).ok()?;
    while endless && stream.write_all(&[b' '; 1 << 16]).is_ok() {}
    Some(())
}

impl State {
    fn answer(&mut self, request: Request) -> Reply {
        self.requests.push(request.clone());
        let intercepted = self.interceptor.as_mut().and_then(|reply| reply(&request));
        intercepted.unwrap_or_else(|| self.route(&request))
    }

    fn route(&self, request: &Request) -> Reply {
        let token = request.token.as_deref();
        if !matches!(token, None | Some(APPROVED_TOKEN | PLAIN_TOKEN)) {
            return Reply::new(401).header("X-Error-Message", "Invalid credentials in Authorization header");
        }
        let (id, revision, file) = if let Some(rest) = request.path.strip_prefix("/api/models/") {
            let (id, revision) = rest.split_once("/revision/").unwrap_or((rest, "main"));
            (id, revision, None)
        } else if let Some((id, rest)) = request.path[1..].split_once("/resolve/")
            && let Some((revision, file)) = rest.split_once('/')
        {
            (id, revision, Some(file))
        } else {
            return Reply::new(404);
        };
        let Some(Repository { files, gated }) = self.repositories.get(id) else {
            return if token.is_some() { Reply::error(404, "RepoNotFound") } else { Reply::new(401) };
        };
        if !["main", COMMIT].contains(&revision) {
            return Reply::error(404, "RevisionNotFound");
        }
        let Some(file) = file else {
            let siblings: Vec<_> = files.keys().map(|name| json!({ "rfilename": name })).collect();
            let gated = if *gated { json!("manual") } else { json!(false) };
            let info = json!({ "id": id, "sha": COMMIT, "gated": gated, "siblings": siblings });
            return Reply::new(200).body(info.to_string());
        };
        if *gated && token != Some(APPROVED_TOKEN) {
            return Reply::error(if token.is_some() { 403 } else { 401 }, "GatedRepo");
        }
        match (files.get(file), request.length) {
            (None, _) => Reply::error(404, "EntryNotFound"),
            (Some(content), None) => Reply::new(200).body(&content[..]),
            (Some(content), Some(_)) if content.is_empty() => Reply::new(416),
            (Some(content), Some(length)) => Reply::new(206).body(&content[..length.min(content.len())]),
        }
    }
}
