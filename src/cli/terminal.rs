//! Draws the library's events: data on standard output, progress on standard error, secrets masked.

use std::fmt::Debug;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context as LayerContext, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::error::{Context, Kind, Result};
use crate::{progress, secret};

/// A log has no line to redraw, so it gets the status only this often.
const LOG_STATUS_EVERY: Duration = Duration::from_secs(10);

struct Screen {
    spinner: Option<ProgressBar>,
    view: Option<ProgressBar>,
    /// The words of each status logged lately, and when.
    logged: Vec<(String, Instant)>,
    lost_output: Option<io::Error>,
}

static SCREEN: Mutex<Screen> =
    Mutex::new(Screen { spinner: None, view: None, logged: Vec::new(), lost_output: None });

struct Terminal {
    level: Level,
    interactive: bool,
    colour: bool,
}

pub fn install(verbose: bool) {
    let interactive = io::stderr().is_terminal();
    let colour = interactive && std::env::var_os("NO_COLOR").is_none();
    let level = if verbose { Level::DEBUG } else { Level::INFO };
    tracing_subscriber::registry().with(Terminal { level, interactive, colour }).init();
}

/// Clears the status line, and fails if results could not be written.
pub fn finish() -> Result<()> {
    let mut screen = SCREEN.lock().unwrap_or_else(PoisonError::into_inner);
    screen.clear_status();
    screen.lost_output.take().map_or(Ok(()), Err).context(Kind::Failed, "cannot write to standard output")
}

impl<S: Subscriber> Layer<S> for Terminal {
    // Libraries' events would show requests that llmd goes on to retry, and their headers.
    fn enabled(&self, metadata: &Metadata<'_>, _: LayerContext<'_, S>) -> bool {
        metadata.is_event() && metadata.target().starts_with("llmd") && *metadata.level() <= self.level
    }

    fn on_event(&self, event: &Event<'_>, _: LayerContext<'_, S>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| text += &format!("{value:?}"));
        let text = secret::mask(&text);
        let mut screen = SCREEN.lock().unwrap_or_else(PoisonError::into_inner);
        match (event.metadata().target(), *event.metadata().level()) {
            (progress::VIEW, _) if self.interactive && io::stdout().is_terminal() => {
                screen.redraw_view(&text)
            }
            (progress::DATA | progress::VIEW, _) => screen.data(&text),
            (progress::STATUS, _) if text.is_empty() => screen.clear_status(),
            (progress::STATUS, _) if self.interactive => screen.redraw_status(&text),
            (progress::STATUS, _) => screen.log_status(&text),
            (progress::HEADING, _) => screen.line(&self.paint("1", &format!("== {text}"))),
            (_, Level::ERROR) => screen.line(&format!("{} {text}", self.paint("1;31", "error:"))),
            (_, Level::WARN) => screen.line(&format!("{} {text}", self.paint("1;33", "warning:"))),
            (_, Level::INFO) => screen.line(&text),
            _ => screen.line(&self.paint("2", &text)),
        }
    }
}

impl Terminal {
    fn paint(&self, style: &str, text: &str) -> String {
        if self.colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into() }
    }
}

impl Screen {
    /// A closed pipe never stops the script, which may still have GPUs to give back.
    fn data(&mut self, text: &str) {
        self.clear_status();
        if let Err(error) = writeln!(io::stdout(), "{text}")
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            self.lost_output = Some(error);
        }
    }

    fn line(&mut self, text: &str) {
        self.clear_status();
        let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
    }

    fn redraw_view(&mut self, text: &str) {
        if self.view.is_none() {
            self.clear_status();
        }
        let style =
            || ProgressStyle::with_template("{msg}\n").unwrap_or_else(|_| ProgressStyle::default_spinner());
        self.view
            .get_or_insert_with(|| ProgressBar::new_spinner().with_style(style()))
            .set_message(text.to_owned());
    }

    fn redraw_status(&mut self, text: &str) {
        self.leave_view();
        let spinner = self.spinner.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
            let spinner = ProgressBar::new_spinner()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
            spinner.enable_steady_tick(Duration::from_millis(120));
            spinner
        });
        spinner.set_message(text.to_owned());
    }

    /// A status is often said once and then stands, so one that differs in more than its numbers is never dropped.
    fn log_status(&mut self, text: &str) {
        let words: String = text.chars().filter(|c| c.is_alphabetic()).collect();
        self.logged.retain(|(_, at)| at.elapsed() < LOG_STATUS_EVERY);
        if self.logged.iter().all(|(earlier, _)| *earlier != words) {
            self.line(text);
            self.logged.push((words, Instant::now()));
        }
    }

    /// Its last text stays on the screen.
    fn leave_view(&mut self) {
        if let Some(view) = self.view.take() {
            view.abandon();
        }
    }

    fn clear_status(&mut self) {
        self.leave_view();
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }
}
