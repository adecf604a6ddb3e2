//! `llmd capacity`.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use serde_json::json;

use crate::capacity::{self, SETTINGS, Server, Takes, Verdict};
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
    server: ServerFlags,
}

/// A flag for each of the server's settings.
struct ServerFlags(ArgMatches);

impl Args for ServerFlags {
    fn augment_args(command: Command) -> Command {
        command.args(SETTINGS.iter().map(|setting| {
            let (short, long): (Vec<&str>, Vec<&str>) =
                setting.aliases.iter().partition(|alias| alias.len() == 1);
            let flag = Arg::new(setting.name)
                .long(setting.flag())
                .aliases(long)
                .help(setting.help)
                .action(ArgAction::Set);
            let flag = flag.short(short.first().and_then(|alias| alias.chars().next()));
            match setting.takes {
                Takes::Value(name) => flag.value_name(name).allow_negative_numbers(true),
                Takes::Switch => flag.num_args(0).default_missing_value("true"),
                Takes::Toggle => {
                    flag.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true")
                }
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ServerFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

pub fn run(Arguments { model, json, server }: Arguments) -> Result<u8> {
    let server = Server::read(|setting| Ok(server.0.get_one(setting.name).cloned()))?;
    let hub = Hub::new(hub::token_from_environment())?;
    let runtime = super::runtime()?;
    let report = runtime.block_on(capacity::look_up(&hub, &model, &server));
    // A name lookup that was given up on must not hold the exit.
    runtime.shutdown_background();
    let report = report?;
    progress::data(if json { format!("{:#}", json!(report)) } else { capacity::table(&report) });
    Ok((report.verdict == Verdict::No).into())
}
