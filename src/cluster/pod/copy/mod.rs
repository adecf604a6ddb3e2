//! Files and trees, into a pod and out of it.
//!
//! Each copy is one command: a fixed shell script, with the paths as its arguments. Both directions
//! build the copy under a temporary name and rename it only once the stream's end mark has come.

mod download;
mod stage;
mod tree;
mod unpack;
mod upload;
mod worker;

pub(super) use tree::{Content, Entry, Tree};

use super::Pod;
use super::input::Input;
use super::lines::Kept;
use super::process::{Event, Process};
use crate::error::{Error, Kind, Result};

/// The exit codes of the scripts' own refusals.
const NO_SUCH_PATH: i32 = 80;
const WRONG_TYPE: i32 = 81;
const CUT_SHORT: i32 = 82;
const NO_TAR: i32 = 83;

const HELPERS: &str = include_str!("helpers.sh");

impl Pod {
    async fn spawn_shell(&self, script: &str, arguments: &[&str], input: Input) -> Result<Process> {
        let script = format!("{HELPERS}{script}");
        let code: Vec<_> = script.lines().map(str::trim).filter(|line| !line.starts_with('#')).collect();
        let code = code.join("\n");
        let argv: Vec<String> =
            ["sh", "-c", &code, "sh"].iter().chain(arguments).map(|&a| a.into()).collect();
        self.spawn(&argv, input).await
    }

    /// Runs a script that must succeed, and returns what it printed.
    pub(super) async fn shell(&self, script: &str, arguments: &[&str], input: Input) -> Result<String> {
        self.try_shell(script, arguments, input).await?.into_stdout()
    }

    async fn try_shell(&self, script: &str, arguments: &[&str], input: Input) -> Result<Exited> {
        let mut process = self.spawn_shell(script, arguments, input).await?;
        let (mut stdout, mut stderr) = (Kept::default(), Kept::default());
        loop {
            match process.next().await? {
                Event::Stdout(data) => stdout.push_to_tail(&data),
                Event::Stderr(data) => stderr.push_to_tail(&data),
                Event::Exit(code) => return Ok(Exited { code, stdout, stderr }),
            }
        }
    }
}

struct Exited {
    code: i32,
    stdout: Kept,
    stderr: Kept,
}

impl Exited {
    fn into_stdout(self) -> Result<String> {
        if self.code == 0 { Ok(self.stdout.text()) } else { Err(failure(self.code, &self.stderr)) }
    }
}

/// Why a script ended without finishing its work.
fn failure(code: i32, stderr: &Kept) -> Error {
    let said = stderr.last_lines();
    let kind = match code {
        0 | CUT_SHORT => Kind::Unreachable,
        NO_SUCH_PATH => Kind::NotFound,
        WRONG_TYPE => Kind::Input,
        _ => Kind::Failed,
    };
    match said.split_once('\n') {
        Some((first, rest)) => Error::new(kind, first).detail(rest),
        None if !said.is_empty() => Error::new(kind, said),
        None if kind == Kind::Unreachable => Error::new(kind, "the stream ended early"),
        None => Error::new(kind, format!("the shell exited with code {code}")),
    }
}

/// A path in the pod that no program takes for an option.
fn remote_path(path: &str) -> Result<String> {
    if path.is_empty() || path.contains('\0') {
        return Err(Error::input(format!("{path:?} is not a path")));
    }
    Ok(match path.trim_end_matches('/') {
        "" => "/.".into(),
        path if path.starts_with('/') => path.into(),
        path => format!("./{path}"),
    })
}

pub(super) fn absolute(path: &str) -> Result<&str> {
    // The loader splits its library path at these, and `env` takes a word with `=` for a variable.
    if path.starts_with('/') && !path.contains([':', ';', '=', '\0']) {
        return Ok(path);
    }
    Err(Error::input(format!("`{path}` is not an absolute path free of `:`, `;` and `=`")))
}

fn unique_word() -> String {
    format!("llmd-{:032x}", rand::random::<u128>())
}
