//! The REPL: the same engine and primitives as scripts, one entry at a time.

use std::io::IsTerminal;
use std::sync::Arc;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::error::{Context, Error, Kind, Result};
use crate::progress;
use crate::script::{Ending, Host, Session};

pub fn run(host: Arc<Host>) -> Result<u8> {
    let mut session = Session::new(host.clone())?;
    let code = converse(&host, &mut session);
    host.resume();
    session.close()?;
    code
}

fn converse(host: &Host, session: &mut Session) -> Result<u8> {
    let mut editor = DefaultEditor::new().context(Kind::Failed, "cannot open the terminal")?;
    let interactive = std::io::stdin().is_terminal();
    if interactive {
        tracing::info!("llmd {}. help() lists the primitives; Ctrl-D leaves.", env!("CARGO_PKG_VERSION"));
    }
    let mut code = 0;
    while let Some(entry) = read_entry(&mut editor, session)? {
        match session.enter(&entry) {
            Ok(Ending::Value(value)) => value.into_iter().for_each(progress::data),
            Ok(Ending::Exit(code)) => return Ok(code),
            Err(error) if error.kind == Kind::Interrupted && !interactive => return Err(error),
            Err(error) => {
                tracing::error!("{}", error.report());
                // Nobody watches piped input, so its errors must show in the exit code.
                code = u8::from(!interactive);
            }
        }
        progress::idle();
        host.resume();
    }
    Ok(code)
}

/// Reads lines until they make a whole entry. `None` at the end of input.
fn read_entry(editor: &mut DefaultEditor, session: &Session) -> Result<Option<String>> {
    let mut lines: Vec<String> = Vec::new();
    loop {
        match editor.readline(if lines.is_empty() { "llmd> " } else { "  ... " }) {
            Ok(line) => lines.push(line),
            Err(ReadlineError::Interrupted) => lines.clear(),
            Err(ReadlineError::Eof) => return Ok((!lines.is_empty()).then(|| lines.join("\n"))),
            Err(error) => return Err(Error::from_chain(Kind::Failed, &error).during("cannot read input")),
        }
        let entry = lines.join("\n");
        if entry.trim().is_empty() {
            lines.clear();
        } else if !session.is_unfinished(&entry) {
            editor.add_history_entry(&entry).context(Kind::Failed, "cannot keep history")?;
            return Ok(Some(entry));
        }
    }
}
