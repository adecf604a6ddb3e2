//! `llmd compare`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::error::Result;
use crate::progress;
use crate::results::compare::{DEFAULT_THRESHOLD, Options, compare};
use crate::results::report;

#[derive(Args)]
pub struct Arguments {
    /// The baseline: the folder of a run or an experiment, or a summary.json
    a: PathBuf,

    /// The results to judge
    b: PathBuf,

    /// How much worse a figure may get, as 0.05 or 5%
    #[arg(long, value_name = "SHARE", default_value_t = DEFAULT_THRESHOLD, value_parser = share)]
    threshold: f64,

    /// Print the comparison as JSON
    #[arg(long)]
    json: bool,

    /// Where to write the comparison as a page [default: comparison.html in B's folder]
    #[arg(long, value_name = "FILE")]
    page: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    let options = Options { threshold: arguments.threshold, in_progress: false };
    let comparison = compare(&arguments.a, &arguments.b, options)?;
    progress::data(if arguments.json { format!("{:#}", json!(comparison)) } else { comparison.table() });
    if let Some(page) =
        arguments.page.clone().or(arguments.b.is_dir().then(|| arguments.b.join("comparison.html")))
    {
        match report::write_comparison(&comparison, &page) {
            Ok(()) => tracing::info!("report: {}", page.display()),
            // Stored results may be read-only, and the verdict stands without its page.
            Err(error) if arguments.page.is_none() => {
                tracing::warn!("{error}; name another place with --page")
            }
            Err(error) => return Err(error),
        }
    }
    Ok(u8::from(!comparison.passed))
}

fn share(text: &str) -> Result<f64, std::num::ParseFloatError> {
    match text.strip_suffix('%') {
        Some(percent) => Ok(percent.parse::<f64>()? / 100.0),
        None => text.parse(),
    }
}
