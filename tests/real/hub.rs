//! Plays the Hub for one model, well enough for the real `hf download` in a pod, which has no way out.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::thread;

use serde_json::{Value, json};

use crate::server::MODEL;

pub const COMMIT: &str = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";

/// It serves until the tests end.
pub fn serve(address: &str, folder: &'static Path) {
    let listener = TcpListener::bind(address).unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(move || answer(socket, folder));
        }
    });
}

fn answer(mut socket: TcpStream, folder: &Path) -> io::Result<()> {
    let lines = BufReader::new(socket.try_clone()?).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split([' ', '?']);
    let (has_body, path) = (words.next() == Some("GET"), words.next().unwrap_or_default());
    let mut begin = |status: u16, length: u64, more: &str| {
        let headers =
            format!("content-length: {length}\r\nconnection: close\r\nx-repo-commit: {COMMIT}\r\n{more}");
        write!(socket, "HTTP/1.1 {status} X\r\n{headers}\r\n").and_then(|()| socket.try_clone())
    };

    if let Some(rest) = path.strip_prefix(&format!("/api/models/{MODEL}")) {
        let files = listing(folder)?;
        let about = if rest.starts_with("/tree/") {
            files
        } else {
            json!({ "id": MODEL, "sha": COMMIT, "siblings": files })
        };
        return begin(200, about.to_string().len() as u64, "")?.write_all(about.to_string().as_bytes());
    }
    let name = path.rsplit('/').next().unwrap_or_default();
    let Ok(mut file) = File::open(folder.join(name)) else {
        return begin(404, 0, "x-error-code: EntryNotFound\r\n").map(drop);
    };
    let mut socket = begin(200, file.metadata()?.len(), &format!("etag: \"{}\"\r\n", object_id(name)))?;
    if has_body { io::copy(&mut file, &mut socket).map(drop) } else { Ok(()) }
}

fn listing(folder: &Path) -> io::Result<Value> {
    let files = fs::read_dir(folder)?.flatten().filter(|entry| entry.path().is_file()).map(|entry| {
        let (name, size) = (entry.file_name().into_string().unwrap(), entry.metadata().unwrap().len());
        json!({ "type": "file", "path": name, "rfilename": name, "size": size, "oid": object_id(&name) })
    });
    Ok(files.collect())
}

fn object_id(name: &str) -> String {
    let hex: String = name.bytes().take(20).map(|byte| format!("{byte:02x}")).collect();
    format!("{hex:0<40}")
}
