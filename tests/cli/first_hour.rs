//! What a newcomer with only the binary does first.

use serde_json::{Value, json};

use crate::support::{Sandbox, tutorial};

#[test]
fn the_tutorial_works_against_the_simulator_and_init_writes_over_nothing() {
    let sandbox = Sandbox::new();
    let followed = tutorial::follow(&sandbox, &tutorial::commands("Start with the simulator")).succeeds();
    followed
        .prints("2 passed, 0 failed")
        .says("spec passed")
        .prints("ramp-up")
        .prints("failed, as it should");
    // The two nightlies and `latest`: the tests leave no results.
    assert_eq!(sandbox.path("llmd-results").read_dir().unwrap().count(), 3);
    sandbox.run(["check"]).succeeds();
    sandbox.run(["nightly"]).exits(2).says("give --spec spec.yaml");
    sandbox.run(["plan", "--spec", "spec.yaml", "-t", "standalone"]).succeeds().prints("nvidia.com/gpu");

    sandbox.write("spec.yaml", "mine");
    sandbox.run(["init"]).exits(1).says("already has");
    assert_eq!(sandbox.read("spec.yaml"), "mine");
}

#[test]
fn a_test_fails_however_it_goes_wrong_and_no_tests_are_no_pass() {
    let sandbox = Sandbox::new();
    sandbox.write("tests/a.rhai", "fn helper() {}");
    sandbox.run(["test"]).exits(2).says("no test to run");
    let tests = r#"
        fn test_a_difference() { assert_eq(#{ n: [1] }, #{ n: [2] }); }
        fn test_an_exit() { exit(0); }
        fn test_a_cleanup() { defer(|| fail("too late")); }
        fn test_a_cluster() { cluster().get("pod/absent"); }
        fn test_the_last() { assert_eq(1, 1.0); assert(true); }
        // No line end"#;
    sandbox.write("tests/b.rhai", tests);
    let outcome = sandbox
        .run(["test"])
        .exits(1)
        .prints("ok      tests/b.rhai: test_the_last")
        .prints("1 passed, 4 failed");
    outcome.says(r#"found {"n":[1]}, and expected {"n":[2]}"#).says("tests/b.rhai:2").says("no pod/absent");
}

#[test]
fn explain_describes_a_key_and_points_from_a_wrong_one() {
    let explain = |key| Sandbox::new().run(["explain", key]);
    explain("harness.errorBudget")
        .succeeds()
        .prints("a number from 0 to 1")
        .prints("that may fail")
        .prints("Default: 0.01");
    explain("decode.enableServiceLinks").succeeds().prints("VLLM_PORT");
    explain("search").succeeds().prints("search.stageDuration");
    explain("manifests").succeeds().prints("manifests.paths");
    explain("errorBudget").exits(2).says("harness.errorBudget");
    explain("fma.enabled").exits(2).says("does not act on");
}

#[test]
fn the_schema_takes_every_ejected_spec_and_no_misspelt_key() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("schema.json", sandbox.run(["explain", "--schema"]).succeeds().stdout);
    let mut schemas = boon::Schemas::new();
    let schema = boon::Compiler::new().compile(file.to_str().unwrap(), &mut schemas).unwrap();
    sandbox.run(["eject", "specs"]).succeeds();
    for name in ["local", "cicd/gke", "cicd/kind", "examples/dynamo", "examples/ome", "examples/llama-cpp"] {
        let spec: Value = serde_saphyr::from_str(&sandbox.read(format!("specs/{name}.yaml"))).unwrap();
        schemas.validate(&spec, schema).unwrap_or_else(|error| panic!("{name}: {error:#}"));
    }
    for wrong in [json!({"modle": {}}), json!({"harness": {"slo": []}}), json!({"search": {"by": "luck"}})] {
        assert!(schemas.validate(&wrong, schema).is_err(), "{wrong}");
    }

    sandbox.write(
        "specs/cicd/gke.yaml",
        sandbox.read("specs/cicd/gke.yaml") + "annotations: { common: { whose: mine } }\n",
    );
    sandbox.run(["plan", "--spec", "cicd/gke"]).succeeds().prints("whose: mine");
    sandbox.run(["eject", "specs/cicd/gke"]).exits(1).says("kept your changes");
}

#[test]
fn help_shows_a_commands_own_flags_on_about_a_screen() {
    let help = |command, flag| Sandbox::new().run([command, flag]).succeeds().stdout;
    for command in ["nightly", "run", "teardown", "ab"] {
        let text = help(command, "--help");
        assert!(text.lines().count() <= 45 && text.contains("--spec"), "{text}");
    }
    assert!(help("teardown", "--help").contains("--deep") && !help("teardown", "--help").contains("--slo"));
    assert!(help("teardown", "--help-all").contains("LLMDBENCH_SPEC"));
}
