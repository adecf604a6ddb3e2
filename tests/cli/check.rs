//! Mistakes are found before a script runs, valid Rhai is let through, and runaways end cleanly.

use crate::support::Sandbox;

#[test]
fn the_built_ins_pass() {
    Sandbox::new().run(["check"]).succeeds().says("no mistakes");
}

#[test]
fn all_mistakes_are_reported_before_the_first_statement() {
    let sandbox = Sandbox::new();
    sandbox.write("lib.rhai", "print(\"loaded\");\nfn tidy(a) { a.to_uper() }");
    let script = r#"print("started");
        import "./lib" as lib; import "phases" as phases; import "stackz" as stacks;
        defer(|| phases::teardwn(1));
        lib::tidy(1, 2);
        retry(|| 1, #{ timout: 1 });
        loop { break slep(1); }
        fn push(item) {} [].push(1);
        let m = #{ a: 1 }; m.keys().map(|k| m[k]);
        fn pods() {} fn count(pods) { [1].map(|a| [2].map(|b| pods.len())) }"#;
    sandbox.write("job.rhai", script);
    for command in [&["job.rhai"][..], &["check", "job.rhai"]] {
        let mut outcome = sandbox
            .run(command)
            .exits(2)
            .says("9 mistakes")
            .says("`pods` means the function")
            .says("lib.rhai:2:");
        for name in ["to_upper", "stacks", "teardown", "timeout", "sleep"] {
            outcome = outcome.says(&format!("did you mean `{name}`?"));
        }
        let outcome = outcome.says("call it as lib::tidy(a)").says("own `fn push(item)`").says("keys(m)");
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn valid_rhai_raises_no_alarm() {
    let sandbox = Sandbox::new();
    sandbox.write("stdlib/lib.rhai", "fn fire(hooks) { hooks.on_fire(1) }");
    for code in [
        r#"import "lib" as lib; lib::fire(#{ on_fire: |x| x + 1 })"#,
        "let m = #{ n: 1 }; m.bump = || this.n + 1; m.bump()",
        r#"let m = #{}; for name in ["two"] { m[name] = || 2; } m.two()"#,
        "fn double() { this * 2 } let x = 1; x.double()",
        r#"fn add(a, b) { a + b } Fn("add").curry(1).call(1)"#,
        "if 1 in [1] && !(3 in 0..2) { -(-[1, 2].len) }",
        "fn two(x) { 2 } fn other(two) { two } [1].map(|a| [a].map(two)[0])[0]",
        "if false { with_volume(1, 2) } else { 2 }",
        "let m = #{ a: 2 }; keys(m).map(|k| m[k])[0]",
        r#"let s = "a"; s.pad(2, "xy"); let a = []; a.pad(s.len, 0); a.len"#,
    ] {
        assert_eq!(sandbox.eval(code).succeeds().stdout, "2\n", "{code}");
    }
}

#[test]
fn a_broken_method_stops_only_the_runs_that_use_it() {
    let sandbox = Sandbox::new();
    sandbox.write("stdlib/methods/mine.rhai", "fn on_cluster() { false }\nfn teardown(stack) { slep(1) }");
    sandbox.run(["check"]).exits(2).says("mine.rhai:2:").says("lacks plan(stack)").says("endpoint(stack)");
    let using = |name| format!(r#"import module_path("methods", "{name}") as method; method::on_cluster()"#);
    sandbox.eval(&using("mine")).exits(2).says("did you mean `sleep`?");
    sandbox.eval(&using("local")).succeeds().prints("false").says("may not use");
}

#[test]
fn a_mistake_in_another_phase_does_not_block_teardown() {
    let sandbox = Sandbox::new();
    sandbox.write("stdlib/phases/upload.rhai", "fn extra(stack) { slep(1) }");
    sandbox.write("spec.yaml", "method: local\nmodel: { name: sim }\nlocal: { command: [llmd, sim] }\n");
    sandbox.run(["standup", "--spec", "spec.yaml"]).exits(2).says("no function slep");
    sandbox.run(["teardown", "--spec", "spec.yaml"]).succeeds().says("no function slep");
}

#[test]
fn an_override_that_does_not_load_does_not_block_teardown() {
    let sandbox = Sandbox::new();
    sandbox.run(["standup"]).succeeds();
    for (module, text) in [
        ("methods/local", "fn ("),
        ("hooks", "fail(`no`);"),
        ("prelude", "}"),
        ("internal/loads", "import \"gone\" as g;"),
    ] {
        sandbox.write(&format!("stdlib/{module}.rhai"), text);
    }
    let left_out = "without stdlib/hooks.rhai, stdlib/internal/loads.rhai, stdlib/methods/local.rhai, stdlib/prelude.rhai";
    sandbox.run(["teardown"]).exits(2).says("deleted the server process").says(left_out);
    assert!(!sandbox.run(["standup"]).exits(2).stderr.contains("using the built-in"));
}

#[test]
fn an_override_that_replaces_nothing_is_found() {
    let sandbox = Sandbox::new();
    for (text, cause) in [
        ("fn stand_up(stack) {}", "did you mean `standup`?"),
        ("fn standup() {}", "must take (stack)"),
        ("private fn standup(stack) {}", "remove `private`"),
    ] {
        sandbox.write("stdlib/methods/local.rhai", text);
        sandbox.run(["plan"]).exits(2).says(cause);
    }
    sandbox.write("stdlib/methods/local.rhai", "fn plan(stack) { plans() } private fn plans() { [] }");
    sandbox.write("stdlib/stack.rhai", "fn ours() {}");
    sandbox.run(["plan"]).succeeds().says("did you mean stdlib/stacks.rhai?");
}

#[test]
fn an_override_has_the_functions_that_it_inherits() {
    let sandbox = Sandbox::new();
    let method = r#"import "builtin:methods/local" as local; fn standup(stack) { local::standup(stack) }"#;
    sandbox.write("stdlib/methods/local.rhai", method);
    sandbox.run(["check", "./stdlib/methods/local.rhai"]).succeeds();
    sandbox.write("stdlib/hooks.rhai", "fn after_teardwn(stack) {}");
    sandbox.run(["check"]).exits(2).says("did you mean `after_teardown`?");
}

#[test]
fn rhais_surprises_are_explained() {
    let sandbox = Sandbox::new();
    for (code, advice) in [
        ("const N = 1; fn f() { N } f()", "global::N"),
        ("fn f(stack) { stak.name }", "did you mean `stack`?"),
        ("#{ match: 1 }", r#"write "match""#),
        ("#{ spawn: 1 }", r#"write "spawn""#),
        (r#""abc".sub_string("b", 1)"#, "start: integer"),
        ("#{ ttft: 1 }.tftt > 200", "no key `tftt`"),
    ] {
        sandbox.eval(code).exits(2).says(advice).says("<eval>:1:");
    }
}

#[test]
fn values_behave_as_documented() {
    let sandbox = Sandbox::new();
    for (code, value) in [
        ("const N = 7; fn inner() { global::N } fn outer() { inner() } outer()", "7"),
        ("fn edit(m) { m.a = 2; } let m = #{ a: 1 }; edit(m); m.a", "1"),
        ("sleep(0); sleep(0.0); `${10 / 9} ${1.0 * 1 / 4}`", "1 0.25"),
        ("fn f() { #{ a: #{ b: [#{ c: #{ d: [#{ e: 5 }] } }] } } } f().a.b[0].c.d[0].e", "5"),
        ("#{ warmup: 1, main: 2 }.keys()[0]", "main"),
        (
            "let pods = []; for i in 0..20000 { pods.push(#{ metadata: #{ name: `p${i}` } }); } pods.len",
            "20000",
        ),
    ] {
        assert_eq!(sandbox.eval(code).succeeds().stdout.trim_end(), value, "{code}");
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_runaway_ends_in_an_error_and_runs_the_cleanups() {
    let sandbox = Sandbox::new().env("LLMD_SCRIPT_MEMORY_MIB", "100");
    for (code, cause) in [
        ("fn f() { f() } f()", "nested too deep"),
        (r#"let s = "x"; loop { try { s += s; } catch {} }"#, "100 MiB"),
        ("let a = [1]; loop { a += a; }", "100 MiB"),
        ("let a = []; loop { a.push(blob(9999, 1)); }", "100 MiB"),
        ("let a = []; a.pad(1 << 40, 0)", "100 MiB"),
        ("let a = []; a.pad(1000000, blob(9999, 1))", "100 MiB"),
        (r#"let s = ""; s.pad(1 << 40, 'x')"#, "100 MiB"),
        ("let a = []; loop { a = [take(a)]; }", "nested more than"),
        ("let m = #{}; loop { m = #{ inner: m }; }", "nested more than"),
    ] {
        let code = format!(r#"defer(|| {{ sleep("30ms"); print("down"); }}); {code}"#);
        sandbox.eval(&code).exits(2).says(cause).prints("down");
    }
}
