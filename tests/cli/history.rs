//! `llmd history`, on copies of one real night.

use std::fs;

use serde_json::json;

use crate::support::{SHORT_WORKLOAD, Sandbox};

#[test]
fn a_step_is_dated_and_explained_and_a_damaged_night_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("w.yaml", SHORT_WORKLOAD);
    sandbox.run(["scripts/nightly.rhai", "-w", "w.yaml"]).succeeds();
    for day in 1..=20 {
        let is_later = day >= 13;
        for file in fs::read_dir(sandbox.path("llmd-results/latest")).unwrap().map(Result::unwrap) {
            if file.path().is_file() {
                sandbox.write(
                    &format!("nights/{day}/{}", file.file_name().display()),
                    fs::read(file.path()).unwrap(),
                );
            }
        }
        let [record, figures] = ["run", "summary"].map(|name| format!("nights/{day}/{name}.json"));
        let (mut run, mut summary) = (sandbox.read_json(&record), sandbox.read_json(&figures));
        run["started"] = json!(format!("2026-03-{day:02}T02:00:00Z"));
        summary["stages"][0]["ttft_ms"]["p50"] =
            json!(f64::from(100 + day % 3) * if is_later { 1.2 } else { 1.0 });
        sandbox.write(&record, run.to_string());
        sandbox.write(&figures, if day == 5 { "{".into() } else { summary.to_string() });
        let spec = format!("nights/{day}/spec.yaml");
        sandbox.write(
            &spec,
            sandbox.read(&spec).replace("- sim\n", if is_later { "- newer\n" } else { "- sim\n" }),
        );
    }

    let found = sandbox.run(["history", "nights", "--json"]).succeeds().says("left out nights/5").json();
    assert_eq!(found["runs"].as_array().unwrap().len(), 19);
    let [change] = &found["changes"].as_array().unwrap()[..] else { panic!("{}", found["changes"]) };
    assert!(change["dir"] == "nights/13" && change["figure"] == "ttft_ms.p50");
    assert!(
        (change["change"].as_f64().unwrap() - 0.2).abs() < 0.01
            && change["differs"].to_string().contains("newer"),
        "{change}"
    );
    sandbox.run(["history", "nights"]).succeeds().prints("last got worse on 2026-03-13");
    assert!(sandbox.read("nights/history.html").contains("<svg"));
    sandbox.write("empty/note", "");
    sandbox.run(["history", "empty"]).exits(2).says("holds no run");
}
