//! Finding, merging and checking specs, seen through `spec()`.

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox, conformance_dir};

fn load(sandbox: &Sandbox, flags: &[&str]) -> Outcome {
    sandbox.run(["eval", "print(json_text(spec().stacks))"].iter().chain(flags))
}

fn load_text(spec: &str, flags: &[&str]) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("mine.yaml", spec);
    load(&sandbox, &[&["--spec", "mine.yaml"], flags].concat())
}

#[track_caller]
fn first(outcome: Outcome) -> Value {
    outcome.succeeds().json()[0].take()
}

const TWO_STACKS: &str = "
shared: { common: { model: { blockSize: 1 } } }
scenario:
  - { name: small, model: { name: org/small } }
  - { name: large, model: { name: org/large, blockSize: 2 } }
";

#[test]
fn only_a_command_that_names_no_cluster_gets_the_simulator() {
    let sandbox = Sandbox::new();
    let stack = first(load(&sandbox, &[]));
    assert_eq!([&stack["name"], &stack["method"], &stack["harness"]["profile"]], ["local", "local", "quick"]);
    for flag in ["-p", "-t", "--kubeconfig", "--context"] {
        load(&sandbox, &[flag, "x"]).exits(2).says("need a spec");
    }
    let stack = first(load(&sandbox, &["-U", "http://127.0.0.1:1", "-p", "x"]));
    assert_eq!([&stack["name"], &stack["method"]], ["endpoint", "local"]);
}

#[test]
fn specs_are_found_by_name_and_the_users_own_win() {
    let sandbox = Sandbox::new();
    for name in ["kind", "cicd/kind", "cicd/kind.yaml", "specs/cicd/kind.yaml"] {
        assert_eq!(first(load(&sandbox, &["--spec", name]))["name"], "kind");
    }
    load(&sandbox, &["--spec", "knid"]).exits(2).says("cicd/gke, cicd/kind");

    let pointer =
        "{% set base_dir = base_dir | default('../') -%}\nscenario_file:\n  path: {{ base_dir }}/x/y.yaml\n";
    sandbox.write("config/specification/cicd/kind.yaml.j2", pointer);
    sandbox.write("x/y.yaml", "scenario: [{ name: pointed-at }]");
    assert_eq!(first(load(&sandbox, &["--spec", "cicd/kind"]))["name"], "pointed-at");

    sandbox.write("specs/a/kind.yaml", "name: a");
    assert_eq!(first(load(&sandbox, &["--spec", "kind"]))["name"], "a");
    let path = sandbox.run(["eval", "print(spec().path)", "--spec", "kind"]).succeeds().stdout;
    assert!(path.starts_with('/') && path.ends_with("/specs/a/kind.yaml\n"), "{path}");
    sandbox.write("specs/b/kind.yaml", "name: b");
    load(&sandbox, &["--spec", "kind"]).exits(2).says("specs/a/kind.yaml, specs/b/kind.yaml");
}

#[test]
fn each_layer_beats_the_one_before() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.yaml",
        "shared: { extra: { a: shared, b: shared } }
scenario:
  - name: one
    extra: { a: ~, b: stack, c: stack }
    common: { extra: { c: common, d: common }, replicas: 3, acceleratorType: { labelValue: h100 } }
    model: { name: old, huggingfaceId: old, path: old }",
    );
    sandbox.write("cluster.yaml", "extra: { d: cluster, e: cluster }");
    let set = "one:extra.g=exact,o*:extra.g=glob,o*:extra.f=glob,extra.f=set,extra.e=set,model.name=set";
    let flags = ["--spec", "s.yaml", "--cluster-config", "cluster.yaml", "--set", set, "-m", "org/flag"];
    let stack = first(load(&sandbox, &flags));
    assert_eq!(
        stack["extra"],
        json!({"a": "shared", "b": "stack", "c": "common", "d": "cluster", "e": "set", "f": "glob", "g": "exact"})
    );
    assert_eq!([&stack["model"]["huggingfaceId"], &stack["model"]["path"]], ["org/flag", "models/org/flag"]);
    assert_eq!(stack["standalone"]["replicas"], 3);
    assert_eq!(stack["standalone"]["acceleratorType"]["labelValue"], "h100");
}

#[test]
fn stacks_are_chosen_by_name_and_a_name_that_matches_none_is_refused() {
    let stacks = load_text(TWO_STACKS, &[]).succeeds().json();
    assert_eq!([&stacks[0]["model"]["blockSize"], &stacks[1]["model"]["blockSize"]], [1, 2]);
    assert_eq!(first(load_text(TWO_STACKS, &["--stack", "large"]))["model"]["path"], "models/org/large");
    load_text(TWO_STACKS, &["--stack", "lage"]).exits(2).says("did you mean `large`?");
    load_text(TWO_STACKS, &["--set", "smal:model.blockSize=4"]).exits(2).says("did you mean `small`?");
    load_text(TWO_STACKS, &["--set", "name=same"]).exits(2).says("two stacks");
}

