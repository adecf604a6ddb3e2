//! The script host: cleanups, modules, errors and signals.

use std::path::{Path, PathBuf};

use crate::support::files_under;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::{Outcome, Sandbox, binary};

#[test]
fn cleanups_run_newest_first_with_the_values_they_were_given() {
    let outcome = Sandbox::new().eval(
        r#"for stack in ["a", "b"] {
               let inner = || stack;
               defer(|| print(`down ${stack} ${inner.call()}`));
           }
           scope(|| { defer(|| print("inner")); on_failure(|error| print("never")); });
           print("end");"#,
    );
    assert_eq!(outcome.succeeds().stdout, "inner\nend\ndown b b\ndown a a\n");
}

#[test]
fn a_failing_cleanup_stops_no_other_and_hides_no_error() {
    let outcome = Sandbox::new().eval(
        r#"on_failure(|error| print(error.message)); on_success(|| print("never"));
           defer(|| throw "second"); fail("first", #{ hint: "try this" });"#,
    );
    let outcome =
        outcome.exits(1).says("a cleanup failed too: second").says("error: first").says("hint: try this");
    assert_eq!(outcome.stdout, "first\n");
}

#[test]
fn a_failing_cleanup_fails_a_script_that_went_well() {
    let code = r#"on_failure(|error| print(error.message)); defer(|| throw "stuck");"#;
    Sandbox::new().eval(code).exits(1).prints("stuck");
}

#[test]
fn exit_runs_cleanups_and_sets_the_code() {
    let sandbox = Sandbox::new();
    let ending = |call: &str| {
        sandbox.eval(&format!(r#"defer(|| print("down")); on_failure(|e| print("failed")); try {{ {call} }} catch {{}} print("on")"#))
    };
    assert_eq!(ending("exit(3)").exits(3).stdout, "failed\ndown\n");
    assert_eq!(ending("exit()").succeeds().stdout, "down\n");
    assert_eq!(ending("[1].map(|x| exit(4))").exits(4).stdout, "failed\ndown\n");
}

#[test]
fn a_signal_ends_any_wait_or_loop_and_runs_the_cleanups() {
    let cases = [
        (r#"sleep("10m")"#, Signal::SIGINT, 130),
        ("sleep(600)", Signal::SIGTERM, 143),
        ("loop {}", Signal::SIGINT, 130),
        ("loop { try { [1].map(|x| sleep(600)); } catch {} }", Signal::SIGTERM, 143),
    ];
    for (wait, signal, code) in cases {
        let sandbox = Sandbox::new();
        let script = format!(r#"defer(|| {{ sleep("1ms"); print("down"); }}); info("waiting"); {wait}"#);
        let mut running = sandbox.start(["eval", &script]);
        running.until("waiting");
        running.signal(signal);
        running.finish().exits(code).prints("down");
    }
}

#[test]
fn a_second_signal_leaves_at_once_with_advice() {
    let sandbox = Sandbox::new();
    let script = r#"if_abandoned("run teardown"); defer(|| { sleep(0.5); info("cleaning"); sleep(600); }); info("waiting"); sleep(600)"#;
    let mut running = sandbox.start(["eval", script]);
    running.until("waiting");
    running.signal(Signal::SIGINT);
    running.until("cleaning\n");
    running.signal(Signal::SIGINT);
    running.finish().exits(130).says("hint: run teardown");
}

#[test]
fn a_hangup_cleans_up_even_when_the_output_is_piped() {
    let script = r#"defer(|| print("down")); run_command(["sh", "-c", "kill -HUP $PPID"]); sleep(600)"#;
    started_by(&["env", "--default-signal=HUP"], script).exits(129).prints("down");
}

fn started_by(wrapper: &[&str], script: &str) -> Outcome {
    let mut command = Command::new(wrapper[0]);
    command.args(&wrapper[1..]).arg(binary()).args(["eval", script]).output().unwrap().into()
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let script = r#"run_command(["sh", "-c", "kill -HUP $PPID"]); sleep(0.1); print("still here")"#;
    started_by(&["nohup"], script).succeeds().prints("still here");
}

#[test]
fn an_error_shows_its_line_and_the_calls_that_led_there() {
    let sandbox = Sandbox::new();
    sandbox.write("stdlib/helper.rhai", "fn outer() {\n    inner()\n}\n\nfn inner() {\n    sleep([1]);\n}\n");
    sandbox.write("job.rhai", "import \"helper\" as helper;\n\nscope(|| {\n    helper::outer();\n});\n");
    insta::assert_snapshot!(sandbox.run(["job.rhai"]).exits(2).stderr, @r#"
    error: sleep(duration): argument `duration`: expected seconds or a duration such as "2m", found an array
     --> stdlib/helper.rhai:6:5
      |
    6 |     sleep([1]);
      |     ^^^^^
      called from stdlib/helper.rhai:2
      called from job.rhai:4
      called from job.rhai:3
    "#);
}

#[test]
fn mistakes_name_their_cause_and_fix() {
    let sandbox = Sandbox::new();
    let cases = [
        ("let x = ;", "syntax error", "<eval>:1:9"),
        ("slep(1)", "no function slep", "did you mean `sleep`?"),
        ("sleep(1, 2)", "no function sleep", "call it as sleep(duration)"),
        ("retry(|| 1, #{ timout: 1 })", "no option `timout`", "did you mean `timeout`?"),
        (r#"sleep("soon")"#, "`soon` is not a duration", "90s"),
        ("#{ ttft: 1 }.tftt > 200", "no key `tftt`", ".get("),
        ("#{ default: 1 }", "reserved", r#"write "default""#),
        (r#"import "phasez" as p;"#, "no module `phasez`", "did you mean `phases`?"),
        ("fn f() { f() } f()", "nested too deep", "calls itself"),
    ];
    for (code, cause, fix) in cases {
        sandbox.eval(code).exits(2).says(cause).says(fix);
    }
    sandbox.run(["scripts/nightli.rhai"]).exits(2).says("did you mean `scripts/nightly.rhai`?");
    sandbox.run(["standpu"]).exits(2).says("did you mean `standup`?");
}

#[test]
fn a_function_of_the_caller_does_not_capture_calls_inside_a_module() {
    let sandbox = Sandbox::new();
    sandbox.write("stdlib/lookup.rhai", "fn first(map) { map.x = 0; shell_quote(map.get(\"a\")) }");
    let code = r#"import "lookup" as lookup; fn get(key) { "wrong" } fn shell_quote(word) { "wrong" }
                  let map = #{ a: "right" }; print(lookup::first(map)); map.len()"#;
    assert_eq!(sandbox.eval(code).succeeds().stdout, "right\n1\n");
}

#[test]
fn modules_that_import_each_other_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("stdlib/a.rhai", r#"import "b" as b;"#);
    sandbox.write("stdlib/b.rhai", r#"import "a" as a;"#);
    sandbox.eval(r#"import "a" as a;"#).exits(2).says("stdlib/a.rhai -> stdlib/b.rhai -> stdlib/a.rhai");
    sandbox.write("jobs/c.rhai", r#"import "../jobs/c" as c;"#);
    sandbox.run(["jobs/c.rhai"]).exits(2).says("imports form a cycle");
}

#[test]
fn a_file_in_stdlib_replaces_the_built_in_module() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "stdlib/phases/plan.rhai",
        "\u{feff}fn phase(stack) {\r\n    print(`our plan for ${stack.name}`);\r\n}\r\n",
    );
    sandbox.run(["plan"]).succeeds().prints("our plan for local");
    sandbox.write("stdlib/phases/plan.rhai", "fn phase(stack) {");
    sandbox.run(["plan"]).exits(2).says("stdlib/phases/plan.rhai:1");
}

#[test]
fn a_command_runs_the_script_of_its_name_with_flags_on_either_side() {
    let sandbox = Sandbox::new();
    sandbox.write("scripts/run.rhai", "print(`${flags().spec} ${flags().namespace}`);");
    sandbox.run(["--spec", "plan", "run", "-p", "run"]).succeeds().prints("plan run");
}

#[test]
fn a_secret_never_prints() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.eval(
        r#"let token = secret("hf_" + "canary"); print(token); print([token]); print(`${token}`); print([token].join(""));
           write_json("out.json", #{ token: token }); info(to_yaml(#{ token: token })); fail([token].join(""))"#,
    );
    let outcome = outcome.exits(1).prints("********");
    assert!(!(outcome.stdout + &outcome.stderr + &sandbox.read("out.json")).contains("hf_canary"));
}

#[test]
fn retry_repeats_only_the_kinds_it_is_given() {
    let sandbox = Sandbox::new();
    let flaky = r#"let n = 0; retry(|| { n += 1; if n < 3 { fail("down", #{ kind: "unreachable" }) } n })"#;
    sandbox.eval(flaky).succeeds().prints("3");
    sandbox.eval(r#"retry(|| fail("wrong"))"#).exits(1).says("error: wrong");
    sandbox
        .eval(r#"retry(|| fail("down", #{ kind: "unreachable" }), #{ timeout: "50ms" })"#)
        .exits(1)
        .says("gave up after 50ms: down");
}

#[test]
fn the_repl_keeps_variables_functions_and_imports_between_entries() {
    let sandbox = Sandbox::new();
    sandbox.write("stdlib/maths.rhai", "fn double(x) { x * 2 }");
    let input = "defer(|| print(\"bye\"))\nlet x = 20\nimport \"maths\" as maths\nfn answer(n) {\n  maths::double(n) + 2\n}\nnope()\nanswer(x)\n";
    let input = std::fs::File::open(sandbox.write("input", input)).unwrap();
    let outcome: crate::support::Outcome = sandbox.command([""; 0]).stdin(input).output().unwrap().into();
    assert_eq!(outcome.exits(1).says("<repl>:7:1").stdout, "42\nbye\n");
}

#[test]
fn every_built_in_module_compiles() {
    let stdlib = Path::new(env!("CARGO_MANIFEST_DIR")).join("stdlib");
    let import = |file: &PathBuf| format!("import {:?} as m;", file.strip_prefix(&stdlib).unwrap());
    let imports: String =
        files_under(&stdlib).iter().filter(|file| file.extension().unwrap() == "rhai").map(import).collect();
    Sandbox::new().eval(&imports).succeeds();
}

#[test]
fn one_items_error_does_not_stop_the_next_but_fails_the_script() {
    let code =
        r#"try_each([1, 2, 3], |n| { defer(|| print(`left ${n}`)); if n == 2 { fail("two is bad") } })"#;
    Sandbox::new()
        .eval(code)
        .exits(1)
        .prints("left 1\nleft 2\nleft 3")
        .says("two is bad")
        .says("1 of 3 failed");
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let sandbox = Sandbox::new().env("LLMDBENCH_ENDPOINT_URL", "").env("LLMDBENCH_KUBECONFIG", "");
    sandbox.eval("flags().endpoint_url == () && flags().kubeconfig == ()").succeeds().prints("true");
}

#[test]
fn a_bad_flag_is_not_buried_under_built_in_scripts() {
    let sandbox = Sandbox::new();
    assert!(!sandbox.run(["plan", "--spec", "nope"]).exits(2).says("`nope`").stderr.contains("plan.rhai"));
    sandbox.run(["plan", "--spec", "nope", "-v"]).exits(2).says("<built-in>/scripts/plan.rhai:");
}
