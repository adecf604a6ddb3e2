//! The REPL and `--on-failure repl`, through a pseudo-terminal.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;

use crate::support::Sandbox;
use crate::support::terminal::Terminal;

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const CLEANUP: &str = "defer(|| write_text(\"cleaned\", \"yes\"))\r";

#[test]
fn the_prompt_names_the_context_without_connecting_and_tab_gives_up_on_a_silent_server() {
    let (sandbox, server) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    server.set_nonblocking(true).unwrap();
    let config = serde_json::json!({
        "current-context": "lab",
        "contexts": [{ "name": "lab", "context": { "cluster": "c", "user": "u", "namespace": "bench" } }],
        "clusters": [{ "name": "c", "cluster": { "server": format!("https://{}", server.local_addr().unwrap()) } }],
        "users": [{ "name": "u", "user": { "token": "not-a-token" } }],
    });
    sandbox.write(".kube/config", config.to_string());
    let mut terminal = Terminal::open(&sandbox, &[]);
    terminal.until("llmd lab/bench> ").press("let k = cluster()\r").enter("k.namesp\t\r").until("bench\r\n");
    assert!(server.accept().is_err());
    terminal.enter("k.pod(\"\t\x156 * 7\r").until("42\r\n").enter(CTRL_D).exits(0);
    assert!(server.accept().is_ok());
}

#[test]
fn tab_completes_names_and_runs_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("stdlib/maths.rhai", "fn double(x) { x * 2 }");
    let mut terminal = Terminal::open(&sandbox, &[]);
    terminal
        .enter("let backends = [#{ inner: #{ port: 8000, host: \"abc\" } }]; import \"maths\" as maths;\r");
    terminal.enter("mat\tdou\tbacken\t[0].inn\t.po\t)\r").until("16000");
    terminal.enter("backends[0].inner.host.to_upp\t)\r").until("ABC");
    terminal.enter("path_exi\t\"nothing\")\r").until("false");
    terminal.enter("write_text(\"ran\", \"\").\t\x15").press(CTRL_D).exits(0);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn lines_typed_ahead_or_pasted_all_run() {
    let mut terminal = Terminal::open(&Sandbox::new(), &[]);
    terminal.enter("let a = 100\rlet b = 11\ra * b\r").until("1100");
    terminal.enter("\x1b[200~let c = 7\nc * a\x1b[201~\r").until("700");
    terminal.enter("\x1b[200~[a, b]\n  .len() * 450\x1b[201~\r").until("900").enter(CTRL_D).exits(0);
}

#[test]
fn lists_are_tables_and_a_secret_is_masked() {
    let sandbox = Sandbox::new();
    sandbox.write("secret.json", r#"{"kind":"Secret","metadata":{"name":"s"},"data":{"a":"Y2FuYXJ5"}}"#);
    let mut terminal = Terminal::open(&sandbox, &[]);
    terminal.enter("[#{ gpus: 8, name: \"a\" }, #{ name: \"b\" }]\r").until("name  gpus\r\na     8\r\nb\r\n");
    terminal.enter("parse_json(read_text(\"secret.json\"))\r").until("********").until("kind: Secret");
    assert!(!terminal.screen.contains("Y2FuYXJ5"));
}

#[test]
fn history_lasts_and_holds_no_secrets() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("XDG_STATE_HOME", &sandbox.path("state").display().to_string());
    let mut terminal = Terminal::open(&sandbox, &[]);
    for entry in [
        r#"secret("canary-1")"#,
        r#""canary-1""#,
        r#""hf_canary234567""#,
        r#"let api_key = "canary""#,
        "6 * 7",
    ] {
        terminal.enter(&format!("{entry}\r"));
    }
    terminal.enter(CTRL_D).exits(0);
    assert!(!sandbox.read("state/llmd/history").contains("canary"));
    assert_eq!(sandbox.path("state/llmd/history").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    Terminal::open(&sandbox, &[]).enter("\x1b[A\r").until("42\r\n");
}

#[test]
fn ctrl_c_stops_the_call_and_leaving_cleans_up() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::open(&sandbox, &[]);
    terminal.enter(CLEANUP);
    for endless in ["sleep(600)", "loop {}"] {
        terminal
            .enter(&format!("print(6 * 7); {endless}\r"))
            .until("42\r\n")
            .press(CTRL_C)
            .until("interrupted");
    }
    assert!(!sandbox.path("cleaned").exists());
    terminal.enter(CTRL_D).exits(0);
    assert_eq!(sandbox.read("cleaned"), "yes");
}