#[test]
fn the_method_comes_from_the_flag_then_the_key_then_the_switches() {
    let method = |spec, flags| first(load_text(spec, flags))["method"].take();
    assert_eq!(method("{}", &[]), "standalone");
    assert_eq!(method("scenario: [{ name: a }]", &[]), "modelservice");
    assert_eq!(method("scenario: [{ standalone: { enabled: true } }]", &[]), "standalone");
    assert_eq!(method("modelservice: { enabled: true }", &[]), "modelservice");
    assert_eq!(
        method("{ modelservice: { enabled: true }, standalone: { enabled: true } }", &[]),
        "standalone"
    );
    assert_eq!(method("{ method: ours, standalone: { enabled: true } }", &[]), "ours");
    assert_eq!(method("{ method: ours, kustomize: { enabled: true } }", &["-t", "theirs"]), "theirs");
}

#[test]
fn an_override_beats_either_spelling_of_the_profile() {
    let spec = "harness: { profile: a, experimentProfile: b }";
    let profile = |flags| first(load_text(spec, flags))["harness"]["profile"].take();
    assert_eq!(profile(&[]), "b");
    assert_eq!(profile(&["--set", "harness.profile=c"]), "c");
    assert_eq!(profile(&["--set", "harness.experimentProfile=c", "-w", "d"]), "d");
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = "standalone:\n  replicas: 2\n  enabled: true\n  deployTimeout: 600\n";
    let saved = "\u{feff}standalone:\r\n  replicas: \"2\"\r\n  enabled: True\r\n  deployTimeout: 10m\r\n";
    assert_eq!(first(load_text(saved, &[])), first(load_text(clean, &[])));
}

#[test]
fn mistakes_are_refused_with_the_file_the_key_and_the_fix() {
    for (spec, cause, fix) in [
        ("standalone: { replicaz: 2 }", "unknown key `standalone.replicaz`", "`standalone.replicas`?"),
        ("standalone: { resources: { limits: { memroy: 1Gi } } }", "limits.memroy", "limits.memory`?"),
        ("ours: 1", "unknown key `ours`", "under `extra`"),
        ("standalone: { replicas: two }", "`standalone.replicas` must be", "a whole number"),
        ("model: org/name", "`model` must be", "a map"),
        ("standalone: { image: { pullPolicy: never } }", "pullPolicy` cannot be", "`Never`?"),
        (
            "{ extra: { n: x }, standalone: { replicas: '${extra.n}' } }",
            "`standalone.replicas`",
            "whole number",
        ),
        ("workDir: ${model.nam}", "`${model.nam}`", "`model.name`?"),
        ("{ scenario: [{ name: a }], model: {} }", "beside `scenario`", "under `shared`"),
        ("fma: { enabled: true }", "fast model actuation", "switch it off"),
        ("name: ../up", "`name` cannot be", "no slash"),
        ("model:\n  name: a\n name: b", "not valid YAML", "line 3"),
    ] {
        load_text(spec, &[]).exits(2).says("mine.yaml").says(cause).says(fix);
    }
    load_text("{}", &["--set", "standalone.replicaz=2"]).exits(2).says("--set: unknown key");
}

#[test]
fn unused_keys_are_listed_once() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.yaml",
        "{ modelservice: { gateway: { name: g } }, storage: { workloadPvc: { size: 1Gi } } }",
    );
    let outcome = sandbox.run(["eval", "spec(); spec();", "--spec", "s.yaml"]).succeeds();
    assert_eq!(outcome.stderr.matches("unused keys in s.yaml: gateway.name, storage.workloadPvc").count(), 1);
}

#[test]
fn the_model_claim_is_on_only_where_the_spec_needs_it() {
    for (spec, on) in [
        ("{}", false),
        ("storage: { modelPvc: { enabled: auto } }", false),
        ("storage: { modelPvc: { size: 300Gi } }", true),
        ("storage: { modelPvc: { size: 1Gi, enabled: false } }", false),
        ("standalone: { vllm: { args: [/model-cache/x] } }", true),
    ] {
        assert_eq!(first(load_text(spec, &[]))["storage"]["modelPvc"]["enabled"], on, "{spec}");
    }
}

#[test]
fn the_token_reaches_scripts_as_a_secret() {
    let code = "print(type_of(spec().stacks[0].huggingface.token))";
    Sandbox::new().eval(code).succeeds().prints("()");
    let sandbox = Sandbox::new().env("HF_TOKEN", "").env("LLMDBENCH_HF_TOKEN", "hf_canary");
    sandbox.eval(code).succeeds().prints("Secret");
    sandbox.run(["eval", code, "--set", "huggingface.enabled=false"]).succeeds().prints("()");
    let outcome = load_text("huggingface: { token: hf_canary }", &[]).succeeds().prints("********");
    assert!(!outcome.stdout.contains("canary"));
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn published_scenarios_load_or_name_the_feature_they_need() {
    let folder = conformance_dir();
    let sandbox = Sandbox::new();
    let (mut loaded, mut refused) = (0, 0);
    for category in folder.join("llm-d-benchmark/scenarios").read_dir().unwrap() {
        for file in category.unwrap().path().read_dir().unwrap() {
            let outcome = load(&sandbox, &["--spec", file.unwrap().path().to_str().unwrap()]);
            if outcome.code == Some(0) {
                loaded += 1;
            } else {
                outcome.exits(2).says("llmd does not support");
                refused += 1;
            }
        }
    }
    assert_eq!((loaded, refused), (21, 11));
}
