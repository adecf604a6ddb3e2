//! Changing llmd without a compiler: eject, overrides, hooks, arguments, `parallel` and dry runs.

use nix::sys::signal::Signal;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{SHORT_WORKLOAD, Sandbox, files_under};

const NIGHTLY: [&str; 3] = ["scripts/nightly.rhai", "-w", "short.yaml"];

fn with_workload() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("short.yaml", SHORT_WORKLOAD);
    sandbox
}

#[test]
fn eject_keeps_a_changed_file_and_the_rest_still_runs() {
    let sandbox = with_workload();
    sandbox.run(["eject", "phases/run"]).succeeds();
    let copy = sandbox.read("stdlib/phases/run.rhai");
    sandbox.write("stdlib/phases/run.rhai", format!("\u{feff}{}", copy.replace('\n', "\r\n")));
    sandbox.run(["eject", "phases/run"]).succeeds().says("up to date");

    let changed = copy.replace("\"Run\"", "\"Our run\"");
    sandbox.write("stdlib/phases/run.rhai", &changed);
    sandbox.run(["eject"]).exits(1).says("kept your changes in stdlib/phases/run.rhai");
    assert_eq!(sandbox.read("stdlib/phases/run.rhai"), changed);
    sandbox.run(["eject", "scripts/nightly"]).succeeds().says("wrote scripts/nightly.rhai");
    sandbox.run(NIGHTLY).succeeds().says("Our run");
    sandbox.run(["eject", "phases/rnu"]).exits(2).says("phases/run");
}

#[test]
fn a_copy_of_an_older_original_is_reported_and_refreshed_only_if_unchanged() {
    let sandbox = Sandbox::new();
    let old = format!(
        "fn old() {{}}\n// Ejected from the built-in with SHA-256 {:x}\n",
        Sha256::digest("fn old() {}")
    );
    sandbox.write("stdlib/cycle.rhai", old.replace("old", "ours"));
    sandbox.run(["eject", "cycle"]).exits(1).says("the built-in cycle has changed since");
    sandbox.write("stdlib/cycle.rhai", old);
    assert!(!sandbox.run(["eject", "cycle"]).succeeds().stderr.contains("has changed"));
    assert!(sandbox.read("stdlib/cycle.rhai").contains("fn with_stack"));
}

#[test]
fn an_override_wraps_the_built_in_and_inherits_the_rest() {
    let sandbox = with_workload();
    let wrapper = r#"import "builtin:methods/local" as original;
        fn standup(stack) { original::standup(stack); print("one more step"); }"#;
    sandbox.write("stdlib/methods/local.rhai", wrapper);
    sandbox.run(NIGHTLY).succeeds().prints("one more step").says("deleted the server process");

    let constant = r#"import "internal/job/manifest" as job; job::START_DEADLINE_SECONDS"#;
    let built_in = sandbox.eval(constant).succeeds().stdout;
    sandbox.write("stdlib/internal/job/manifest.rhai", "");
    assert_eq!(sandbox.eval(constant).succeeds().stdout, built_in);
    sandbox.write("stdlib/internal/job/manifest.rhai", "export const START_DEADLINE_SECONDS = 7;");
    assert_eq!(sandbox.eval(constant).succeeds().stdout, "7\n");
    sandbox.eval(r#"import "builtin:cycel" as cycle;"#).exits(2).says("`cycle`");
}

#[test]
fn hooks_run_around_phases_and_never_prevent_teardown() {
    let sandbox = with_workload();
    let hooks = r#"fn after_standup(stack, endpoint) { write_text("up", endpoint.url) }
        fn after_run(stack, results) { print(`ok: ${results.summary.stages.map(|stage| stage.requests.ok)}`) }
        fn before_teardown(stack) { if path_exists("up") { refuse() } }
        private fn refuse() { fail("the hook broke") }"#;
    sandbox.write("stdlib/hooks.rhai", hooks);
    sandbox.run(NIGHTLY).exits(1).prints("ok: [8]").says("the hook broke").says("deleted the server process");
}

#[test]
fn a_hook_that_would_never_be_called_is_refused() {
    let sandbox = with_workload();
    sandbox.write("stdlib/hooks.rhai", "fn before_stanup(stack) {}");
    sandbox.run(NIGHTLY).exits(2).says("did you mean `before_standup`?");
    sandbox.write("stdlib/hooks.rhai", "fn after_run(stack) {}");
    sandbox.run(NIGHTLY).exits(2).says("must take (stack, results)");
}

#[test]
fn a_script_takes_typed_arguments() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.rhai",
        "print(json_text(arguments(#{ pods: 2, rate: 1.5, keep_logs: false, tag: [], who: () })))",
    );
    let run = |words: &str| sandbox.run(["a.rhai", "--"].into_iter().chain(words.split(' ')));
    assert_eq!(
        run("--pods -4 --keep-logs --tag run --tag=b=c").succeeds().json(),
        json!({ "pods": -4, "rate": 1.5, "keep_logs": true, "tag": ["run", "b=c"], "who": null })
    );
    run("--pod 4").exits(2).says("did you mean `--pods`?");
    run("--pods many").exits(2).says("a whole number");
    run("--who --keep-logs").exits(2).says("--who needs a value");
    sandbox.run(["eval", "arguments().join(`+`)", "--", "run", "-n"]).succeeds().prints("run+-n");
}

