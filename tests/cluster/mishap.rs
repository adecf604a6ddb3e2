//! What a bad link can do to one request.

use rand::Rng;
use serde_json::json;

#[derive(Clone, Copy)]
pub enum Mishap {
    /// The server never sees the request.
    LoseRequest,
    /// The server carries the request out, and the client never hears of it.
    LoseAnswer,
    /// The connection breaks once it has carried this many more bytes.
    CutAfter(usize),
    Refuse(u16),
    /// A 200 whose only event is a 410.
    ExpireWatch,
    /// No answer, on a connection that stays open.
    Stall,
}

impl Mishap {
    /// Befalls one request in ten, and one watch in four.
    pub fn random(request_line: &str, rng: &mut impl Rng) -> Option<Self> {
        match rng.random_range(0..100) {
            0..2 => Some(Self::LoseRequest),
            2..4 => Some(Self::LoseAnswer),
            4..6 => Some(Self::CutAfter(1 << rng.random_range(10..24))),
            6..8 => Some(Self::Refuse(429)),
            8..10 => Some(Self::Refuse(500)),
            10..15 if is_watch(request_line) => Some(Self::Refuse(410)),
            15..25 if is_watch(request_line) => Some(Self::ExpireWatch),
            _ => None,
        }
    }
}

pub fn is_watch(request_line: &str) -> bool {
    request_line.contains("watch=true")
}

/// The first line of the request that these bytes open, if they open one.
pub fn request_line(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(&bytes[..memchr::memchr(b'\r', bytes)?]).ok().filter(|line| line.ends_with(" HTTP/1.1"))
}

/// An HTTP answer that holds a failed `Status`: as a watch event, if the answer itself is a 200.
pub fn answer(http_code: u16, status_code: u16) -> String {
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": status_code,
        "message": format!("the link says {status_code}")});
    let body = if http_code == 200 { json!({"type": "ERROR", "object": status}) } else { status };
    let body = format!("{body}\n");
    format!(
        "HTTP/1.1 {http_code} Link\r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}
