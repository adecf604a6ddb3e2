//! The primitives' examples, as `llmd reference` prints them.

use super::{Outcome, Sandbox};

pub struct Example {
    signature: String,
    pub code: String,
}

/// Those that need the test cluster or its tools, and all the others.
pub fn with_and_without_cluster() -> (Vec<Example>, Vec<Example>) {
    let page = Sandbox::new().run(["reference"]).succeeds().stdout;
    let needs_cluster =
        |example: &Example| ["cluster(", "connect(", "helm_"].iter().any(|call| example.code.contains(call));
    let (with, without): (Vec<_>, Vec<_>) =
        page.split("\n### ").skip(1).map(Example::of).partition(needs_cluster);
    assert!(!with.is_empty() && !without.is_empty(), "the reference has changed its form");
    (with, without)
}

impl Example {
    fn of(entry: &str) -> Self {
        let signature = entry.split('`').nth(1).unwrap().to_owned();
        let lines = entry.split_once("\nExample:\n\n").map_or("", |(_, rest)| rest).lines();
        let code = lines.map_while(|line| line.strip_prefix("    ")).collect::<Vec<_>>().join("\n");
        let name = signature.split('(').next().unwrap().rsplit('.').next().unwrap();
        assert!(code.contains(name), "`{signature}` needs an example that uses it");
        Self { signature, code }
    }

    /// Runs it, unless it could reach another host, and says what went wrong.
    pub fn failure(&self, eval: impl FnOnce(&str) -> Outcome) -> Option<String> {
        let is_local = self.code.matches("://").count() == self.code.matches("://127.0.0.1:").count();
        if !is_local && !self.signature.starts_with("parse_url(") {
            return Some(format!("{}: the example names a host that is not loopback", self.signature));
        }
        let outcome = eval(&self.code);
        (outcome.code != Some(0)).then(|| format!("{}: {}\n{}", self.signature, self.code, outcome.stderr))
    }
}
