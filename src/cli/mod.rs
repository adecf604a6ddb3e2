//! The command line: one file per command, and the terminal they write to.

mod capacity;
mod check;
mod compare;
mod decide;
mod eject;
mod help;
mod load;
mod load_shape;
mod reference;
mod report;
mod script;
mod signals;
mod sim;
mod terminal;
mod test;
mod upload;

use std::ffi::{OsStr, OsString};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::builder::BoolishValueParser;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::error::{Context, Error, Kind, Result};
use crate::script::{Flags, Source};
use crate::secret;

/// Stands up an LLM serving stack on Kubernetes, benchmarks it and tears it down.
/// Start with `llmd init`. With a script, runs it. With no script and no command, opens a REPL.
#[derive(Parser)]
#[command(version, args_override_self = true, infer_long_args = true, subcommand_precedence_over_arg = false)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    /// A Rhai script to run
    script: Option<PathBuf>,

    #[command(flatten)]
    flags: Flags,

    /// Show each step in detail
    #[arg(short, long, global = true, env = "LLMDBENCH_VERBOSE", value_parser = BoolishValueParser::new())]
    #[arg(help_heading = None::<&str>)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Write a spec, a workload, a hook and a test to start from
    Init {
        #[arg(default_value = ".")]
        dir: String,
    },
    /// Do the whole job: stand up, smoke-test, send load, collect and tear down
    Nightly(Flags),
    /// Say what a key of the spec holds, or what a word in the output means
    Explain {
        /// As in harness.slos, or steady [default: the top level]
        key: Vec<String>,
        /// Print a JSON Schema of specs, for an editor
        #[arg(long, conflicts_with = "key")]
        schema: bool,
    },
    /// Print the objects that standup would create
    Plan(Flags),
    /// Deploy the stack and smoke-test it
    Standup(Flags),
    /// Check that the stack serves its model
    Smoketest(Flags),
    /// Send load to the stack and collect the results
    Run(Flags),
    /// Find the highest rate, concurrency or speed of a trace that meets the SLOs
    Search(Flags),
    /// Wait for a detached run and collect its results
    Fetch(Flags),
    /// Stop a detached run and keep what it has measured
    Cancel(Flags),
    /// Delete what llmd created for the stack
    Teardown {
        /// The stack's id, as `llmd list` shows it. It needs no spec, and may be somebody else's
        id: Option<String>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Show the stacks in the cluster, with their owners and GPUs
    List {
        /// Look in every namespace that you may see
        #[arg(short = 'A', long)]
        all_namespaces: bool,
        /// Print an array, for programs
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        flags: Flags,
    },
    /// Measure each point of an experiment file (-e)
    Experiment(Flags),
    /// Find the best engine flags among those of a tuning file (-e)
    Tune(Flags),
    #[command(flatten)]
    Decide(decide::Question),
    /// Run one line of Rhai and print its value
    Eval {
        #[arg(allow_hyphen_values = true)]
        code: String,
        #[command(flatten)]
        flags: Flags,
    },
    /// Copy built-in modules, scripts or specs into this folder, to change them
    Eject(eject::Arguments),
    /// Find mistakes in scripts without running them
    Check(check::Arguments),
    /// Run the tests of your own scripts
    Test(test::Arguments),
    /// Say whether a model fits its GPUs under vLLM
    Capacity(capacity::Arguments),
    /// Benchmark an OpenAI-compatible server from this machine
    Load(load::Arguments),
    /// Rebuild report.html and summary.csv in a results folder
    Report(report::Arguments),
    /// Judge results against a baseline, and exit 1 on a regression
    Compare(compare::Arguments),
    /// Copy a folder to s3://, gs:// or another folder, leaving out what is already there
    Upload(upload::Arguments),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Serve a simulated model
    Sim(sim::Arguments),
    /// Print a page of the reference: by default, the primitives
    Reference(reference::Arguments),
}

pub fn main() -> ExitCode {
    let arguments = script::command_first(std::env::args_os().collect());
    learn_secrets(&arguments);
    let command = without_empty_variables(with_letters_of_their_own(Cli::command()));
    let matches = help::fitted(command, &arguments).get_matches_from(arguments);
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    terminal::install(cli.verbose);
    let outcome = dispatch(cli).and_then(|code| terminal::finish().map(|()| code));
    ExitCode::from(outcome.unwrap_or_else(|error| {
        tracing::error!("{}", error.report());
        exit_code(&error)
    }))
}

/// Before anything is shown or written.
fn learn_secrets(arguments: &[OsString]) {
    let is_read = |name: &str| {
        name.starts_with("LLMD") || name.to_lowercase().ends_with("_proxy") || name == "HF_ENDPOINT"
    };
    let variables =
        std::env::vars_os().filter(|(name, _)| is_read(&name.to_string_lossy())).map(|(_, value)| value);
    secret::learn(
        &arguments.iter().cloned().chain(variables).map(|word| word.to_string_lossy().into_owned()).collect(),
    );
    secret::learn(&serde_json::json!({"api_key": std::env::var("LLMD_API_KEY").ok()}));
}

