//! Cleaning up after a process that is killed, which can do nothing itself.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use crate::error::{Context, Kind, Result};

/// A shell in a process group of its own, which runs its script when its input closes: on a drop, and on `kill -9`.
pub struct Watchdog(Child);

impl Watchdog {
    /// The script gets the argument as `$1`.
    pub fn start(script: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &format!("read -r _; {script}"), "llmd-watchdog"]).arg(argument);
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().map(Self).context(Kind::Failed, "cannot start /bin/sh")
    }

    pub fn group(&self) -> i32 {
        self.0.id() as i32
    }

    /// Ends it before its script has run.
    pub fn dismiss(mut self) {
        let _ = self.0.kill();
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.0.wait();
    }
}
