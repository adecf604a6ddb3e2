//! Starting, finding and stopping a slot's server.
//!
//! The server inherits locks on its standard input and its log. While either is held it is alive, and
//! its pid is not somebody else's: a pid alone could have been reused, as after a reboot.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Slot;
use crate::error::{Context, Error, Kind, Result};
use crate::files;

const GRACE: Duration = Duration::from_secs(10);
const INHERITED: [&str; 2] = ["input", "log"];

pub struct Launch {
    pub command: Vec<String>,
    /// Without secrets, or what differs from one start to the next.
    pub shown_command: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// Whatever a later process needs to know, such as the server's address.
    pub facts: Value,
}

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    pid: i32,
    facts: Value,
    #[serde(default)]
    shown_command: Vec<String>,
}

impl Slot {
    pub fn start(&self, launch: Launch) -> Result<()> {
        let Some((program, arguments)) = launch.command.split_first() else {
            return Err(Error::input("the server's command is empty"));
        };
        if self.is_running() {
            return Err(Error::new(Kind::Conflict, format!("the server `{}` is already running", self.name)));
        }
        let spawn = || -> io::Result<_> {
            let [input, log] = INHERITED.map(|name| self.locked_empty_file(name));
            let mut command =
                Command::new(if program == "llmd" { std::env::current_exe()? } else { program.into() });
            let log = log?;
            command
                .args(arguments)
                .envs(&launch.variables)
                .stdin(input?)
                .stdout(log.try_clone()?)
                .stderr(log);
            // A group of its own keeps Ctrl-C away from it, and lets `stop` reach its children.
            command.process_group(0).spawn()
        };
        let mut child = spawn().context(Kind::Input, format_args!("cannot start `{program}`"))?;
        let record = Record {
            format: 1,
            pid: child.id() as i32,
            facts: launch.facts,
            shown_command: launch.shown_command,
        };
        if let Err(error) =
            files::write_whole(&self.record_path(), serde_json::json!(record).to_string().as_bytes())
        {
            let _ = killpg(Pid::from_raw(record.pid), Signal::SIGKILL);
            return Err(error);
        }
        std::thread::spawn(move || child.wait());
        Ok(())
    }

    pub fn is_running(&self) -> bool {
        let is_locked = |file: File| matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        INHERITED.iter().any(|name| File::open(self.folder.join(name)).is_ok_and(is_locked))
    }

    /// What `start` was told, from then until `stop`.
    pub fn facts(&self) -> Result<Option<Value>> {
        Ok(self.record()?.map(|record| record.facts))
    }

    pub fn shown_command(&self) -> Result<Vec<String>> {
        Ok(self.record()?.map(|record| record.shown_command).unwrap_or_default())
    }

    pub fn log_path(&self) -> PathBuf {
        self.folder.join("log")
    }

    /// Ends the server and its children. Returns whether it was running.
    pub async fn stop(&self) -> Result<bool> {
        let was_running = self.is_running();
        if let Some(record) = self.record()?.filter(|_| was_running) {
            let group = Pid::from_raw(record.pid);
            for signal in [Signal::SIGTERM, Signal::SIGKILL] {
                // A failure here means the group is already gone.
                let _ = killpg(group, signal);
                let _ = tokio::time::timeout(GRACE, self.ended()).await;
            }
        }
        if self.is_running() {
            return Err(Error::failed(format!("the server `{}` did not stop", self.name))
                .hint(format!("end whatever has {} open", self.log_path().display())));
        }
        for path in INHERITED
            .iter()
            .map(|name| self.folder.join(name))
            .chain([self.record_path()])
            .filter(|p| p.exists())
        {
            fs::remove_file(&path).context(Kind::Failed, path.display())?;
        }
        Ok(was_running)
    }

    async fn ended(&self) {
        while self.is_running() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    fn locked_empty_file(&self, name: &str) -> io::Result<File> {
        let file = File::options().create(true).read(true).append(true).open(self.folder.join(name))?;
        file.lock()?;
        file.set_len(0)?;
        Ok(file)
    }

    fn record_path(&self) -> PathBuf {
        self.folder.join("server.json")
    }

    fn record(&self) -> Result<Option<Record>> {
        let path = self.record_path();
        let text = path.exists().then(|| crate::text::read(&path)).transpose()?;
        text.map(|text| serde_json::from_str(&text).context(Kind::Failed, path.display())).transpose()
    }
}
