//! Programs on this machine.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::error::Error;
use crate::local::{Command, Ending};
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::Word;

const LAST_LINES: usize = 10;
/// Keeps a test's kubectl, helm or llmd from finding the real cluster.
const NO_CLUSTER: [(&str, &str); 4] = [
    ("KUBECONFIG", "/dev/null"),
    ("KUBERNETES_SERVICE_HOST", ""),
    ("LLMDBENCH_KUBECONFIG", ""),
    ("LLMD_CLUSTER_SERVER", ""),
];

pub fn declare(api: &mut Api) {
    api.topic("Commands");

    api.declare(
        "run_command(argv)",
        "Runs an argument list on this machine, with no shell, and returns `code`, `stdout` and `stderr`. A \
         time-out or an interrupt sends it SIGTERM, and kills it with its children after 25 s. A dry run starts \
         nothing.",
    )
    .option("env", "A map of extra environment variables.")
    .option("timeout", "How long it may take. Default: no limit.")
    .option("check", "Throw unless it exits 0. Default: true.")
    .option("log", "A file that takes both outputs, unmasked. Default: return them, up to 16 MiB each.")
    .option("in_dry_run", "Run it in a dry run too, since it changes nothing outside a `temp_folder`.")
    .example(r#"run_command(["uname", "-s"]).stdout"#)
    .bind(run);
}

fn run(call: &Call, argv: Vec<Word>) -> Outcome<Value> {
    let mut variables: BTreeMap<String, Word> = call.option("env")?.unwrap_or_default();
    if call.host.flags.stand_in {
        for (name, value) in NO_CLUSTER {
            variables.entry(name.into()).or_insert(Word(value.into()));
        }
    }
    let command = Command {
        argv: argv.into_iter().map(|word| word.0).collect(),
        variables: variables.into_iter().map(|(name, word)| (name, word.0)).collect(),
        timeout: call.option("timeout")?,
        log: call.option("log")?,
    };
    let (check, shown) = (call.option("check")?.unwrap_or(true), command.argv.join(" "));
    let held = call.option("in_dry_run")? != Some(true) && call.dry_run(format_args!("run {shown}"));
    let Ending { code, stdout, stderr } =
        if held { Ending::default() } else { call.block_on(command.run())? };
    if check && code != 0 {
        let lines: Vec<&str> = stderr.lines().collect();
        let error = Error::failed(format!("`{shown}` exited with code {code}"));
        return Err(match command.log {
            Some(log) => error.hint(format!("its output is in {}", log.display())),
            None => error.detail(lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")),
        }
        .into());
    }
    Ok(json!({ "code": code, "stdout": stdout, "stderr": stderr }))
}
