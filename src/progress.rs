//! How the library speaks without knowing the terminal: `tracing` events, which `cli` draws.
//!
//! `info!` is a lasting line, `warn!` a warning and `debug!` a line for `--verbose`.

use std::fmt::Display;

pub const STATUS: &str = "llmd::status";
pub const HEADING: &str = "llmd::heading";
pub const VIEW: &str = "llmd::view";
pub const DATA: &str = "llmd::data";

/// What is going on right now. A terminal redraws one line; a log gets a line every few seconds.
pub fn status(text: impl Display) {
    tracing::info!(target: STATUS, "{text}");
}

/// Takes the status away.
pub fn idle() {
    status("");
}

pub fn heading(text: impl Display) {
    tracing::info!(target: HEADING, "{text}");
}

/// A result, for standard output.
pub fn data(text: impl Display) {
    tracing::info!(target: DATA, "{text}");
}

/// A result that replaces the one before it on a terminal.
pub fn view(text: impl Display) {
    tracing::info!(target: VIEW, "{text}");
}
