//! What `--help` shows. Every command that runs a script takes all the flags, and most have use for a few.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Command, CommandFactory};

use crate::script::Flags;

const STACK: &str = "spec namespace set method model";
const LOAD: &str = "workload slo overrides harness";
const CLUSTER: &str = "kubeconfig context";

/// A command's shared flags, the common ones first.
fn useful(command: &str) -> Vec<&'static str> {
    let groups: &[&str] = match command {
        "llmd" => &["spec namespace arguments"],
        "eval" => &[STACK, "dry_run on_failure arguments", CLUSTER],
        "nightly" => &[STACK, LOAD, "output workspace dry_run on_failure", CLUSTER],
        "plan" => &[STACK, "stack"],
        "standup" => &[STACK, "ttl skip_smoketest stack parallel dry_run", CLUSTER],
        "smoketest" => &[STACK, "endpoint_url", CLUSTER],
        "run" => &[STACK, "endpoint_url", LOAD, "parallelism detach output workspace dry_run", CLUSTER],
        "search" => &[STACK, "slo workload endpoint_url parallelism workspace", CLUSTER],
        "fetch" | "cancel" => &["spec namespace method output workspace", CLUSTER],
        "teardown" => &["spec namespace method stack deep dry_run", CLUSTER],
        "list" => &["namespace", CLUSTER],
        "experiment" | "tune" => {
            &["experiments", STACK, "workload resume skip_teardown output dry_run", CLUSTER]
        }
        "ab" | "bisect" | "size" => &[STACK, "workload slo resume workspace", CLUSTER],
        "test" => &["spec method set workspace namespace", CLUSTER],
        _ => &[],
    };
    groups.iter().flat_map(|group| group.split(' ')).collect()
}

#[derive(clap::Parser)]
struct Shared {
    #[command(flatten)]
    flags: Flags,
}

/// Changes nothing unless the arguments ask for help.
pub fn fitted(command: Command, arguments: &[OsString]) -> Command {
    let has = |words: &[&str]| {
        arguments.iter().take_while(|word| *word != "--").any(|word| words.iter().any(|own| word == own))
    };
    if has(&["--help-all"]) {
        let all = Arg::new("help_all").long("help-all").action(ArgAction::HelpLong).global(true).hide(true);
        command.arg(all)
    } else if has(&["-h", "--help", "help"]) {
        brief(command, &Shared::command()).mut_subcommands(|own| brief(own, &Shared::command()))
    } else {
        command
    }
}

fn brief(command: Command, shared: &Command) -> Command {
    let useful = useful(command.get_name());
    if useful.is_empty() {
        return command;
    }
    let is_shared = |flag: &Arg| shared.get_arguments().any(|own| own.get_id() == flag.get_id());
    let fit = |flag: Arg| match useful.iter().position(|id| flag.get_id() == id) {
        Some(place) => flag.display_order(100 + place).hide_env(true).help_heading(None::<&str>),
        None if is_shared(&flag) => flag.hide(true),
        None => flag.hide_env(true),
    };
    command.mut_args(fit).after_help("--help-all shows every flag, with the variable that can stand for it.")
}

/// Every command and flag, as Markdown.
pub fn page() -> String {
    let (cli, shared) = (super::Cli::command(), Shared::command());
    let mut page = String::from("# Commands\n\nWritten by `llmd reference --commands`.\n");
    for command in cli.get_subcommands() {
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        page += &format!("\n## llmd {}\n\n{about}.", command.get_name());
        let takes_shared = !useful(command.get_name()).is_empty();
        page += if takes_shared { " It takes the [shared flags](#shared-flags).\n" } else { "\n" };
        let is_shared =
            |flag: &Arg| takes_shared && shared.get_arguments().any(|own| own.get_id() == flag.get_id());
        page += &listed(command.get_arguments().filter(|flag| !is_shared(flag)));
    }
    page + "\n## Shared flags\n\n`llmd SCRIPT` and the REPL take these too.\n"
        + listed(shared.get_arguments()).trim_end()
}

fn listed<'a>(flags: impl Iterator<Item = &'a Arg>) -> String {
    let line = |flag: &Arg| {
        let names = [
            flag.get_short().map(|letter| format!("`-{letter}`")),
            flag.get_long().map(|word| format!("`--{word}`")),
            flag.is_positional().then(|| format!("`{}`", flag.get_id().as_str().to_uppercase())),
            flag.get_env().map(|name| format!("`{}`", name.display())),
        ];
        let help = flag.get_help().map_or(String::new(), |help| format!(": {help}"));
        let default = flag
            .get_default_values()
            .first()
            .map_or(String::new(), |value| format!(" [default: {}]", value.display()));
        format!("- {}{help}{default}\n", names.into_iter().flatten().collect::<Vec<_>>().join(", "))
    };
    let lines: String = flags.filter(|flag| !flag.is_hide_set()).map(line).collect();
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_that_takes_the_shared_flags_shows_some_that_exist() {
        let cli = crate::cli::Cli::command();
        for command in cli.get_subcommands().chain([&cli]) {
            let has = |id: &str| command.get_arguments().any(|flag| flag.get_id() == id);
            let shown = useful(command.get_name());
            assert!(
                shown.iter().all(|id| has(id)) && shown.is_empty() != has("on_failure"),
                "{}",
                command.get_name()
            );
        }
    }
}