#[test]
fn parallel_calls_overlap_and_return_in_order() {
    // Each call waits for the next, inside a method call on a variable that an inner closure captured.
    let code = r#"let once = [0];
        let meet = |n| once.map(|zero| { while n < 3 && !path_exists(`${n + 1}`) { sleep(0.01) } n * 10 })[0];
        json_text(parallel([1, 2, 3], |n| { defer(|| write_text(`${n}`, "")); meet.call(n) }))"#;
    Sandbox::new().eval(code).succeeds().prints("[10,20,30]");
    Sandbox::new().eval("parallel([1], |n| n, #{ limit: 0 })").exits(2).says("1 to 256");
    Sandbox::new().eval("parallel([1], |n| exit(7)); print(1)").exits(7);
}

#[test]
fn the_first_error_in_parallel_stops_the_rest_even_in_a_cleanup() {
    let body = r#"parallel([0, 1, 2, 3], |n| {
        defer(|| { sleep(0.01); print(`cleaned ${n}`) });
        write_text(`${n}`, "");
        if n == 0 { sleep("1h") } else if n == 1 { loop {} }
        while !path_exists("0") || !path_exists("1") { sleep(0.01) }
        fail("the cause");
    }, #{ limit: 3 })"#;
    for code in [body.to_owned(), format!("defer(|| {body})")] {
        let outcome = Sandbox::new().eval(&code).exits(1).says("the cause");
        let mut lines: Vec<&str> = outcome.stdout.lines().collect();
        lines.sort_unstable();
        assert_eq!(lines, ["cleaned 0", "cleaned 1", "cleaned 2"]);
    }
}

#[test]
fn a_signal_stops_parallel_but_not_one_in_a_cleanup() {
    let code = r#"defer(|| print(parallel([1, 2], |n| { sleep(0.01); n })));
        parallel([1], |n| parallel([1], |m| { defer(|| print("inner")); info("waiting"); sleep("1h") }))"#;
    let sandbox = Sandbox::new();
    let mut running = sandbox.start(["eval", code]);
    running.until("waiting");
    running.signal(Signal::SIGINT);
    running.finish().exits(130).prints("inner\n[1, 2]");
}

