//! What else a load reads from the servers' pages and from DCGM's.

use std::time::Instant;

use serde_json::json;

use crate::load_servers::{load, number, sim};
use crate::support::Sandbox;
use crate::support::server::serve;

#[test]
fn speculation_energy_and_named_series_are_those_of_the_stage() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 0 --itl 0");
    let start = Instant::now();
    let pages = serve(move |request, reply| {
        let ms = start.elapsed().as_millis();
        let gpu = |uuid, pod, watts| {
            format!(
                "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{{UUID=\"{uuid}\",namespace=\"n\",pod=\"{pod}\"}} {}\n",
                ms * watts
            )
        };
        let counters = [("drafts", 1), ("draft_tokens", 4), ("accepted_tokens", 3)];
        let counters = counters.map(|(name, each)| {
            format!("vllm:spec_decode_num_{name}_total{{engine=\"0\"}} {}\n", 999 + ms * each)
        });
        reply.whole(
            200,
            match request.path.as_str() {
                "/dcgm" => gpu("a", "ours", 300) + &gpu("b", "ours", 100) + &gpu("c", "theirs", 700),
                _ => counters.concat() + "team_depth 7\n",
            },
        );
    });
    let options = json!({
        "model": "m",
        "workload": { "load": { "stages": [{ "rate": 10, "duration": 3.5 }] }, "data": { "input_distribution": 9, "output_distribution": 10 } },
        "metrics": [format!("{pages}/metrics")],
        "series": ["team_depth", "lost"],
        "dcgm": { "urls": [format!("{pages}/dcgm")], "pods": ["ours"], "namespace": "n" },
    });
    sandbox.write("o.json", options.to_string());
    let summary =
        sandbox.eval(&format!(r#"print(json_text(load("{url}", read_json("o.json"))))"#)).succeeds().json();
    let stage = &summary["stages"][0];
    assert_eq!(stage["server"]["speculation"], json!({ "acceptance_rate": 0.75, "accepted_length": 4.0 }));
    assert_eq!(
        stage["series"]["team_depth"][format!("{pages}/metrics")],
        json!({ "mean": 7.0, "max": 7.0, "rise": 0.0 })
    );
    assert!(
        stage["energy"]["gpus"] == 2
            && (3.6..4.4).contains(&number(&stage["energy"]["joules_per_output_token"])),
        "{stage:#}"
    );
    assert!(summary["warnings"].to_string().contains("has the series lost"));

    load(&sandbox, &url, &format!("--requests 1 --dcgm {pages}/dcgm")).succeeds().prints("has no energy");
    load(&sandbox, &url, "--series a{b!=\"c\"}").exits(2).says("is not like name");
}