#[test]
fn sigterm_cleans_up_and_restores_the_terminal() {
    for (keys, sign) in [("half a line", "half a line"), ("print(6 * 7); sleep(600)\r", "42\r\n")] {
        let sandbox = Sandbox::new();
        let mut terminal = Terminal::open(&sandbox, &[]);
        assert!(terminal.enter(CLEANUP).enter(keys).until(sign).signal(Signal::SIGTERM).exits(143).echoes());
        assert_eq!(sandbox.read("cleaned"), "yes");
    }
}

#[test]
fn a_closed_terminal_cleans_up() {
    let sandbox = Sandbox::new();
    Terminal::open(&sandbox, &[]).enter(CLEANUP).enter("").hang_up().exits(129);
    assert_eq!(sandbox.read("cleaned"), "yes");
}

fn failing_script(items: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let steps = r#"
        fn probe() { try { scope(|| { defer(|| 0); fail("expected"); }); } catch {} }
        fn work(stack) {
            scope(|| {
                defer(|| write_text(stack.name, "down"));
                if stack.name != "good" { fail("broken", #{ kind: "input" }); }
            });
        }"#;
    sandbox.write("stdlib/steps.rhai", steps);
    let script = format!(
        r#"import "steps" as steps; steps::probe();
        try_each({items}, |name| {{ defer(|| 0); steps::work(#{{ name: name }}); }});"#
    );
    sandbox.write("night.rhai", script);
    sandbox
}

const PAUSING: [&str; 3] = ["night.rhai", "--on-failure", "repl"];

#[test]
fn a_failure_opens_the_repl_before_any_cleanup_and_keeps_its_exit_code() {
    let sandbox = failing_script(r#"["a"]"#);
    let mut terminal = Terminal::open(&sandbox, &PAUSING);
    terminal.enter("`${stack.name} is ${error.message}`\r").until("a is broken").enter(CLEANUP).enter("");
    assert!(!sandbox.path("a").exists());
    terminal.press("exit(0)\r").exits(2);
    assert_eq!(sandbox.read("a") + &sandbox.read("cleaned"), "downyes");
}

#[test]
fn each_failure_pauses_once() {
    let sandbox = failing_script(r#"["a", "b", "good"]"#);
    let mut terminal = Terminal::open(&sandbox, &PAUSING);
    assert_eq!(terminal.enter(CTRL_D).enter(CTRL_D).exits(1).screen.matches("Paused").count(), 2);
}

#[test]
fn sigterm_during_the_pause_cleans_up_and_starts_nothing_more() {
    let sandbox = failing_script(r#"["a", "good"]"#);
    Terminal::open(&sandbox, &PAUSING).enter("").signal(Signal::SIGTERM).exits(143);
    assert!(sandbox.path("a").exists() && !sandbox.path("good").exists());
}

#[test]
fn with_no_terminal_a_failure_cleans_up_at_once() {
    let sandbox = failing_script(r#"["a"]"#);
    sandbox.run(PAUSING).exits(2).says("needs a terminal");
    assert_eq!(sandbox.read("a"), "down");
}

#[test]
fn help_and_quit_need_no_quotes_or_brackets() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::open(&sandbox, &[]);
    terminal
        .enter("help\r")
        .until("Modules to import")
        .enter("help(k.wait_ready)\r")
        .until("Waits for a pod");
    terminal.enter("help phases::standup\r").until("Deploys the stack");
    terminal.enter("let pods = 1\r").enter("pdos\r").until("did you mean `pods`?").enter("quit\r").exits(0);
}
