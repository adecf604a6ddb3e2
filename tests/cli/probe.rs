//! `top` and `ask`, and what the REPL does for someone who types as at kubectl.

use crate::support::Sandbox;
use crate::support::server::serve;
use crate::support::terminal::Terminal;

#[test]
fn ask_times_a_reply_and_top_redraws_until_ctrl_c() {
    let sandbox = Sandbox::new();
    let mut simulator = sandbox.start(["sim", "--port", "0", "--ttft", "300ms", "--itl", "50ms"]);
    let line = simulator.until("http://");
    let url = line.split_whitespace().find(|word| word.starts_with("http://")).unwrap();
    let answer =
        sandbox.eval(&format!(r#"json_text(ask("{url}", "Hello", #{{ max_tokens: 4 }}))"#)).succeeds().json();
    assert_eq!(answer["output_tokens"], 4);
    assert!(
        answer["ttft_ms"].as_f64() >= Some(300.0) && answer["e2e_ms"].as_f64() >= Some(450.0),
        "{answer}"
    );

    let mut terminal = Terminal::open(&sandbox, &["-U", url]);
    terminal
        .enter("top(#{ every: \"50ms\" })\r")
        .until("KV use")
        .until("0.0%")
        .until("\x1b[2K")
        .until("KV use");
    terminal.press("\x03").until("interrupted").enter("\x04").exits(0);
}

#[test]
fn ask_fails_for_a_reply_that_is_no_whole_answer() {
    let token = r#"data: {"choices":[{"delta":{"content":"Hi"}}]}"#;
    for (status, body, cause) in [
        (500, "no room".to_owned(), "answered HTTP 500"),
        (200, "{}".into(), "streamed no token"),
        (200, format!("{token}\n\n"), "cut its reply short"),
        (200, format!("{token}\n\ndata: {{\"error\": \"died\"}}\n\n"), "sent an error"),
    ] {
        let url = serve(move |_, reply| reply.whole(status, &body));
        Sandbox::new().eval(&format!(r#"ask("{url}", "Hello", #{{ model: "m" }})"#)).exits(1).says(cause);
    }
}

#[test]
fn kubectls_words_get_the_call_and_an_entry_with_a_mistake_does_not_begin() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::open(&sandbox, &[]);
    terminal.enter("get pods\r").until(r#"write k.list("pods")"#);
    terminal
        .enter("kubectl describe -n lab deploy web\r")
        .until(r#"connect(#{ namespace: "lab" }).why("deploy/web")"#);
    terminal.enter("k exec a -- ls -l\r").until(r#"k.pod("a").exec(["ls", "-l"])"#);
    for line in
        ["delete pod a --dry-run=client", "delete pod a b", "logs deploy/a", "get all", "scale deploy a"]
    {
        sandbox.eval(line).exits(2).says("see `help ");
    }

    terminal.enter("import \"phases\" as phases; fn twice(x) { 2 * x } let m = #{ f: |x| x + 1 };\r");
    for (mistake, cause) in [
        ("k.lsit(\"pods\")", "did you mean `list`?"),
        ("k.delete(\"a/b\", #{ timeuot: 1 })", "did you mean `timeout`?"),
        ("phases::standpu(1)", "did you mean `standup`?"),
        ("twice(1, 2)", "twice(x)"),
    ] {
        terminal.enter(&format!("write_text(\"began\", \"\"); {mistake}\r")).until(cause);
    }
    assert!(!sandbox.path("began").exists());
    terminal.enter("twice(m.f(20))\r").until("42\r\n").enter("\x04").exits(0);
}
