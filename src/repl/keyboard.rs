//! The line editor, on a thread of its own: nothing can wake it, and a signal must wake the script's.

use std::io::{IsTerminal, Write, stdin, stdout};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::complete::Candidates;
use super::{Presence, history};
use crate::error::{Context, Error, Kind, Result};
use crate::script::Host;

const BRACKETED_PASTE_OFF: &str = "\x1b[?2004l";

/// A closed terminal ends the read a moment before its signal arrives.
const HANGUP_DELAY: Duration = Duration::from_millis(500);

pub enum Input {
    Line(String),
    Cancelled,
    End,
}

enum Request {
    Read(String),
    Recall(String),
}

enum Event {
    Read(rustyline::Result<String>),
    Tab(String, mpsc::Sender<Candidates>),
}

pub struct Keyboard {
    requests: mpsc::Sender<Request>,
    events: UnboundedReceiver<Event>,
    /// The terminal's settings as they were found. `None` for a pipe.
    settings: Option<Termios>,
}

impl Keyboard {
    pub fn open() -> Result<Self> {
        let settings = tcgetattr(stdin()).ok();
        let ((requests, inbox), (outbox, events)) = (mpsc::channel(), unbounded_channel());
        let config = Config::builder().completion_type(CompletionType::List).build();
        let mut editor: Editor<Tab, FileHistory> = Editor::with_history(config, history::load())
            .context(Kind::Failed, "cannot open the terminal")?;
        editor.set_helper(Some(Tab(outbox.clone())));
        let serve = move || {
            for request in inbox {
                match request {
                    Request::Read(prompt) => drop(outbox.send(Event::Read(editor.readline(&prompt)))),
                    Request::Recall(entry) => drop(editor.add_history_entry(entry)),
                }
            }
        };
        std::thread::Builder::new().spawn(serve).context(Kind::Failed, "cannot start the line editor")?;
        Ok(Self { requests, events, settings })
    }

    /// Puts an entry within reach of the Up key.
    pub fn recall(&self, entry: String) {
        let _ = self.requests.send(Request::Recall(entry));
    }

    /// Waits for a line, and answers each Tab with `complete` of the text before the cursor.
    pub fn read(
        &mut self,
        host: &Host,
        prompt: String,
        complete: impl Fn(&str) -> Candidates,
    ) -> Result<Input> {
        let _ = self.requests.send(Request::Read(prompt));
        loop {
            match host.block_on(async { Ok(self.events.recv().await) }) {
                Ok(Some(Event::Tab(line, reply))) => drop(reply.send(complete(&line))),
                Ok(Some(Event::Read(Ok(line)))) => return Ok(Input::Line(line)),
                Ok(Some(Event::Read(Err(ReadlineError::Interrupted)))) => return Ok(Input::Cancelled),
                Ok(_) if self.settings.is_some() && !stdin().is_terminal() => {
                    return host.block_on(async {
                        tokio::time::sleep(HANGUP_DELAY).await;
                        Ok(Input::End)
                    });
                }
                Ok(None | Some(Event::Read(Err(ReadlineError::Eof)))) => return Ok(Input::End),
                Ok(Some(Event::Read(Err(error)))) => {
                    return Err(Error::from_chain(Kind::Failed, &error).during("cannot read input"));
                }
                Err(interrupted) => {
                    // Unless told to leave, this was a Ctrl-C that came too late for the last entry.
                    host.resume();
                    if host.state::<Presence>().leaving.load(SeqCst) {
                        self.restore_terminal();
                        return Err(interrupted);
                    }
                }
            }
        }
    }

    /// Does what the editor would have done, had its read ended.
    fn restore_terminal(&self) {
        if let Some(settings) = &self.settings {
            let _ = tcsetattr(stdin(), SetArg::TCSANOW, settings);
            if stdout().is_terminal() {
                let _ = writeln!(stdout(), "{BRACKETED_PASTE_OFF}");
            }
        }
    }
}

/// Passes a Tab to the script's thread, which has the variables.
struct Tab(UnboundedSender<Event>);

impl rustyline::completion::Completer for Tab {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &rustyline::Context) -> rustyline::Result<Candidates> {
        let (reply, answer) = mpsc::channel();
        let _ = self.0.send(Event::Tab(line[..cursor].into(), reply));
        Ok(answer.recv().unwrap_or_default())
    }
}

impl rustyline::hint::Hinter for Tab {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Tab {}
impl rustyline::validate::Validator for Tab {}
impl rustyline::Helper for Tab {}
