//! The generated pages, `help`, and the examples that need no cluster.

use std::path::Path;
use std::{fs, thread};

use crate::support::examples::{Example, with_and_without_cluster};
use crate::support::hub::{MockHub, safetensors};
use crate::support::{SHORT_WORKLOAD, Sandbox, files_under, large_model_config};

#[test]
fn the_committed_pages_match_their_sources() {
    let pages = [
        ("reference", "docs/reference/primitives.md"),
        ("reference --stdlib", "docs/reference/stdlib.md"),
        ("reference --definitions", "docs/reference/llmd.d.rhai"),
        ("reference --keys", "docs/reference/spec.md"),
        ("reference --commands", "docs/reference/commands.md"),
    ];
    let has_drifted = |(command, file): &&(&str, &str)| {
        let committed = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap();
        Sandbox::new().run(command.split(' ')).succeeds().stdout != committed
    };
    let remedies: String = pages
        .iter()
        .filter(has_drifted)
        .map(|(command, file)| format!("\n  llmd {command} > {file}"))
        .collect();
    assert!(remedies.is_empty(), "with this build of llmd, run:{remedies}");
}

#[test]
fn definitions_have_types_getters_options_and_the_prelude() {
    let sandbox = Sandbox::new();
    sandbox
        .run(["reference", "--definitions"])
        .succeeds()
        .prints("\nfn cluster() -> Cluster;\n")
        .prints("\nfn get namespace(k: Cluster) -> ")
        .prints("\nfn pod(k: Cluster, name: String) -> Pod;\n")
        .prints("\nfn pod(k: Cluster, name: String, options: Map) -> Pod;\n")
        .prints("\nfn with_volume(claim: ?, body: ?) -> ?;\n");
    sandbox.run(["reference", "--definitions", "--stdlib"]).exits(2);
}

#[test]
fn help_covers_primitives_the_stdlib_and_a_teams_own_modules() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "stdlib/methods/ours.rhai",
        "\u{feff}//! Our way.\r\n/// Starts it.\r\nfn standup(stack) {}\r\n",
    );
    let help = |name: &str| sandbox.eval(&format!("help({name:?})"));
    help("logs").succeeds().prints("`pod.logs()`").prints("`k.logs(selector)`");
    assert!(!help("k.logs").succeeds().prints("- `tail`").stdout.contains("`pod.logs()`"));
    help("k").succeeds().prints("\nk.get(target)\n");
    help("phases").succeeds().prints("- `teardown(stack)`: Deletes");
    help("phases::standup").succeeds().prints("`phases::standup(stack)`\n\nDeploys");
    help("with_volume").succeeds().prints("`with_volume(claim, body, options)`");
    help("methods/ours").succeeds().prints("Our way.\n\n- `standup(stack)`: Starts it.");
    help("phases::standpu").exits(2).says("phases::standup");
    help("smoketest").exits(2).says("phases::smoketest");
    sandbox.write("stdlib/phases.rhai", "/// Ours.\nfn standup(stack) {}");
    assert!(
        !help("phases").succeeds().prints("Ours.").prints("`teardown(stack)`").stdout.contains("Deploys")
    );
    sandbox.eval("help()").succeeds().prints("k.get(target)").prints("methods/ours");
}

fn hub() -> MockHub {
    let hub = MockHub::start();
    for model in ["Qwen/Qwen3-0.6B", "Qwen/Qwen3-32B"] {
        hub.put(model, "config.json", large_model_config().to_string());
        hub.put(model, "model.safetensors", safetensors(&[("lm_head.weight", "BF16", &[128256, 8192])]));
    }
    hub
}

/// The folders of results that examples read.
fn results(url: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("short.yaml", SHORT_WORKLOAD);
    let code = format!(
        r#"let how = #{{ model: "sim", workload: "short.yaml", tokenizer: "none" }};
        for dir in ["results", "baseline", "llmd-results/latest"] {{ load("{url}", how + #{{ dir: dir }}); }}
        pack_load("two", "{url}", how + #{{ pods: 2 }});"#
    );
    sandbox.eval(&code).succeeds();
    for shard in ["0", "1"] {
        sandbox
            .run(["load", "--packed", "two", "--shard", shard, "--out", &format!("shards/{shard}")])
            .succeeds();
    }
    sandbox
}

#[test]
fn every_example_that_needs_no_cluster_runs() {
    let home = Sandbox::new();
    let mut simulator = home.start(["sim", "--port", "0", "--ttft", "1ms", "--itl", "1ms"]);
    let line = simulator.until("http://");
    let url = line.split_whitespace().find(|word| word.starts_with("http://")).unwrap();
    let (hub, results) = (hub(), results(url));

    let failure = &|example: &Example| {
        let (sandbox, root) = (hub.sandbox(), results.path(""));
        for file in files_under(&root) {
            sandbox.write(file.strip_prefix(&root).unwrap().to_str().unwrap(), fs::read(&file).unwrap());
        }
        example.failure(|code| sandbox.eval(&code.replace("http://127.0.0.1:8000", url)))
    };
    let (_, examples) = with_and_without_cluster();
    let failures: Vec<String> = thread::scope(|scope| {
        let batches = examples.chunks(examples.len().div_ceil(4));
        let batches =
            batches.map(|batch| scope.spawn(move || batch.iter().filter_map(failure).collect::<Vec<_>>()));
        batches.collect::<Vec<_>>().into_iter().flat_map(|batch| batch.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
