//! `llmd ab` and `llmd bisect`: on the simulator, and their rules on made-up trials.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Outcome, SHORT_WORKLOAD, Sandbox, sized};

fn prepared() -> Sandbox {
    let sandbox = Sandbox::new();
    let command =
        ["llmd", "sim", "--port", "{port}", "--model", "m", "--itl", "0", "--ttft", "${extra.ttft}"];
    let harness = json!({"profile": "w.yaml", "tokenizer": "none"});
    let spec = json!({"method": "local", "model": {"name": "m"}, "extra": {"ttft": "1ms"}, "local": {"command": command}, "harness": harness});
    sandbox.write("s.yaml", spec.to_string());
    sandbox.write("w.yaml", SHORT_WORKLOAD.replace("num_requests: 8", "num_requests: 2"));
    sandbox
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').chain(["--spec", "s.yaml"]).collect()
}

fn ask(sandbox: &Sandbox, line: &str) -> Outcome {
    sandbox.run(words(line))
}

/// Each trial is 100 with a noise of 3%, and 8% more if its `extra.ttft` is `step` or above.
fn made_up(line: &str, seed: usize, step: usize) -> Value {
    let sandbox = prepared();
    let trial = r#"fn fresh(dir, side, round, figure) {
        append_text("trials", "x");
        let draw = |part| random_fraction(`SEED ${read_text("trials").len()} ${part}`);
        let noise = sqrt(-2.0 * ln(1.0 - draw.call(1))) * cos(2.0 * PI() * draw.call(2));
        let is_bad = parse_int(`${side.changes.get("extra.ttft") ?? 0}`) >= STEP;
        #{ value: (100.0 + 3.0 * noise) * if is_bad { 1.08 } else { 1.0 } }
    }"#;
    sandbox.write(
        "stdlib/study.rhai",
        trial.replace("SEED", &seed.to_string()).replace("STEP", &step.to_string()),
    );
    ask(&sandbox, &format!("{line} --json")).succeeds().json()
}

#[test]
fn ab_seldom_sees_a_change_in_noise_and_finds_one_of_eight_percent() {
    let seeds = sized(10, 40);
    let verdicts =
        |step| (0..seeds).map(move |seed| made_up("ab --b extra.ttft=1", seed, step)["verdict"].clone());
    assert!(verdicts(2).filter(|verdict| verdict == "better" || verdict == "worse").count() <= seeds / 20);
    assert!(verdicts(1).filter(|verdict| verdict != "worse").count() <= seeds / 20);
}

#[test]
fn bisect_finds_a_step_of_eight_percent_among_sixteen_and_none_in_noise() {
    let line = "bisect --key extra.ttft --values 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15";
    let seeds = sized(5, 20);
    let is_wrong = |seed: &usize| {
        let step = 1 + seed * 7 % 15;
        made_up(line, *seed, step)["first_bad"] != step.to_string().as_str()
    };
    assert!((0..seeds).filter(is_wrong).count() <= seeds / 20);
    assert_eq!(made_up(line, 0, 16)["first_bad"], Value::Null);
}

#[test]
fn ab_takes_turns_with_paired_seeds_and_goes_on_after_a_signal() {
    let sandbox = prepared();
    let line = "ab --a extra.ttft=600ms --b extra.ttft=200ms --json";
    let mut first = sandbox.start(words(line));
    first.until("2-A");
    first.signal(Signal::SIGTERM);
    first.finish().exits(143);
    let early = sandbox.read("llmd-results/latest/points/1-A/summary.json");

    let answer = ask(&sandbox, &format!("{line} --resume")).succeeds().json();
    assert!(
        answer["verdict"] == "better" && (answer["change"].as_f64().unwrap() + 0.66).abs() < 0.1,
        "{answer}"
    );
    assert_eq!(sandbox.read("llmd-results/latest/points/1-A/summary.json"), early);
    let points = &sandbox.read_json("llmd-results/latest/experiment.json")["points"];
    assert_eq!([0, 1, 2, 3].map(|place| points[place]["name"].clone()), ["1-A", "1-B", "2-B", "2-A"]);
    let seed =
        |name| sandbox.read_json(format!("llmd-results/latest/points/{name}/setup.json"))["seed"].clone();
    assert!(seed("2-A") == seed("2-B") && seed("1-A") != seed("2-A"));
    assert!(sandbox.read("llmd-results/latest/report.html").contains("B is better"));

    sandbox.write("w.yaml", SHORT_WORKLOAD);
    ask(&sandbox, &format!("{line} --resume")).exits(2).says("measured with other settings");
}

#[test]
fn a_value_that_breaks_the_server_is_bad_and_two_such_sides_are_no_answer() {
    let sandbox = prepared();
    ask(&sandbox, "bisect --key extra.ttft --values 1ms,2ms,3ms,soon,later")
        .succeeds()
        .prints("The first bad value is soon, which fails");
    ask(&sandbox, "ab --a extra.ttft=soon --b extra.ttft=later").exits(1).says("both A and B failed");
    ask(&sandbox, "ab --b extra.ttft=600ms --figure goodput_per_s --slo ttft_ms.p99<500")
        .succeeds()
        .prints("B is worse");
}

#[test]
fn a_question_that_cannot_be_answered_is_refused_before_any_standup() {
    let sandbox = prepared();
    for (line, cause) in [
        ("ab --b model.nam=a", "model.name"),
        ("ab --b harness.profile=quick", "would change the load"),
        ("ab --b extra.ttft=2ms --figure error_rate", "cannot be compared"),
        ("ab --b decode.replicas=2", "no effect"),
        ("ab --b extra.ttft=2ms --figure ttft", "ttft"),
        ("ab --b extra.ttft=2ms -U http://127.0.0.1:9", "-U"),
        ("bisect --key extra.ttft --values 1ms,1ms", "values that differ"),
        ("size --slo ttft_ms.p99<5", "on a cluster"),
    ] {
        assert!(!ask(&sandbox, line).exits(2).says(cause).stderr.contains("Standup"), "{line}");
    }
}
