//! Runs the commands of docs/tutorial.md.

use std::process::{Command, Stdio};

use super::{Outcome, Sandbox, binary};

/// The shell blocks of one section, as one script.
pub fn commands(heading: &str) -> String {
    let mut sections = include_str!("../../docs/tutorial.md").split("\n## ");
    let section = sections.find(|section| section.starts_with(heading)).unwrap();
    section.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect()
}

/// Stops at the first command that fails.
pub fn follow(sandbox: &Sandbox, commands: &str) -> Outcome {
    let llmd = sandbox.command([""]);
    let mut shell = Command::new("bash");
    shell.arg("-ec").arg(format!(r#"llmd() {{ "$0" "$@"; }}; {commands}"#)).arg(binary());
    shell.env_clear().envs(llmd.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.current_dir(sandbox.path("")).stdin(Stdio::null()).output().unwrap().into()
}