#[test]
fn a_dry_run_holds_every_primitive_that_changes_something() {
    // With no kubeconfig, a call that went to a cluster would throw.
    let calls = [
        r#"write_text("kept/a", "")"#,
        r#"append_text("kept/a", "more")"#,
        r#"write_json("new", 1)"#,
        r#"move_path("kept", "new")"#,
        r#"remove_path("kept")"#,
        r#"mask_files("kept")"#,
        r#"run_command(["touch", "new"], #{ log: "new" })"#,
        r#"local_server("s").start(["touch", "new"])"#,
        r#"local_server("s").stop()"#,
        r#"local_server("s").save_log("new")"#,
        r#"upload("kept", "./new")"#,
        r#"check_upload("./new")"#,
        r#"write_report("kept")"#,
        r#"write_benchmark_reports("kept", #{ engines: [], namespace: "", description: "", keywords: [], profile: #{} })"#,
        r#"note_restarts("kept", [#{ pod: "a", at: () }])"#,
        r#"merge_load(["kept"], "new")"#,
        r#"k.patch("deploy/web", #{})"#,
        r#"k.delete("deploy/web")"#,
        r#"k.helm("web", "./kept")"#,
        r#"k.http("svc/web", "/", #{ method: "POST" })"#,
        r#"k.teardown()"#,
        r#"k.pod("a").exec(["true"])"#,
        r#"k.pod("a").copy_to("kept", "/tmp")"#,
        r#"k.pod("a").copy_from("/tmp", "new")"#,
        r#"k.pod("a").carry_llmd("/tmp")"#,
        r#"k.pod("a").save_logs("new")"#,
    ];
    let sandbox = Sandbox::new();
    let kept = sandbox.write("kept/a", "mine");
    let run = |call: &str| {
        sandbox.run([
            "eval",
            "--dry-run",
            &format!("let stack = spec().stacks[0]; let k = cluster(stack); {call}"),
        ])
    };
    for call in calls {
        run(call).succeeds().says("dry run: would");
    }
    run(r#"k.apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "a" } })"#)
        .succeeds()
        .prints("ConfigMap");
    run(r#"k.remember("a", 1); results_folder(stack)"#).succeeds();
    let mut files = files_under(&sandbox.path(""));
    files.retain(|file| !file.ends_with("s.server/holder"));
    assert_eq!(files, [kept]);
    assert_eq!(sandbox.read("kept/a"), "mine");
}

#[test]
fn data_files_are_listed_and_read_and_a_bad_one_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("in/b.yaml", "gpus: 8\r\n");
    sandbox.write("in/a.json", "\u{feff}[1]");
    let code = r#"json_text([list_folder("in"), read_json("in/a.json"), read_yaml("in/b.yaml")])"#;
    assert_eq!(sandbox.eval(code).succeeds().json(), json!([["a.json", "b.yaml"], [1], { "gpus": 8 }]));
    sandbox.eval(r#"read_json("in/b.yaml")"#).exits(2).says("in/b.yaml: expected value");
}

#[test]
fn the_files_in_the_guide_work_together() {
    let sandbox = with_workload();
    for block in include_str!("../../docs/plug-ins/hooks.md").split("```rhai\n// ").skip(1) {
        let (path, rest) = block.split_once('\n').unwrap();
        sandbox.write(path, rest.split("```").next().unwrap());
    }
    sandbox.run(NIGHTLY).succeeds().says("the model says");
    assert_eq!(sandbox.read("history.txt").lines().count(), 1);
    sandbox.run(["twice.rhai", "-w", "short.yaml", "--", "--pause", "10ms"]).succeeds();
    assert_eq!(sandbox.read("history.txt").lines().count(), 3);
}

#[test]
fn the_worked_method_runs_the_nightly() {
    let sandbox = with_workload();
    let method = sandbox.run(["eject", "--print", "scripts/examples/custom_method"]).succeeds().stdout;
    sandbox.write("stdlib/methods/mine.rhai", method);
    sandbox
        .run(NIGHTLY.into_iter().chain(["--spec", "local", "-t", "mine"]))
        .succeeds()
        .says("deleted my server");
    assert_eq!(sandbox.read_json("llmd-results/latest/summary.json")["stages"][0]["requests"]["ok"], 8);
}

#[test]
fn inherited_functions_use_what_an_override_replaces() {
    let sandbox = Sandbox::new();
    let opening = r#"import "stacks" as stacks; stacks::open_phase("Up", spec().stacks[0])"#;
    sandbox.write("stdlib/stacks.rhai", "fn open_phase(title, stack, model) { print(`ours: ${title}`) }");
    sandbox.eval(opening).succeeds().prints("ours: Up");
    sandbox.eval(&opening.replace("\"stacks\"", "\"builtin:stacks\"")).succeeds().says("Up of local");

    sandbox.write("stdlib/phases/teardown.rhai", "fn report(stack, outcome) {\n fail(stack.name) }");
    sandbox
        .run(["teardown"])
        .exits(1)
        .says("--> stdlib/phases/teardown.rhai:2:")
        .says("from <built-in>/stdlib/phases/teardown");
}

#[test]
fn a_hook_that_hangs_does_not_hold_the_server() {
    let sandbox = with_workload();
    sandbox.write("stdlib/phases.rhai", r#"export const BEFORE_TEARDOWN_LIMIT = "1s";"#);
    let hooks = r#"fn after_standup(stack, endpoint) { write_text("up", "") }
        fn before_teardown(stack) { if path_exists("up") { loop {} } }"#;
    sandbox.write("stdlib/hooks.rhai", hooks);
    sandbox.run(NIGHTLY).exits(1).says("gave up after 1s").says("deleted the server process");
}

#[test]
fn a_time_limit_stops_its_body_and_nothing_else() {
    let sandbox = Sandbox::new();
    let late =
        r#"with_timeout("50ms", || { on_failure(|error| print(error.kind)); try { sleep("1h") } catch {} })"#;
    let caught = format!("try {{ {late} }} catch {{}} sleep(0.01); with_timeout(60, || 7)");
    assert_eq!(sandbox.eval(&caught).succeeds().stdout, "timeout\n7\n");
    sandbox.eval(&format!("with_timeout(60, || {late})")).exits(1).says("gave up after 50ms");
    sandbox
        .eval(r#"with_timeout("50ms", || with_timeout(60, || parallel([1], |n| sleep(60))))"#)
        .exits(1)
        .says("50ms");
    sandbox.eval("with_timeout(60, || exit(7))").exits(7);

    let mut running =
        sandbox.start(["eval", r#"try { with_timeout("1h", || { info("waiting"); loop {} }) } catch {}"#]);
    running.until("waiting");
    running.signal(Signal::SIGINT);
    running.finish().exits(130);
}

#[test]
fn a_closure_inside_a_callback_keeps_the_aliases_of_its_own_file() {
    let sandbox = Sandbox::new();
    sandbox.write("stdlib/ours.rhai", r#"fn whose() { "ours" }"#);
    sandbox.write("stdlib/theirs.rhai", r#"fn whose() { "theirs" }"#);
    sandbox.write("stdlib/caller.rhai", r#"import "theirs" as pods; fn back(work) { work.call() }"#);
    let uses = r#"import "ours" as pods; import "caller" as caller;
        fn whose() { let pods = "é"; caller::back(|| scope(|| `é ${pods} ${pods::whose()}`)) }
        fn missing(name) { import name as other; other::absent() }"#;
    sandbox.write("stdlib/user.rhai", uses);
    sandbox.eval(&format!("{uses} whose()")).succeeds().prints("é é ours");
    sandbox.eval(r#"import "user" as user; user::whose()"#).succeeds().prints("é é ours");
    sandbox
        .eval(r#"import "user" as user; user::missing("ours")"#)
        .exits(2)
        .says("no function other::absent");
}
