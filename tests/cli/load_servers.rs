//! Servers for the load generator's tests: the simulator, and one that says whatever a test wants.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use nix::libc::linger;
use nix::sys::socket::{setsockopt, sockopt};
use serde_json::{Value, json};

use crate::support::{Outcome, Running, Sandbox};

pub const TOKEN: &str = "data: {\"choices\":[{\"text\":\" the\"}]}\n\n";
pub const DONE: &str = "data: [DONE]\n\n";

/// The simulator's process and URL. Its model is `m`.
pub fn sim(sandbox: &Sandbox, flags: &str) -> (Running, String) {
    let mut sim = sandbox.start(format!("sim --port 0 --model m {flags}").split_whitespace());
    let url = sim.until("listening on ").split_whitespace().last().unwrap().to_owned();
    (sim, url)
}

pub fn load(sandbox: &Sandbox, url: &str, flags: &str) -> Outcome {
    sandbox.run(format!("load {url} --model m {flags}").split_whitespace())
}

pub fn records(sandbox: &Sandbox, dir: &str) -> Vec<Value> {
    sandbox
        .read(format!("{dir}/requests.jsonl"))
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

pub fn outcomes(sandbox: &Sandbox, dir: &str) -> Vec<Value> {
    records(sandbox, dir).iter().map(|record| record["outcome"].clone()).collect()
}

pub struct Seen {
    /// The request line and headers, in lower case.
    pub head: String,
    pub body: Value,
}

/// Serves the model `m`, and answers completion number N as its script says.
pub struct Scripted {
    pub url: String,
    pub seen: Arc<Mutex<Vec<Seen>>>,
}

pub struct Reply {
    socket: TcpStream,
    open: bool,
}

impl Scripted {
    pub fn start(script: impl Fn(usize, &mut Reply) + Copy + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let seen = server.seen.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let seen = seen.clone();
                thread::spawn(move || converse(socket, &seen, script));
            }
        });
        server
    }
}

fn converse(socket: TcpStream, seen: &Mutex<Vec<Seen>>, script: impl Fn(usize, &mut Reply)) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let (mut reader, mut reply) = (BufReader::new(socket.try_clone().ok()?), Reply { socket, open: true });
    while reply.open {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            reader.read_line(&mut head).ok().filter(|length| *length > 0)?;
        }
        let head = head.to_lowercase();
        let Some(length) = head.lines().find_map(|line| line.strip_prefix("content-length: ")) else {
            reply.status(200).send(&json!({ "data": [{ "id": "m" }] }).to_string()).end();
            continue;
        };
        let mut body = vec![0; length.parse().unwrap()];
        reader.read_exact(&mut body).ok()?;
        let number = {
            let mut seen = seen.lock().unwrap();
            seen.push(Seen { head, body: serde_json::from_slice(&body).unwrap() });
            seen.len() - 1
        };
        script(number, &mut reply);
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
        let _ = self.socket.write_all(text.as_bytes());
        self
    }
}
