// Writes what a team starts from. As written, it runs against the simulator.
import "server/hardware" as hardware;

let asked = arguments(#{ dir: ".", from_cluster: false });
let files = #{
    "spec.yaml": spec_text(if asked.from_cluster { survey() }),
    "spec.schema.json": spec_schema(),
    "workload.yaml": workload_text(),
    "stdlib/hooks.rhai": hooks_text(),
    "tests/stack.rhai": test_text(),
};

let taken = keys(files).filter(|name| path_exists(`${asked.dir}/${name}`));
if !taken.is_empty() {
    fail(`${asked.dir} already has ${taken.join(", ")}`, #{ kind: "conflict", hint: "name an empty folder: llmd init DIR", verdict: true });
}
for name in keys(files) {
    write_text(`${asked.dir}/${name}`, files[name]);
    info(`wrote ${name}`);
}
info(`In ${if asked.dir == "." { "this folder" } else { asked.dir }}, run the tests with "llmd test", and the whole job with "llmd nightly --spec spec.yaml".`);

// The namespace and the kind of GPU, or () if no cluster with GPUs answers.
fn survey() {
    try {
        let k = cluster();
        let nodes = with_timeout("5s", || k.list("nodes"));
        let resource = ["nvidia.com/gpu", "amd.com/gpu"].find(|name| nodes.some(|node| hardware::amount(node, name) > 0));
        if resource != () {
            info(`the spec is for the namespace ${k.namespace} of ${k.context}`);
            return #{ namespace: k.namespace, resource: resource };
        }
        info(`${k.context} offers no GPU, so the spec is for the simulator`);
    } catch (error) {
        info(`the spec is for the simulator: ${error.message}`);
    }
}

fn spec_text(found) {
    let method = if found == () { "local" } else { "standalone" };
    let tokenizer = if found == () { "none" } else { "auto" };
`
# yaml-language-server: $schema=spec.schema.json
# What to deploy and how to judge it. "llmd explain KEY" describes any key.

# "local" starts a simulator on this machine. "standalone" deploys vLLM on your cluster.
method: ${method}
model:
  name: Qwen/Qwen3-0.6B
namespace:
  name: ${json_text(found?.namespace ?? "")}    # if empty, the kubeconfig's
accelerator:
  resource: ${found?.resource ?? "nvidia.com/gpu"}
standalone:
  replicas: 1

harness:
  profile: workload.yaml
  tokenizer: ${tokenizer}    # "auto" gets the model's own, which a real server needs for exact prompt lengths
  slos:
    - ttft_ms.p99 < 2000
`
}

fn workload_text() {
`
# What to send. Raise the rate and the duration for a real benchmark.
load:
  type: poisson
  stages:
    - { rate: 5, duration: 5 }    # requests a second, and seconds
api: { type: completion, streaming: true }
data:
  type: random                    # lengths are in tokens
  input_distribution: { min: 64, max: 512, mean: 256, std_dev: 64 }
  output_distribution: { min: 8, max: 64, mean: 32, std_dev: 8 }
`
}

fn hooks_text() {
`
// What your team adds around the phases. "llmd eject --print hooks" shows every hook.

// Called once for each run, whatever happened, and in tests too. Post to your team's chat here.
fn after_result(stack, result) {
    info(stack.name + if result.passed { " passed" } else { " failed" });
}
`
}

fn test_text() {
`
// "llmd test" calls each function whose name starts with test_. A stand-in takes the place of the cluster.
import "cycle" as cycle;
import "phases" as phases;

fn test_standup_deploys_the_replicas_and_teardown_removes_them() {
    let stack = spec().stacks[0] + #{ name: "test", method: "standalone" };
    let k = cluster(stack);
    phases::standup(stack);
    let deployment = "deployment/" + k.stack_id;
    assert_eq(k.get(deployment).spec.replicas, stack.standalone.replicas);
    phases::teardown(stack);
    assert_eq(k.find(deployment), ());
}

fn test_the_workload_runs_against_the_simulator() {
    let stack = spec().stacks[0] + #{ method: "local" };
    stack.harness.tokenizer = "none";
    let summary = cycle::with_stack(stack, |endpoint| phases::run(stack, endpoint)).summary;
    assert(summary.requests.ok > 0, "no request succeeded");
}
`
}
