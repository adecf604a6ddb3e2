//! `llmd history`, `ab`, `bisect` and `size`. Each is a script, which gets these flags as its `arguments()`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::script;
use crate::error::Result;
use crate::script::Flags;

#[derive(Subcommand)]
pub enum Question {
    /// Find the runs at which a figure stepped, and what changed there
    History {
        /// The folder that holds the runs. It gets history.html
        #[arg(default_value = "llmd-results")]
        dir: PathBuf,
        /// The least step, as a share [default: 0.05]
        #[arg(long, value_name = "SHARE")]
        threshold: Option<String>,
        /// Print the answer as JSON
        #[arg(long)]
        json: bool,
    },
    /// Say whether B is really better than A, from fresh deployments of each in turn
    Ab {
        /// What A changes in the spec [default: nothing]
        #[arg(long, value_name = "KEY=VALUE")]
        a: Vec<String>,
        /// What B changes in the spec
        #[arg(long, value_name = "KEY=VALUE", required = true)]
        b: Vec<String>,
        #[command(flatten)]
        judging: Judging,
    },
    /// Find the first of a key's values that makes the stack worse, or breaks it
    Bisect {
        /// The key of the spec, as in standalone.image.tag
        #[arg(long)]
        key: String,
        /// Its values in order, from a good one to a bad one
        #[arg(long, value_name = "A,B,C", value_delimiter = ',', required = true)]
        values: Vec<String>,
        #[command(flatten)]
        judging: Judging,
    },
    /// Find the fewest replicas that carry the workload within the SLOs
    Size {
        /// The most replicas to try [default: 16]
        #[arg(long, value_name = "N")]
        most: Option<String>,
        /// Print the answer as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        flags: Flags,
    },
}

#[derive(Args)]
pub struct Judging {
    /// The figure to judge by, as in ttft_ms.p99 [default: e2e_ms.mean]
    #[arg(long)]
    figure: Option<String>,
    /// The most times to deploy each of two sides [default: 20]
    #[arg(long, value_name = "N")]
    rounds: Option<String>,
    /// Two sides that surely differ by less than this share are the same [default: 0.05]
    #[arg(long, value_name = "SHARE")]
    threshold: Option<String>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(question: Question) -> Result<u8> {
    let judged = |name, Judging { figure, rounds, threshold, json, flags }, own: Vec<String>| {
        let more = [words("figure", figure), words("rounds", rounds), words("threshold", threshold), own];
        (name, Flags { json, ..flags }, more.concat())
    };
    let (name, mut flags, arguments) = match question {
        Question::History { dir, threshold, json } => {
            let arguments = [words("dir", [dir.display()]), words("threshold", threshold)];
            ("history", Flags { json, ..Flags::default() }, arguments.concat())
        }
        Question::Ab { a, b, judging } => judged("ab", judging, [words("a", a), words("b", b)].concat()),
        Question::Bisect { key, values, judging } => {
            judged("bisect", judging, [words("key", [key]), words("values", values)].concat())
        }
        Question::Size { most, json, flags } => ("size", Flags { json, ..flags }, words("most", most)),
    };
    flags.arguments.extend(arguments);
    script::phase(name, flags)
}

fn words(flag: &str, values: impl IntoIterator<Item = impl std::fmt::Display>) -> Vec<String> {
    values.into_iter().map(|value| format!("--{flag}={value}")).collect()
}
