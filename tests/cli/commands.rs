//! What a planned container really starts, once its shell has had its say.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::support::{Outcome, Sandbox};

/// Prints its name and its words, each on a line. A file stands for what it holds.
const ECHO: &str = r#"#!/bin/sh
for word in "${0##*/}" "$@"; do
  if [ -f "$word" ]; then cat "$word"; echo; else printf '%s\n' "$word"; fi
done"#;

pub fn plan(spec: &str, method: &str, set: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", spec);
    let code = format!(r#"import "methods/{method}" as m; print(json_text(m::plan(spec().stacks[0])))"#);
    sandbox.run(["eval", &code, "--spec", "s.yaml", "-t", method, "--set", set])
}

/// The words of each model server of the plan, in the order of their names.
pub fn started(spec: &str, method: &str, set: &str) -> Vec<Vec<String>> {
    let sandbox = Sandbox::new();
    for program in ["python3", "trtllm-serve"] {
        fs::set_permissions(sandbox.write(&format!("bin/{program}"), ECHO), Permissions::from_mode(0o755))
            .unwrap();
    }
    let text = |word: &Value| word.as_str().unwrap_or_default().to_owned();
    let run = |container: &Value| {
        let mut words =
            ["command", "args"].into_iter().flat_map(|key| container[key].as_array().unwrap()).map(text);
        let variables = container["env"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| (text(&entry["name"]), text(&entry["value"])));
        let mut command = Command::new(words.next().unwrap());
        command.args(words).envs(variables).current_dir(sandbox.path("")).env("TMPDIR", sandbox.path(""));
        command.env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("bin").display()));
        Outcome::from(command.output().unwrap()).succeeds().stdout.lines().map(String::from).collect()
    };
    servers(&plan(spec, method, set).succeeds().json()).into_iter().map(run).collect()
}

fn servers(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(_) if value["args"].to_string().contains("$MODEL_SOURCE") => vec![value],
        Value::Object(map) => map.values().flat_map(servers).collect(),
        Value::Array(items) => items.iter().flat_map(servers).collect(),
        _ => Vec::new(),
    }
}
