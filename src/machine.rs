//! Who is running llmd, and on what.

use nix::sys::utsname::uname;
use nix::unistd::{User, gethostname, getuid};
use serde_json::{Value, json};

/// The login name or, under a uid that has none, the number.
pub fn user() -> String {
    User::from_uid(getuid()).ok().flatten().map_or_else(|| getuid().to_string(), |user| user.name)
}

pub fn hostname() -> String {
    gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

/// What a result needs to say about the machine that made it.
pub fn platform() -> Value {
    json!({
        "llmd": env!("CARGO_PKG_VERSION"),
        "user": user(),
        "hostname": hostname(),
        "os": std::env::consts::OS,
        "arch": std::env::consts::ARCH,
        "kernel": uname().ok().map(|system| system.release().to_string_lossy().into_owned()),
        "cpus": std::thread::available_parallelism().ok(),
    })
}
