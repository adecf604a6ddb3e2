//! The highest passing load: the choice of loads against made-up servers, and short real searches.

use serde_json::{Value, json};

use crate::load_servers::{Scripted, load, sim};
use crate::support::Sandbox;

const RATES: &str =
    "#{ start: 16.0, least: 0.1, limit: 4096.0, tolerance: 0.05, maxStages: 12, whole: false }";
const STREAMS: &str = "#{ start: 16, least: 1, limit: 4096, tolerance: 0.05, maxStages: 12, whole: true }";

/// One search for each `most` that passes. A full server reports `capacity`, an expression of `most`.
fn searches(range: &str, highest: &[f64], capacity: &str) -> Vec<Value> {
    let sandbox = Sandbox::new();
    let script = format!(
        r#"import "internal/search/bracket" as bracket;
        write_json("found.json", {highest:?}.map(|most| bracket::close_in({range}, |load| {{
            let capacity = {capacity};
            #{{ passed: load <= most, capacity: if capacity != () && capacity < load * 0.97 {{ capacity }} }}
        }})))"#
    );
    sandbox.eval(&script).succeeds();
    sandbox.read_json("found.json").as_array().unwrap().clone()
}

#[test]
fn the_answer_is_within_the_tolerance_in_eight_stages_whatever_the_estimate() {
    let highest: Vec<f64> = (0..24).map(|step| (2.0 * 1.39_f64.powi(step)).round()).collect();
    for range in [RATES, STREAMS] {
        for capacity in ["most", "()", "most * 1.6", "most * 0.7"] {
            for (found, most) in searches(range, &highest, capacity).iter().zip(&highest) {
                let best = found["best"]["load"].as_f64().unwrap();
                assert_eq!(found["ended"], "found", "{capacity}: {found}");
                assert!((most / 1.05..=*most).contains(&best), "{most}, {capacity}: {found}");
                assert!(found["trials"].as_array().unwrap().len() <= 8, "{capacity}: {found}");
            }
        }
    }
}

#[test]
fn a_good_estimate_saves_stages_and_no_stage_leaps_far_past_what_passed() {
    assert_eq!(searches(RATES, &[10.0], "most")[0]["trials"].as_array().unwrap().len(), 4);
    let found = searches(&RATES.replace("16.0", "10.0"), &[50.0], "()");
    assert_eq!(found[0]["trials"][1]["load"], 160.0);
}

#[test]
fn a_search_says_when_it_found_no_boundary() {
    for range in [RATES, STREAMS] {
        let found = searches(range, &[0.0, 1e6], "()");
        assert_eq!((&found[0]["ended"], &found[1]["ended"]), (&json!("none"), &json!("at_limit")));
    }
    assert_eq!(searches(&RATES.replace("12", "3"), &[50.0], "()")[0]["ended"], "out_of_stages");
}

