//! A stand-in on loopback for the XML API that S3 and Google Cloud Storage share, and for token services.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use md5::{Digest, Md5};
use percent_encoding::percent_decode_str;

use super::Sandbox;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn form(&self) -> BTreeMap<String, String> {
        url::form_urlencoded::parse(&self.body).into_owned().collect()
    }
}

pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

pub fn reply(status: u16, body: impl ToString) -> Option<Reply> {
    Some(Reply { status, headers: String::new(), body: body.to_string().into() })
}

#[derive(Default)]
pub struct State {
    /// By `/bucket/key`.
    pub objects: BTreeMap<String, Vec<u8>>,
    /// The parts of each multipart upload that is open.
    pub open: BTreeMap<String, BTreeMap<u32, Vec<u8>>>,
    /// ETags are no MD5 sums, as under a KMS key.
    pub has_opaque_etags: bool,
    pub requests: Vec<Request>,
}

pub struct Store {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Store {
    /// `intercept` may answer a request itself, or change it.
    pub fn start(intercept: impl Fn(&mut Request) -> Option<Reply> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let store = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let (state, intercept) = (store.state.clone(), Arc::new(intercept));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (state, intercept) = (state.clone(), intercept.clone());
                thread::spawn(move || {
                    let mut request = read(&stream)?;
                    state.lock().unwrap().requests.push(request.clone());
                    let answer = intercept(&mut request).or_else(|| state.lock().unwrap().serve(&request));
                    let Reply { status, headers, body } = answer.or_else(|| reply(404, "NoSuchKey"))?;
                    let length = body.len();
                    let head = format!(
                        "HTTP/1.1 {status} -\r\n{headers}content-length: {length}\r\nconnection: close\r\n\r\n"
                    );
                    stream.write_all(head.as_bytes()).ok()?;
                    stream.write_all(if request.method == "HEAD" { &[] } else { &body }).ok()
                });
            }
        });
        store
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Every service, the metadata ones too, is this server. There are no credentials yet.
    pub fn sandbox(&self) -> Sandbox {
        let sandbox = Sandbox::new()
            .env("AWS_ENDPOINT_URL", &self.url)
            .env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &self.url)
            .env("STORAGE_EMULATOR_HOST", &self.url)
            .env("GCE_METADATA_HOST", &self.url["http://".len()..])
            .env("GCE_METADATA_IP", &self.url["http://".len()..])
            .env("LLMD_UPLOAD_RETRIES", "1");
        sandbox.write("run/a", "a");
        sandbox
    }

    pub fn sandbox_with_keys(&self) -> Sandbox {
        self.sandbox().env("AWS_ACCESS_KEY_ID", "KEY").env("AWS_SECRET_ACCESS_KEY", "secret-canary")
    }
}

impl State {
    fn serve(&mut self, request: &Request) -> Option<Reply> {
        let Request { method, path, query, body, .. } = request;
        let is_opaque = self.has_opaque_etags;
        let about = |object: &[u8]| {
            let sum = u128::from_be_bytes(Md5::digest(object).into()) ^ u128::from(is_opaque);
            let headers = format!("etag: \"{sum:032x}\"\r\nlast-modified: Tue, 01 Dec 2026 00:00:00 GMT\r\n");
            Reply { status: 200, headers, body: Vec::new() }
        };
        match (method.as_str(), query.contains_key("uploadId")) {
            ("POST", false) => {
                self.open.insert(path.clone(), BTreeMap::new());
                reply(
                    200,
                    "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>",
                )
            }
            ("PUT", true) => {
                self.open.get_mut(path)?.insert(query["partNumber"].parse().unwrap(), body.clone());
                Some(about(body))
            }
            ("POST", true) => {
                let parts: Vec<_> = self.open.remove(path)?.into_values().collect();
                self.objects.insert(path.clone(), parts.concat());
                reply(
                    200,
                    "<CompleteMultipartUploadResult><ETag>whole</ETag></CompleteMultipartUploadResult>",
                )
            }
            ("DELETE", true) => self.open.remove(path).and(reply(204, "")),
            ("DELETE", false) => self.objects.remove(path).and(reply(204, "")),
            ("PUT", false) => {
                self.objects.insert(path.clone(), body.clone());
                Some(about(body))
            }
            _ => {
                let object = self.objects.get(path)?;
                let whole = about(object);
                let Some((first, last)) =
                    request.header("range").trim_start_matches("bytes=").split_once('-')
                else {
                    return Some(Reply { body: object.clone(), ..whole });
                };
                let headers =
                    format!("{}content-range: bytes {first}-{last}/{}\r\n", whole.headers, object.len());
                Some(Reply {
                    status: 206,
                    headers,
                    body: object[first.parse().ok()?..=last.parse().ok()?].into(),
                })
            }
        }
    }
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let lines: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = lines.first()?.split(' ');
    let (method, target) = (words.next()?.to_owned(), words.next()?);
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let headers = lines.iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> =
        headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let query = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    Some(Request { method, path: percent_decode_str(path).decode_utf8_lossy().into(), query, headers, body })
}

pub const ODD_NAMES: [&str; 5] = ["a b+c", "100%25", "déjà/日本", "q?x=1&y#z", "-[{*}]~'\"\\<"];

/// Bytes in which no two parts are alike.
pub fn noise(length: usize) -> Vec<u8> {
    let period: Vec<u8> =
        (0..65_521u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
    let mut bytes = period.repeat(length / period.len() + 1);
    bytes.truncate(length);
    bytes
}
