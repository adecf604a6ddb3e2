//! Specs and grids mean what was typed, where YAML alone would read something else.

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox};

fn load(spec: impl AsRef<[u8]>, flags: &[&str]) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("mine.yaml", spec);
    sandbox.run([&["eval", "print(json_text(spec().stacks[0]))", "--spec", "mine.yaml"], flags].concat())
}

fn list_points(file: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("e.yaml", file);
    sandbox.run(["experiment", "-e", "e.yaml", "--dry-run"])
}

#[test]
fn variables_tags_and_labels_keep_their_spelling_in_a_file_and_in_a_flag() {
    let spec = "
model: { name: a/b }
standalone:
  image: { tag: 1.10 }
  extraEnvVars:
  - { name: ARCH, value: 9.0 }
  - { name: UMASK, value: 0022 }
  - { name: PYTHON, value: 3.10 }
  - { name: COMMIT, value: 1234e5 }
";
    let typed = ["9.0", "0022", "3.10", "1234e5"];
    let sandbox = Sandbox::new();
    sandbox.write("mine.yaml", spec);
    let plan = sandbox.run(["plan", "--spec", "mine.yaml", "-t", "standalone", "-p", "any"]).succeeds();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&plan.stdout).unwrap();
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    let value_of =
        |name| &container["env"].as_array().unwrap().iter().find(|one| one["name"] == name).unwrap()["value"];
    assert_eq!(["ARCH", "UMASK", "PYTHON", "COMMIT"].map(value_of), typed);
    assert!(container["image"].as_str().unwrap().ends_with(":1.10"));

    let stack = load(spec, &["--set", "standalone.extraEnvVars.0.value=8.60,standalone.replicas=010"])
        .succeeds()
        .json();
    assert_eq!(stack["standalone"]["extraEnvVars"][0]["value"], "8.60");
    assert_eq!(stack["standalone"]["replicas"], 10);
}

#[test]
fn a_spec_that_was_pasted_from_a_page_or_saved_by_powershell_is_read() {
    let plain = "model:\n  name: demo/tiny\n";
    let utf16: Vec<u8> = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for spec in [plain.replace("  ", "\u{a0}\u{a0}").into(), plain.replace(' ', "\u{a0}").into(), utf16] {
        assert_eq!(load(spec, &[]).succeeds().json()["model"]["name"], json!("demo/tiny"));
    }
}

#[test]
fn a_grid_with_commas_in_its_numbers_is_refused_with_the_line() {
    list_points("grid:\n  data.input_distribution: [512, 1,024, 2,048]\n").exits(2).says("`1,024` at line 2");
    list_points("grid:\n  data.input_distribution: [128,256]\n").succeeds().prints("input_distribution-256");
}
