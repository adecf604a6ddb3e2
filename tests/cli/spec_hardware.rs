//! What `auto` hardware comes to on clusters with several kinds of node.

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox};

const RESOLVE: &str = r#"import "internal/server/machine" as machine;
    let stack = spec().stacks[0];
    let k = #{ list: |kind, selector| read_json("nodes.json") };
    print(json_text(machine::resolve(k, stack, stack.standalone)))"#;

fn node(product: &str, spec: Value) -> Value {
    json!({
        "metadata": {"name": product, "labels": {"nvidia.com/gpu.product": product, "pool": product}},
        "spec": spec,
        "status": {"allocatable": {"nvidia.com/gpu": "8", format!("rdma/{product}"): "1k"}},
    })
}

fn tainted(key: &str, effect: &str) -> Value {
    json!({"taints": [{"key": key, "value": "yes", "effect": effect}]})
}

fn resolve(spec: &str, nodes: &[Value]) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", spec);
    sandbox.write("nodes.json", json!(nodes).to_string());
    sandbox.run(["eval", RESOLVE, "--spec", "s.yaml"])
}

#[test]
fn nodes_that_the_pod_cannot_use_have_no_say() {
    let affinity = "standalone: { extraPodConfig: { affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: {
        nodeSelectorTerms: [{ matchExpressions: [{ key: pool, operator: NotIn, values: [A100-MIG] }] }] } } } } }";
    for (spec, other) in [
        ("{}", tainted("mig", "NoSchedule")),
        ("{}", tainted("mig", "NoExecute")),
        ("{}", json!({"unschedulable": true})),
        ("standalone: { tolerations: [{ key: mig, value: 'no' }] }", tainted("mig", "NoSchedule")),
        ("standalone: { nodeSelector: { pool: H100 } }", json!({})),
        ("affinity: { enabled: true, nodeSelector: { pool: H100 } }", json!({})),
        (affinity, json!({})),
    ] {
        let nodes = [node("A100-MIG", other), node("H100", tainted("nvidia.com/gpu", "NoSchedule"))];
        let labels = resolve(spec, &nodes).succeeds().json()["labels"].take();
        let kind = json!({"key": "nvidia.com/gpu.product", "operator": "In", "values": ["H100"]});
        assert!(labels.as_array().unwrap().contains(&kind), "{spec}: {labels}");
    }
}

#[test]
fn several_usable_kinds_are_refused_by_name() {
    for (spec, other) in [
        ("{}", json!({})),
        ("{}", tainted("mig", "PreferNoSchedule")),
        ("standalone: { tolerations: [{ key: mig, value: 'yes' }] }", tainted("mig", "NoSchedule")),
        ("standalone: { tolerations: [{ operator: Exists }] }", tainted("mig", "NoExecute")),
    ] {
        resolve(spec, &[node("A100", other), node("H100", json!({}))]).exits(2).says("any of A100, H100");
    }
}

#[test]
fn with_no_usable_node_the_obstacle_is_named() {
    resolve("{}", &[node("H100", tainted("team-b", "NoSchedule"))]).exits(1).says("the taint team-b");
}

#[test]
fn the_accelerator_and_the_network_are_those_of_the_usable_nodes() {
    let mut other = node("MI300", tainted("team-b", "NoSchedule"));
    other["status"]["allocatable"]["amd.com/gpu"] = "8".into();
    let nodes = [other, node("A100", json!({})), node("H100", json!({}))];
    let spec = "{ accelerator: { resource: auto }, vllmCommon: { networkResource: auto }, acceleratorType: { labelValue: H100 } }";
    let resources = resolve(spec, &nodes).succeeds().json()["resources"].take();
    assert_eq!(resources, json!({"nvidia.com/gpu": "1", "rdma/H100": "1"}));
    resolve(&spec.replace("H100", "''"), &nodes).exits(2).says("any of rdma/A100, rdma/H100");
}
