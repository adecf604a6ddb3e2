//! What the ome method makes of a spec, with no cluster.

use serde_json::Value;

use crate::support::Sandbox;

fn service(spec: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", spec);
    let code = r#"import "methods/ome" as m; print(json_text(m::plan(spec().stacks[0])[-1].spec))"#;
    sandbox.run(["eval", code, "--spec", "s.yaml", "-t", "ome"]).succeeds().json()
}

#[test]
fn with_a_decoder_each_side_has_its_role_and_a_connector() {
    let split = service("ome: { decoder: { replicas: 1 }, router: { minReplicas: 1 } }");
    for (component, role) in [("engine", "prefill"), ("decoder", "decode")] {
        assert_eq!(split[component]["labels"]["llm-d.ai/role"], role);
        assert!(split[component]["runner"]["args"].to_string().contains("NixlConnector"), "{component}");
    }
    let whole = service("{}").to_string();
    assert!(!whole.contains("NixlConnector") && !whole.contains("llm-d.ai/role"), "{whole}");
}
