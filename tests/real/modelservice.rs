//! A stack of llm-d's real charts, picker, sidecar and proxy, whose servers are `llmd sim`.

use serde_json::{Value, json};

use crate::namespace::{Namespace, simulator_spec};
use crate::peers;
use crate::support::{Outcome, Running};

pub const SIMULATOR: &str =
    r#"exec llmd sim --host 0.0.0.0 --port "$VLLM_METRICS_PORT" --model "$MODEL_NAME""#;

/// 96 prompts, of which each four share 512 of their 544 tokens.
const SHARED_PREFIXES: &str = "
load: { type: constant, stages: [{ rate: 8, num_requests: 96 }] }
api: { type: completion, streaming: true }
data:
  type: shared_prefix
  shared_prefix: { num_groups: 24, num_prompts_per_group: 4, system_prompt_len: 512, question_len: 32, output_len: 8 }
";

pub struct Stack {
    pub namespace: Namespace,
    pub spec: Value,
}

impl Stack {
    pub fn new() -> Self {
        let mut spec = simulator_spec();
        spec["method"] = "modelservice".into();
        spec["common"] = spec["standalone"].take();
        spec["common"]["vllm"]["customCommand"] = SIMULATOR.into();
        spec["harness"]["profile"] = "prefixes.yaml".into();
        spec["charts"]["modelservice"] = json!(peers::path("LLMD_TEST_MODELSERVICE_CHART"));
        spec["images"]["routingSidecar"] = json!(peers::sidecar());
        spec["router"] = peers::router_values();

        let namespace = Namespace::new();
        namespace.install_crds("inference-extension");
        namespace.sandbox.write("prefixes.yaml", SHARED_PREFIXES);
        spec["charts"]["routerStandalone"] = json!(peers::router_chart(&namespace.sandbox));
        Self { namespace, spec }
    }

    pub fn start_nightly(&self, flags: &[&str]) -> Running {
        self.namespace.sandbox.write("stack.yaml", self.spec.to_string());
        self.namespace.start(&[&["scripts/nightly.rhai", "--spec", "stack.yaml"], flags].concat())
    }

    /// However it ends, it must leave nothing.
    #[track_caller]
    pub fn nightly(&self, flags: &[&str]) -> Outcome {
        let outcome = self.start_nightly(flags).finish();
        assert_eq!(self.remains(), [""; 0], "{}", outcome.stderr);
        outcome
    }

    /// The summary of a nightly that passed its audit.
    #[track_caller]
    pub fn passing_nightly(&self, flags: &[&str]) -> Value {
        println!("{}", self.nightly(flags).succeeds().stdout);
        let summary = self.result("summary.json");
        assert_eq!(
            (&summary["audit"]["status"], &summary["requests"]["failed"]),
            (&json!("audited"), &json!(0))
        );
        summary
    }

    pub fn result(&self, name: &str) -> Value {
        self.namespace.sandbox.read_json(format!("llmd-results/latest/{name}"))
    }

    /// Every object of any kind, but for events and what a namespace is born with.
    pub fn remains(&self) -> Vec<String> {
        let listed = ["api-resources", "--namespaced", "--verbs=list", "--output=name"];
        let kinds = self.namespace.kubectl(&listed).succeeds().stdout;
        let kinds: Vec<_> = kinds.lines().filter(|kind| !kind.starts_with("events")).collect();
        let found = self.namespace.kubectl(&["get", &kinds.join(","), "--output=name"]).succeeds().stdout;
        let inborn = ["configmap/kube-root-ca.crt", "serviceaccount/default"];
        found.lines().filter(|name| !inborn.contains(name)).map(String::from).collect()
    }
}

/// What the servers of a role counted together.
pub fn counted(summary: &Value, role: &str, what: &str) -> u64 {
    let replicas = summary["replicas"].as_array().unwrap().iter().filter(|replica| replica["role"] == role);
    replicas.map(|replica| replica[what].as_u64().unwrap()).sum()
}
