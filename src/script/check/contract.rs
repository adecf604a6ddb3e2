//! The functions that the phases call in a method, a harness and a strategy.

use std::path::Path;

use super::STDLIB;
use super::file::Function;
use crate::error::Error;

struct Contract {
    folder: &'static str,
    always: &'static [&'static str],
    /// What else is needed when a function always gives this answer.
    when: &'static [(&'static str, bool, &'static [&'static str])],
}

const CONTRACTS: [Contract; 3] = [
    Contract {
        folder: "methods",
        always: &["on_cluster()", "plan(stack)", "preflight(stack)", "standup(stack)", "endpoint(stack)"],
        when: &[
            ("on_cluster", true, &["pods(stack)"]),
            ("on_cluster", false, &["save_logs(stack, dir)", "teardown(stack)"]),
        ],
    },
    Contract {
        folder: "harnesses",
        always: &["check(stack)", "headers(stack)", "in_job(stack)"],
        when: &[
            ("in_job", true, &["job_needs(stack)", "pack(stack, endpoint, folder)"]),
            ("in_job", true, &["commands(stack, pods)", "summarise(stack, shards, dir)"]),
            ("in_job", false, &["run(stack, endpoint, dir)"]),
        ],
    },
    Contract { folder: "strategies", always: &["count(task)", "next(task, trials)"], when: &[] },
];

pub fn folders() -> impl Iterator<Item = &'static str> {
    CONTRACTS.iter().map(|contract| contract.folder)
}

pub fn breach(file: &str, functions: &[&Function]) -> Option<Error> {
    let folder = Path::new(file).parent()?;
    let contract =
        CONTRACTS.iter().find(|contract| folder.ends_with(Path::new(STDLIB).join(contract.folder)))?;
    let answer = |name: &str| functions.iter().find(|function| function.name == name)?.constant;
    let conditional = contract.when.iter().filter(|(name, value, _)| answer(name) == Some(*value));
    let required = contract.always.iter().chain(conditional.flat_map(|(_, _, signatures)| *signatures));

    let is_defined = |signature: &str| {
        let mut words = signature.split(['(', ',', ')']).filter(|word| !word.is_empty());
        let (name, arity) = (words.next().unwrap_or_default(), words.count());
        functions.iter().any(|function| function.is(name, arity) && !function.is_private)
    };
    let missing: Vec<&str> = required.copied().filter(|signature| !is_defined(signature)).collect();
    (!missing.is_empty()).then(|| {
        Error::input(format!("{file} lacks {}", missing.join(", ")))
            .hint(format!("the phases call these in all {}", contract.folder))
    })
}
