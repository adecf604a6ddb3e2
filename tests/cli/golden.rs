//! What `plan` prints and what the terminal shows, held to the files in `snapshots/`.
//! After a change that is meant, run with `INSTA_UPDATE=always` and read the difference in git.

use regex::Regex;

use crate::support::{Outcome, SHORT_WORKLOAD, Sandbox};

const METHODS: [&str; 4] = ["standalone", "modelservice", "dynamo", "ome"];

/// Reaches the parts of a plan that the built-in specs leave out.
const ELABORATE: &str = r#"
namespace: { name: bench }
model: { name: org/model, maxModelLen: 4096, maxNumSeq: 32 }
huggingface: { token: hf_golden0123456789 }
storage: { modelPvc: { enabled: true }, extraPvc: { name: scratch } }
everyPod: { labels: { team: perf } }
vllmCommon:
  preprocessScript: export READY=1
  extraFlags: { revision: v2, enable-prefix-caching: true, async-scheduling: false, api-key: sk-golden-0123456789 }
  flags: { enforceEager: true, serverDevMode: true }
standalone: { replicas: 2, parallelism: { tensor: 2 }, vllm: { additionalFlags: [--seed 1] } }
decode: { replicas: 2, parallelism: { data: 2 } }
prefill: { enabled: true, replicas: 1 }
gateway: { className: istio }
dynamo: { frontend: { args: [--router-mode, kv] } }
ome: { decoder: { replicas: 1 }, router: { minReplicas: 1 } }
"#;

const CUSTOM_COMMAND: &str = "
standalone: &server { vllm: { customCommand: 'serve $MODEL_SOURCE --port $VLLM_INFERENCE_PORT --max $VLLM_MAX_MODEL_LEN' } }
decode: *server
ome: *server
";

fn shown(outcome: &Outcome) -> String {
    format!("exit {:?}\n\n# stderr\n{}\n# stdout\n{}", outcome.code, outcome.stderr, outcome.stdout)
}

/// Without what differs from run to run: paths, figures, and the padding around them.
fn steady(sandbox: &Sandbox, outcome: &Outcome) -> String {
    let text = shown(outcome).replace(sandbox.path("").to_str().unwrap(), "");
    let rules = [
        (r"llmd-results/\S+", "DIR"),
        (r"(?m)^(stage \d+ of|warning: Stage|note:).*\n", ""),
        (r"\d+(\.\d+)?", "N"),
        (r" {2,}", " "),
    ];
    rules.iter().fold(text, |text, (from, to)| Regex::new(from).unwrap().replace_all(&text, *to).into())
}

#[test]
fn plans_of_the_built_in_specs() {
    let specs = ["cicd/gke", "cicd/kind", "cluster-endpoint", "endpoint", "local"];
    for spec in specs.into_iter().chain(["examples/dynamo", "examples/llama-cpp", "examples/ome"]) {
        let plan = Sandbox::new().run(["plan", "--spec", spec]).succeeds();
        insta::assert_snapshot!(format!("plan-{}", spec.replace('/', "-")), shown(&plan));
    }
}

#[test]
fn plans_of_every_method() {
    let sandbox = Sandbox::new();
    for (name, spec) in
        [("plain", "model: { name: org/model }"), ("elaborate", ELABORATE), ("custom", CUSTOM_COMMAND)]
    {
        sandbox.write("spec.yaml", spec);
        for method in METHODS {
            let plan = sandbox.run(["plan", "--spec", "spec.yaml", "-t", method]).succeeds();
            insta::assert_snapshot!(format!("plan-{method}-{name}"), shown(&plan));
        }
    }
}

#[test]
fn dry_runs() {
    for harness in ["llmd", "guidellm"] {
        let nightly =
            ["scripts/nightly.rhai", "--spec", "cicd/kind", "-p", "bench", "--dry-run", "-l", harness];
        insta::assert_snapshot!(format!("dry-run-{harness}"), shown(&Sandbox::new().run(nightly).succeeds()));
    }
}

#[test]
fn a_nightly_that_passes_one_that_misses_an_slo_and_one_whose_server_dies() {
    let dies = r#"--set=local.command=[sh, -c, "echo 'ValueError: no room'; exit 1", "{port}"]"#;
    for (name, flag) in
        [("passes", "--slo=e2e_ms.p50 < 60000"), ("misses", "--slo=e2e_ms.p50 < 1"), ("dies", dies)]
    {
        let sandbox = Sandbox::new();
        sandbox.write("short.yaml", SHORT_WORKLOAD);
        let night = sandbox.run(["scripts/nightly.rhai", "-w", "short.yaml", flag]);
        insta::assert_snapshot!(format!("nightly-{name}"), steady(&sandbox, &night));
    }
}
