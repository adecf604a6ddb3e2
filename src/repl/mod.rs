//! The REPL: the same engine and primitives as scripts, one entry at a time.

mod complete;
mod habits;
mod history;
mod keyboard;

use std::collections::VecDeque;
use std::io::{IsTerminal, stderr, stdin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use nix::unistd::{getpgrp, tcgetpgrp};

use self::keyboard::{Input, Keyboard};
use crate::error::{Error, Kind, Result};
use crate::progress;
use crate::script::{Ending, Host, Session, postmortem};

/// What the REPL and the signal handler tell each other.
#[derive(Default)]
pub struct Presence {
    /// Someone is at the prompt, so Ctrl-C stops only the entry.
    pub open: AtomicBool,
    /// A signal has told the process to end.
    pub leaving: AtomicBool,
}

pub fn run(host: Arc<Host>) -> Result<u8> {
    let mut session = Session::with_cluster(host.clone())?;
    if stdin().is_terminal() {
        tracing::info!(
            r#"llmd {}. Try k.list("pods") or top(). Tab completes; help lists functions; Ctrl-D leaves."#,
            env!("CARGO_PKG_VERSION")
        );
    }
    let code = converse(&host, &mut session);
    session.close()?;
    code
}

pub fn refuse_kubectls_words(session: &Session, entry: &str) -> Result<()> {
    habits::pointer(entry).filter(|_| !session.parses(entry)).map_or(Ok(()), Err)
}

/// Has a script on this thread open the REPL where it fails.
pub fn open_on_failure(host: Arc<Host>) {
    if !is_attended() {
        return tracing::warn!("--on-failure repl needs a terminal, so a failure will clean up at once");
    }
    postmortem::install(move |site| {
        // A job can be sent to the background after it starts.
        if !is_attended() {
            return Ok(());
        }
        tracing::error!("{}", site.error.report());
        let mut session = Session::with_cluster(host.clone())?;
        let names = session.adopt(site.variables).join(", ");
        tracing::info!("Paused before the cleanups. In scope: {names}. Ctrl-D cleans up and goes on.");
        let ended = converse(&host, &mut session);
        session.step_out()?;
        ended.map(drop)
    });
}

/// A background job that read its terminal would be stopped, with its GPUs held.
fn is_attended() -> bool {
    stderr().is_terminal() && tcgetpgrp(stdin()) == Ok(getpgrp())
}

fn converse(host: &Host, session: &mut Session) -> Result<u8> {
    let interactive = stdin().is_terminal();
    let presence = host.state::<Presence>();
    let mut prompt = Prompt { host, keyboard: Keyboard::open()?, pasted: VecDeque::new() };
    presence.open.store(interactive, SeqCst);
    let code = prompt.answer_entries(session, interactive);
    presence.open.store(false, SeqCst);
    prompt.resume()?;
    code
}

struct Prompt<'a> {
    host: &'a Host,
    keyboard: Keyboard,
    pasted: VecDeque<String>,
}

impl Prompt<'_> {
    fn answer_entries(&mut self, session: &mut Session, interactive: bool) -> Result<u8> {
        let mut code = 0;
        while let Some(entry) = self.read_entry(session)? {
            let outcome =
                refuse_kubectls_words(session, &entry).and_then(|()| session.enter(&habits::as_code(&entry)));
            progress::idle();
            // Only now, since running it may have made a secret known.
            if interactive {
                history::keep(&entry);
            }
            self.keyboard.recall(entry);
            match outcome {
                Ok(Ending::Value(value)) => value.into_iter().for_each(progress::data),
                Ok(Ending::Exit(code)) => return Ok(code),
                Err(error) => {
                    self.resume()?;
                    self.pasted.clear();
                    tracing::error!("{}", error.report());
                    // Nobody watches piped input, so its errors must show in the exit code.
                    code = u8::from(!interactive);
                }
            }
            self.resume()?;
        }
        Ok(code)
    }

    /// Forgets a Ctrl-C or an `exit`, but not a signal to leave.
    fn resume(&self) -> Result<()> {
        self.host.resume();
        if self.host.state::<Presence>().leaving.load(SeqCst) {
            self.host.interrupt();
            return Err(Error::new(Kind::Interrupted, "interrupted"));
        }
        Ok(())
    }

    /// Reads lines until they make a whole entry. `None` at the end of input.
    fn read_entry(&mut self, session: &Session) -> Result<Option<String>> {
        let mut lines: Vec<String> = Vec::new();
        loop {
            let input = match self.pasted.pop_front() {
                Some(line) => Input::Line(line),
                None => {
                    let prompt = if lines.is_empty() { self.text(session) } else { "  ... ".into() };
                    self.keyboard.read(self.host, prompt, |line| complete::candidates(session, line))?
                }
            };
            match input {
                // A paste is one script if it parses as one, and otherwise lines as if typed.
                Input::Line(text) if text.contains('\n') && !session.parses(&text) => {
                    self.pasted.extend(text.lines().map(String::from));
                    continue;
                }
                Input::Line(line) => lines.push(line),
                Input::Cancelled => lines.clear(),
                Input::End => return Ok((!lines.is_empty()).then(|| lines.join("\n"))),
            }
            let entry = lines.join("\n");
            if entry.trim().is_empty() {
                lines.clear();
            } else if !session.is_unfinished(&entry) {
                return Ok(Some(entry));
            }
        }
    }

    fn text(&self, session: &Session) -> String {
        let place = session.place().map(|place| format!(" {place}")).unwrap_or_default();
        let mode = if self.host.flags.dry_run { " (dry run)" } else { "" };
        format!("llmd{place}{mode}> ").replace(char::is_control, "")
    }
}
