//! A program that runs to its end, and leaves no process behind however the wait for it ends.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::error::{Context, Error, Kind, Result};
use crate::text::MAX_FILE_BYTES;
use crate::watchdog::Watchdog;

/// For a program to write what it has, once it is asked to stop.
const GRACE: Duration = Duration::from_secs(25);
const POLL: Duration = Duration::from_millis(10);

pub struct Command {
    pub argv: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub timeout: Option<Duration>,
    /// Takes both outputs, which are then not returned.
    pub log: Option<PathBuf>,
}

#[derive(Default)]
pub struct Ending {
    /// 128 + N after signal N, as in a shell.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

struct Group(Child, Option<Watchdog>);

impl Drop for Group {
    fn drop(&mut self) {
        // Failures here mean that the processes are already gone.
        let (leader, asked) = (Pid::from_raw(self.0.id() as i32), Instant::now());
        let mut runs = || matches!(self.0.try_wait(), Ok(None));
        if runs() {
            let _ = kill(leader, Signal::SIGTERM);
        }
        while runs() && asked.elapsed() < GRACE {
            std::thread::sleep(POLL);
        }
        let _ = killpg(leader, Signal::SIGKILL);
        self.1.take().into_iter().for_each(Watchdog::dismiss);
        let _ = self.0.wait();
    }
}

impl Command {
    pub async fn run(&self) -> Result<Ending> {
        let (program, arguments) =
            self.argv.split_first().ok_or_else(|| Error::input("the command is empty"))?;
        let action = format!("cannot run `{program}`");
        // Files, unlike pipes, need no reader and are not held open by a stray grandchild.
        let [stdout, stderr] = self.outputs().context(Kind::Failed, "cannot open a file for the output")?;
        let spawn = || {
            std::process::Command::new(program)
                .args(arguments)
                .envs(&self.variables)
                .stdin(Stdio::null())
                .stdout(stdout.try_clone()?)
                .stderr(stderr.try_clone()?)
                .process_group(0)
                .spawn()
        };
        let (mut group, started) = (Group(spawn().context(Kind::NotFound, &action)?, None), Instant::now());
        group.1 = Some(Watchdog::start(r#"kill -s KILL -- "-$1""#, group.0.id().to_string())?);
        let status = loop {
            if let Some(status) = group.0.try_wait().context(Kind::Failed, &action)? {
                break status;
            }
            if let Some(limit) = self.timeout.filter(|limit| started.elapsed() > *limit) {
                let limit = humantime::format_duration(limit);
                return Err(Error::new(Kind::Timeout, format!("`{program}` did not end within {limit}")));
            }
            tokio::time::sleep(POLL).await;
        };
        let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default());
        if self.log.is_some() {
            return Ok(Ending { code, ..Ending::default() });
        }
        let text = |file| text_of(file).context(Kind::Failed, format_args!("the output of `{program}`"));
        Ok(Ending { code, stdout: text(stdout)?, stderr: text(stderr)? })
    }

    fn outputs(&self) -> io::Result<[File; 2]> {
        let Some(path) = &self.log else { return Ok([tempfile::tempfile()?, tempfile::tempfile()?]) };
        path.parent().map(std::fs::create_dir_all).transpose()?;
        let log = File::create(path)?;
        Ok([log.try_clone()?, log])
    }
}

fn text_of(mut file: File) -> io::Result<String> {
    if file.metadata()?.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("it is over the limit of 16 MiB; use the option `log`"));
    }
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(0))?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
