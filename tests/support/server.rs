//! An HTTP server on loopback that lets a test decide each byte of a reply, and when it is sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use nix::libc::linger;
use nix::sys::socket::{setsockopt, sockopt};
use serde_json::Value;

pub const TOKEN: &str = "data: {\"choices\":[{\"text\":\" the\"}]}\n\n";
pub const DONE: &str = "data: [DONE]\n\n";

pub struct Seen {
    pub path: String,
    /// The request line and headers, in lower case.
    pub head: String,
    /// Null if there is none.
    pub body: Value,
}

pub struct Reply {
    socket: TcpStream,
    open: bool,
}

/// Returns the server's URL. Each connection has a thread.
pub fn serve(answer: impl Fn(Seen, &mut Reply) + Send + Sync + 'static) -> String {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let answer = answer.clone();
            thread::spawn(move || converse(socket, &*answer));
        }
    });
    url
}

fn converse(socket: TcpStream, answer: impl Fn(Seen, &mut Reply)) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let (mut reader, mut reply) = (BufReader::new(socket.try_clone().ok()?), Reply { socket, open: true });
    while reply.open {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            reader.read_line(&mut head).ok().filter(|length| *length > 0)?;
        }
        let (path, head) = (head.split(' ').nth(1)?.to_owned(), head.to_lowercase());
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).ok()?;
        let body = if body.is_empty() { Value::Null } else { serde_json::from_slice(&body).unwrap() };
        answer(Seen { path, head, body }, &mut reply);
    }
    Some(())
}

impl Reply {
    pub fn status(&mut self, code: u16) -> &mut Self {
        self.write(&format!("HTTP/1.1 {code} X\r\ntransfer-encoding: chunked\r\n\r\n"))
    }

    pub fn send(&mut self, text: &str) -> &mut Self {
        self.write(&format!("{:x}\r\n{text}\r\n", text.len()))
    }

    pub fn pause(&mut self, milliseconds: u64) -> &mut Self {
        thread::sleep(Duration::from_millis(milliseconds));
        self
    }

    pub fn end(&mut self) {
        self.write("0\r\n\r\n");
    }

    pub fn whole(&mut self, code: u16, body: impl ToString) {
        self.status(code).send(&body.to_string()).end();
    }

    /// Holds a small write back until the last one is acknowledged.
    pub fn with_nagle(&mut self) {
        self.socket.set_nodelay(false).unwrap();
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    pub fn succeed(&mut self) {
        self.status(200).send(TOKEN).send(TOKEN).send(DONE).end();
    }

    pub fn hang_up(&mut self) {
        self.open = false;
    }

    pub fn reset(&mut self) {
        setsockopt(&self.socket, sockopt::Linger, &linger { l_onoff: 1, l_linger: 0 }).unwrap();
        self.hang_up();
    }

    /// Says nothing more until the client leaves.
    pub fn fall_silent(&mut self) {
        let _ = self.socket.read(&mut [0]);
    }

    pub fn write(&mut self, text: &str) -> &mut Self {
        self.open &= self.socket.write_all(text.as_bytes()).is_ok();
        self
    }
}
