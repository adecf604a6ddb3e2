//! The API server's verdict on what built-in specs and llm-d-benchmark's scenarios plan.

use crate::modelservice::{chart_flags, with_crds};
use crate::namespace::Namespace;
use crate::support::{conformance_dir, files_under};

/// False if the spec is refused for a feature that llmd lacks, or deploys one of llm-d's guides.
fn is_accepted(namespace: &Namespace, spec: &str, flags: &[&str]) -> bool {
    let plan = namespace.run(&[&["plan", "--spec", spec, "--set", &chart_flags()], flags].concat());
    if ["llmd does not support", "names no checkout"].iter().any(|cause| plan.stderr.contains(cause)) {
        return false;
    }
    let plan = plan.succeeds().prints("kind: Deployment").stdout;
    // There is no real schema for KEDA's kinds.
    let objects: Vec<_> =
        plan.split("\n---\n").filter(|object| !object.contains("apiVersion: keda.sh/")).collect();
    let file = namespace.sandbox.write("plan.yaml", objects.join("\n---\n"));
    let apply = ["apply", "--server-side", "--dry-run=server", "--filename", file.to_str().unwrap()];
    namespace.kubectl(&apply).succeeds();
    true
}

#[test]
fn the_api_server_accepts_the_built_in_specs_under_both_methods() {
    let namespace = with_crds();
    for spec in ["cicd/gke", "cicd/kind"] {
        for method in ["standalone", "modelservice"] {
            assert!(is_accepted(&namespace, spec, &["-t", method]), "{spec} {method}");
        }
    }
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn the_api_server_accepts_the_published_scenarios_under_both_methods() {
    let (folder, namespace) = (conformance_dir(), with_crds());
    let mut accepted = 0;
    for file in files_under(&folder.join("llm-d-benchmark/scenarios")) {
        let spec = file.to_str().unwrap();
        if is_accepted(&namespace, spec, &[]) {
            let without_router = ["-t", "standalone", "--set", "eppKedaSaturation.enabled=false"];
            assert!(is_accepted(&namespace, spec, &without_router), "{spec}");
            accepted += 1;
        }
    }
    assert_eq!(accepted, 18);
}