/// As in llm-d-benchmark, `-r` and `-d` mean different things to different commands, and a variable that
/// a job exports for one command does not stop another.
fn with_letters_of_their_own(command: clap::Command) -> clap::Command {
    let measuring = |command: clap::Command| {
        let command =
            command.mut_arg("release", |flag| flag.short(None)).mut_arg("output", |flag| flag.short('r'));
        command.mut_arg("debug", |flag| flag.short('d').env("LLMDBENCH_DEBUG"))
    };
    let deploying = |command: clap::Command| {
        command
            .mut_arg("wait_timeout", |flag| flag.env(None))
            .mut_arg("endpoint_url", |flag| flag.env(None))
            .mut_arg("wva", |flag| flag.env("LLMDBENCH_WVA"))
            .mut_arg("epp_keda_saturation", |flag| flag.env("LLMDBENCH_EPP_KEDA_SATURATION"))
    };
    command
        .mut_subcommand("standup", deploying)
        .mut_subcommand("run", measuring)
        .mut_subcommand("experiment", measuring)
        .mut_subcommand("teardown", |teardown| teardown.mut_arg("deep", |flag| flag.short('d')))
}

/// CI systems export a variable that has no value as an empty one.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty = |name: &OsStr| std::env::var_os(name).is_some_and(|value| value.is_empty());
    command
        .mut_args(|flag| {
            match flag.get_env().map(OsStr::to_owned) {
                Some(name) if is_empty(&name) => flag.env(None),
                // Any of them may hold a password.
                Some(_) => flag.hide_env_values(true),
                None => flag,
            }
        })
        .mut_subcommands(without_empty_variables)
}

fn dispatch(cli: Cli) -> Result<u8> {
    match (cli.command, cli.script) {
        (None, None) => script::repl(cli.flags),
        (None, Some(path)) => script::file(&path, cli.flags),
        (Some(_), Some(path)) => {
            Err(Error::input(format!("give a command or the script {}, not both", path.display())))
        }
        (Some(command), None) => match command {
            Command::Init { dir } => script::with_arguments(
                "init",
                [format!("--dir={dir}"), format!("--from-cluster={}", std::io::stdin().is_terminal())],
            ),
            // It would pass on the simulator, night after night.
            Command::Nightly(Flags { spec: None, .. }) if Path::new("spec.yaml").exists() => {
                Err(Error::input("this folder has a spec.yaml, and no spec is named")
                    .hint("give --spec spec.yaml, or --spec local for the simulator"))
            }
            Command::Nightly(flags) => script::phase("nightly", flags),
            Command::Explain { key, schema } => script::with_arguments(
                "explain",
                [format!("--key={}", key.join(" ")), format!("--schema={schema}")],
            ),
            Command::Test(arguments) => test::run(arguments),
            Command::Plan(flags) => script::phase("plan", flags),
            Command::Standup(flags) => script::phase("standup", flags),
            Command::Smoketest(flags) => script::phase("smoketest", flags),
            Command::Run(flags) => script::phase("run", flags),
            Command::Search(flags) => script::phase("search", flags),
            Command::Fetch(flags) => script::phase("fetch", flags),
            Command::Cancel(flags) => script::phase("cancel", flags),
            Command::Teardown { id, flags } => script::phase("teardown", Flags { id, ..flags }),
            Command::List { all_namespaces, json, flags } => {
                script::phase("list", Flags { all_namespaces, json, ..flags })
            }
            Command::Experiment(flags) => script::phase("experiment", flags),
            Command::Tune(flags) => script::phase("tune", flags),
            Command::Decide(question) => decide::run(question),
            Command::Eval { code, flags } => {
                script::eval(Source { name: "<eval>".into(), text: code }, flags)
            }
            Command::Eject(arguments) => eject::run(arguments),
            Command::Check(arguments) => check::run(arguments),
            Command::Capacity(arguments) => capacity::run(arguments),
            Command::Load(arguments) => load::run(arguments),
            Command::Report(arguments) => report::run(arguments),
            Command::Compare(arguments) => compare::run(arguments),
            Command::Upload(arguments) => upload::run(arguments),
            Command::Completions { shell } => Ok(completions(shell)),
            Command::Sim(arguments) => sim::run(arguments),
            Command::Reference(arguments) => reference::run(arguments),
        },
    }
}

fn completions(shell: clap_complete::Shell) -> u8 {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut with_letters_of_their_own(Cli::command()), "llmd", &mut script);
    crate::progress::data(String::from_utf8_lossy(&script));
    0
}

fn exit_code(error: &Error) -> u8 {
    match error.kind {
        Kind::Input | Kind::UnknownKey => 2,
        Kind::Interrupted => signals::exit_code(),
        _ => 1,
    }
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    // Two workers keep a lease renewed beside a busy copy, whatever the machine's size.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    runtime.context(Kind::Failed, "cannot start the async runtime")
}
