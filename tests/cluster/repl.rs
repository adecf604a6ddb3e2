//! The REPL against an API server.

use crate::namespace::{Namespace, kubeconfig};
use crate::support::terminal::Terminal;

#[test]
fn tab_completes_live_names_and_objects_print_as_tables() {
    let namespace = Namespace::new();
    namespace.kubectl(&["create", "deployment", "decoder", "--image=none", "--replicas=0"]).succeeds();
    namespace.kubectl(&["create", "secret", "generic", "login", "--from-literal=a=b"]).succeeds();
    let mut terminal = Terminal::open(&namespace.sandbox, &["-k", &kubeconfig(), "-p", &namespace.name]);
    terminal.until(&format!("/{}> ", namespace.name)).press("let k = cluster()\r");
    terminal.enter("k.list(\"deploy\")\r").until("NAME     READY").until("decoder  0/0");
    terminal.enter("k.get(\"dep\tdec\t\")\r").until("name: decoder");
    terminal.enter("#{ all: k.list(\"secret\") }\r").until("********").until("name: login");
    terminal.enter("\x04").exits(0);
    assert!(!terminal.screen.contains("Yg=="));
}
