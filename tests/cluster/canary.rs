//! A key in every place where a user can type one, and every way for a run to end.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;

use crate::namespace::Namespace;
use crate::simulated::{NIGHTLY, llmd, prepared, start};
use crate::support::hub::MockHub;
use crate::support::{Outcome, SHORT_WORKLOAD, eventually, files_under};

const PLACES: usize = 12;
const NOT_SECRETS: &str = "all,configmaps,events,pvc";

/// Returns the flags that hold the rest of them.
fn plant(namespace: &mut Namespace, keys: &[String; PLACES]) -> Vec<String> {
    let [token, server, proxy, flag, load, download, local, profile, header, overridden, forwarded, set] =
        keys;
    let variable = |name: &str, value: &str| json!({ "name": name, "value": value });
    let mut spec = namespace.sandbox.read_json("sim.yaml");
    spec["huggingface"] = json!({ "token": token });
    spec["standalone"]["extraEnvVars"] = json!([
        variable("VLLM_API_KEY", server),
        variable("HTTPS_PROXY", &format!("http://me:{proxy}@127.0.0.1:9"))
    ]);
    // The server is careless, and starts only if its secrets have reached it.
    spec["standalone"]["vllm"]["customPreprocessCommand"] = json!(format!(
        "env; echo --api-key {flag} | grep -v LLMD_SECRET && test ${{#VLLM_API_KEY}} = {}",
        server.len()
    ));
    spec["harness"]["extraEnvVars"] = json!([variable("WANDB_TOKEN", load)]);
    spec["harness"]["forwardEnv"] = json!(["FORWARDED"]);
    spec["downloadJob"] = json!({ "extraEnvVars": [variable("AWS_SECRET_ACCESS_KEY", download)] });
    spec["local"] = json!({ "env": { "DB_PASSWORD": local } });
    spec["output"] = json!("uploaded");
    namespace.sandbox.write("sim.yaml", spec.to_string());
    let api = format!("streaming: true, headers: {{ X-Api-Key: {} }}", json!(header));
    for file in ["short.yaml", "endless.yaml"] {
        let text = namespace.sandbox.read(file).replace("streaming: true", &api);
        namespace.sandbox.write(file, format!("{text}server: {{ api_key: {} }}", json!(profile)));
    }
    let temporary = namespace.sandbox.write("tmp/.keep", "");
    namespace.sandbox.set_env("TMPDIR", temporary.parent().unwrap().to_str().unwrap());
    namespace.sandbox.set_env("FORWARDED", forwarded);
    vec![
        format!("--overrides=api.headers.X-Auth-Token={overridden}"),
        format!("--set=extra.apiKey={set}"),
        "-v".into(),
    ]
}

#[test]
fn no_key_is_shown_stored_or_left_however_a_run_ends() {
    let (mut namespace, mut rng) = (prepared(Namespace::new()), StdRng::seed_from_u64(13));
    let keys: [String; PLACES] = std::array::from_fn(|_| format!("canary{:016x}", rng.random::<u64>()));
    let planted = plant(&mut namespace, &keys);
    let with = |more: &[&'static str]| {
        planted.iter().map(String::as_str).chain(more.iter().copied()).collect::<Vec<_>>()
    };
    let search = |ending: &str, outcome: Outcome| {
        let objects = namespace.kubectl(&["get", NOT_SECRETS, "--output=yaml"]).succeeds().stdout;
        let mut texts =
            vec![("output".to_owned(), outcome.stdout + &outcome.stderr), ("objects".to_owned(), objects)];
        let written = ["llmd-results", "uploaded", "tmp"].map(|folder| namespace.sandbox.path(folder));
        for file in written.iter().filter(|folder| folder.exists()).flat_map(|folder| files_under(folder)) {
            texts.push((
                file.display().to_string(),
                String::from_utf8_lossy(&fs::read(&file).unwrap()).into(),
            ));
        }
        for (place, text) in texts {
            let found =
                keys.iter().position(|key| text.contains(key) || text.contains(&BASE64_STANDARD.encode(key)));
            assert_eq!(found, None, "{ending}: in {place}");
        }
    };

    search("plan", llmd(&namespace, "plan", &with(&[])).succeeds());
    search("dry run", llmd(&namespace, NIGHTLY, &with(&["--dry-run"])).succeeds());
    search("pass", llmd(&namespace, NIGHTLY, &with(&[])).succeeds());
    assert!(
        files_under(&namespace.sandbox.path("uploaded"))
            .iter()
            .any(|file| namespace.sandbox.read(file).contains("VLLM_API_KEY=********"))
    );
    search(
        "failed preflight",
        llmd(&namespace, NIGHTLY, &with(&["--set=vllmCommon.pullSecret=absent"])).exits(1),
    );
    search(
        "crash",
        llmd(&namespace, NIGHTLY, &with(&["--set=standalone.vllm.customCommand=exit 1"])).exits(1),
    );

    let mut killed = start(&namespace, NIGHTLY, &with(&["-w=endless.yaml"]));
    killed.until("stage 1");
    killed.signal(nix::sys::signal::Signal::SIGKILL);
    search("kill -9", killed.finish());
    eventually("the temporary files to go", || {
        fs::read_dir(namespace.sandbox.path("tmp")).unwrap().count() == 1
    });

    // These processes are given no key, and learn from the cluster what to mask.
    namespace.sandbox.write("plain.yaml", SHORT_WORKLOAD);
    search("standup", llmd(&namespace, "standup", &with(&[])).succeeds());
    search("detach", llmd(&namespace, "run", &with(&["--detach"])).succeeds());
    namespace.sandbox.write("sim.yaml", crate::namespace::simulator_spec().to_string());
    search("fetch", llmd(&namespace, "fetch", &["-v", "-w=plain.yaml"]).succeeds());
    search("teardown", namespace.run(&["teardown", "sim-standalone-38c57598", "-v"]).succeeds());
    assert_eq!(namespace.contents(), [""; 0]);
}

#[test]
fn the_hubs_token_goes_only_where_it_is_needed_and_no_other_stack_takes_it() {
    let (mut namespace, hub) = (prepared(Namespace::new()), MockHub::start());
    hub.put("org/model", "config.json", "{}").put("org/gated", "config.json", "{}").gate("org/gated");
    namespace.sandbox.set_env("HF_HUB_OFFLINE", "0");
    namespace.sandbox.set_env("HF_ENDPOINT", &hub.url);
    namespace.sandbox.set_env("HF_TOKEN", crate::support::hub::APPROVED_TOKEN);
    let has_token =
        |namespace: &Namespace| namespace.contents().iter().any(|name| name.starts_with("secret/"));
    llmd(&namespace, "standup", &[]).succeeds();
    assert!(!has_token(&namespace));
    llmd(&namespace, "standup", &["-m=org/gated"]).succeeds();
    assert!(has_token(&namespace));

    namespace.sandbox.set_env("HF_TOKEN", "");
    llmd(&namespace, "standup", &["-m=org/gated", "--set=name=other"]).exits(1).says("gated");
}