#[test]
fn a_load_that_the_client_cannot_send_spoils_the_answer_only_if_the_server_outlasts_it() {
    let script = format!(
        r#"import "internal/search/bracket" as bracket;
        json_text([50, 500].map(|most| bracket::close_in({RATES}, |load| #{{ passed: load <= min(most, 100), doubt: load > 100 }}).ended))"#
    );
    assert_eq!(Sandbox::new().eval(&script).succeeds().json(), json!(["found", "doubtful"]));
}

#[test]
fn a_load_that_a_second_stage_refutes_is_not_the_answer() {
    // Short stages pass up to 100, and the long ones that follow only up to `lasting`.
    for (range, lasting) in [(RATES, 96.0), (RATES, 60.0), (STREAMS, 90.0)] {
        let script = format!(
            r#"import "internal/search/bracket" as bracket;
            let most = 100.0;
            let confirm = |load| {{ most = {lasting:?}; #{{ passed: load <= most, confirms: true }} }};
            json_text(bracket::close_in({range} + #{{ maxStages: 16 }}, |load| #{{ passed: load <= most }}, confirm))"#
        );
        let found = Sandbox::new().eval(&script).succeeds().json();
        assert_eq!((&found["ended"], &found["best"]["confirms"]), (&json!("found"), &json!(true)), "{found}");
        assert!((lasting / 1.05..=lasting).contains(&found["best"]["load"].as_f64().unwrap()), "{found}");
    }
}

#[test]
fn stages_lengthen_to_fit_the_requests_and_the_answer_is_confirmed() {
    let sandbox = Sandbox::new();
    // It carries 10 a second, but a stage of 1 s at twice that would still find room in the batch.
    let (_sim, url) = sim(&sandbox, "--max-batch 20 --ttft 2s --itl 0ms");
    let settings = "search={start: 12, tolerance: 0.5, stageDuration: 1}";
    sandbox
        .run(["search", "-U", &url, "-w", "quick", "--slo", "ttft_ms.p99 < 60000", "--set", settings])
        .succeeds()
        .prints("too short")
        .prints("confirmed");
    let book = sandbox.read_json("llmd-results/latest/experiment.json");
    let points = book["points"].as_array().unwrap();
    let best = points.last().unwrap();
    assert_eq!(best["name"], book["best"]);
    assert!((6.6..=10.2).contains(&best["settings"]["rate"].as_f64().unwrap()), "{book}");
    let passes =
        points.iter().filter(|point| point["settings"] == best["settings"] && point["status"] == "passed");
    assert_eq!(passes.count(), 2, "{book}");
    assert!(best["seconds"].as_f64().unwrap() > 20.0, "{book}");
}

#[test]
fn the_failures_of_one_stage_stop_it_whatever_a_later_stage_would_allow() {
    let sandbox = Sandbox::new();
    let server = Scripted::start(
        |number, reply| if number % 5 == 4 { reply.status(500).end() } else { reply.succeed() },
    );
    sandbox.write(
        "two.yaml",
        "load: {type: constant, stages: [{rate: 20, duration: 20}, {rate: 100, duration: 600}]}\n\
         data: {type: random, input_distribution: 16, output_distribution: 2}",
    );
    load(&sandbox, &server.url, "--workload two.yaml --error-budget 0.01 --stop-early --out out").exits(1);
    let stages = &sandbox.read_json("out/summary.json")["stages"];
    assert_eq!(stages[0]["stopped_early"], "the error budget was gone");
    assert!(stages[0]["requests"]["total"].as_u64().unwrap() < 400);
}

#[test]
fn a_hopeless_stage_stops_sending_and_lets_its_requests_finish() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--max-batch 1 --ttft 20ms --itl 0ms");
    load(&sandbox, &url, "--rate 100 --duration 60s --slo ttft_ms.max<100 --stop-early --out out")
        .exits(1)
        .says("stopped early");
    let summary = sandbox.read_json("out/summary.json");
    assert_eq!((&summary["complete"], &summary["requests"]["cancelled"]), (&json!(true), &json!(0)));
    assert!(summary["requests"]["total"].as_u64().unwrap() < 1000);
}

#[test]
fn a_rate_that_only_grows_the_queue_does_not_pass() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--max-batch 4 --ttft 200ms --itl 0ms");
    let settings = "search={start: 10, tolerance: 0.5, stageDuration: 2}";
    sandbox
        .run(["search", "-U", &url, "-w", "quick", "--slo", "ttft_ms.p99 < 60000", "--set", settings])
        .succeeds()
        .prints("The highest load that meets");
    let book = sandbox.read_json("llmd-results/latest/experiment.json");
    let points = book["points"].as_array().unwrap();
    let best = points.iter().find(|point| point["name"] == book["best"]).unwrap();
    assert!((13.0..22.0).contains(&best["settings"]["rate"].as_f64().unwrap()), "{book}");
    assert!(points[1]["reason"].as_str().unwrap().contains("The queue grew"), "{book}");
    assert_eq!(book["status"], "passed");
}

#[test]
fn a_search_that_could_not_answer_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.run(["search"]).exits(2).says("needs an SLO");
    sandbox.run(["search", "--slo", "requests_per_s > 5"]).exits(2).says("throughput");
    sandbox
        .run(["search", "--slo", "e2e_ms.p50 < 9", "--set", "search.limit=2"])
        .exits(2)
        .says("search.start");
}

#[test]
fn a_second_search_of_a_stack_gets_a_folder_of_its_own() {
    let twice = r#"import "internal/ledger" as ledger;
        let dirs = [1, 2].map(|n| scope(|| ledger::open("search", "s", spec().stacks[0], ()).dir)); dirs[0] != dirs[1]"#;
    Sandbox::new().eval(twice).succeeds().prints("true");
}
