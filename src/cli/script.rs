//! The commands that run Rhai: a script, a phase, one line, the REPL.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use clap::CommandFactory;
use clap::error::ErrorKind;

use super::{Cli, signals};
use crate::error::{Context, Error, Kind, Result};
use crate::script::{Ending, Flags, Host, OnFailure, Session, Source};
use crate::{progress, repl};

/// Moves the command in front of any flags, so that flags mean the same on either side of it.
pub fn command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    if arguments.get(1).is_none_or(|first| !first.as_encoded_bytes().starts_with(b"-")) {
        return arguments;
    }
    let cli = Cli::command();
    let without_variables = || cli.clone().mut_args(|flag| flag.env(None));
    // Not so if it is the value of the flag before it, or follows a script.
    let is_command = |index: &usize| {
        cli.find_subcommand(&arguments[*index]).is_some()
            && match without_variables().try_get_matches_from(&arguments[..*index]) {
                Ok(before) => !before.contains_id("script"),
                Err(error) => error.kind() != ErrorKind::InvalidValue,
            }
    };
    if let Some(index) = (1..arguments.len()).find(is_command) {
        arguments[1..=index].rotate_right(1);
    }
    arguments
}

pub fn file(path: &Path, flags: Flags) -> Result<u8> {
    if path.extension().is_none() && !path.is_file() {
        let (word, cli) = (path.display().to_string(), Cli::command());
        let commands = cli.get_subcommands().map(clap::Command::get_name);
        return Err(
            Error::input(format!("`{word}` is neither a command nor a script")).suggest(&word, commands)
        );
    }
    let source = Source::script(path)?;
    with_host(flags, move |host| match Session::run(host, &source)? {
        Ending::Value(_) => Ok(0),
        Ending::Exit(code) => Ok(code),
    })
}

pub fn phase(name: &str, flags: Flags) -> Result<u8> {
    file(Path::new(&format!("scripts/{name}.rhai")), flags)
}

pub fn with_arguments(name: &str, arguments: impl Into<Vec<String>>) -> Result<u8> {
    phase(name, Flags { arguments: arguments.into(), ..Flags::default() })
}

pub fn eval(source: Source, flags: Flags) -> Result<u8> {
    with_host(flags, move |host| {
        let session = Session::with_cluster(host)?;
        repl::refuse_kubectls_words(&session, &source.text)?;
        match session.run_checked(&source)? {
            Ending::Value(value) => {
                value.into_iter().for_each(progress::data);
                Ok(0)
            }
            Ending::Exit(code) => Ok(code),
        }
    })
}

pub fn repl(flags: Flags) -> Result<u8> {
    with_host(Flags { on_failure: None, ..flags }, repl::run)
}

pub fn reference(page: crate::script::Page) -> Result<u8> {
    with_host(Flags::default(), move |host| {
        progress::data(Session::new(host)?.reference(page)?.trim_end());
        Ok(0)
    })
}

pub(super) fn with_host(
    flags: Flags,
    work: impl FnOnce(Arc<Host>) -> Result<u8> + Send + 'static,
) -> Result<u8> {
    crate::spec::read_defaults_ahead();
    let runtime = super::runtime()?;
    let host = Host::new(flags.settled()?, runtime.handle().clone());
    signals::interrupt_scripts(&host)?;
    let thread = std::thread::Builder::new().stack_size(crate::script::STACK_BYTES).spawn(move || {
        if host.flags.on_failure == Some(OnFailure::Repl) {
            repl::open_on_failure(host.clone());
        }
        work(host)
    });
    let outcome = thread.context(Kind::Failed, "cannot start the script's thread")?.join();
    // A name lookup that was given up on must not hold the exit.
    runtime.shutdown_background();
    outcome.unwrap_or_else(|_| {
        Err(Error::failed("llmd crashed").hint("`llmd teardown` removes what was created"))
    })
}
