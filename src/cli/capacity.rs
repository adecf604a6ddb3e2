//! `llmd capacity`.

use clap::Args;
use serde_json::json;

use crate::capacity::{self, Server, Verdict};
use crate::error::Result;
use crate::hub::{self, Hub};
use crate::progress;

#[derive(Args)]
pub struct Arguments {
    /// A Hub id, or a folder with a config.json
    #[arg(value_name = "MODEL_OR_DIR")]
    model: String,

    /// Print the answer as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten, next_help_heading = "The server")]
    server: Server,
}

pub fn run(Arguments { model, json, server }: Arguments) -> Result<u8> {
    let hub = Hub::new(hub::token_from_environment())?;
    let runtime = super::runtime()?;
    let report = runtime.block_on(capacity::look_up(&hub, &model, &server));
    // A name lookup that was given up on must not hold the exit.
    runtime.shutdown_background();
    let report = report?;
    progress::data(if json { format!("{:#}", json!(report)) } else { capacity::table(&report) });
    Ok((report.verdict == Verdict::No).into())
}
