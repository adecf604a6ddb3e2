// Finds the fewest replicas that carry the workload within the SLOs, by scaling one stack.
import "figures" as figures;
import "serving" as serving;
import "stacks" as stacks;
import "study" as study;

let most = arguments(#{ most: 16 }).most;
study::check(#{});
let harness = spec().stacks[0].harness;
if harness.slos.is_empty() || most < 1 || !stacks::on_cluster(spec().stacks[0]) {
    fail("sizing needs an SLO, a stack on a cluster, and --most of 1 or more", #{ kind: "input", hint: "as in: llmd size --spec S --slo 'ttft_ms.p99 < 500'" });
}

study::conduct("size", |dir| study::on_one_stack(dir, |stack, endpoint| {
    let too_few = 0;
    let enough = ();
    let trials = [];
    let count = min(most, serving::replicas(stack, endpoint));
    while too_few < most && enough != too_few + 1 {
        let trial = study::at_size(dir, stack, count) + #{ count: count };
        trials.push(trial);
        if trial.carried { enough = count; } else { too_few = count; }
        count = if enough == () { min(most, next_guess(trial)) } else { (too_few + enough) / 2 };
    }
    trials.sort(|a, b| a.count - b.count);
    let slos = in_words(harness.slos.join(" and "));
    let cost = if enough != () { figures::overall(trials.find(|trial| trial.count == enough).summary, "cost_per_million_output_tokens") };
    let price = if cost == () { "" } else { `, at a cost of ${short(cost)} for a million output tokens` };
    #{
        replicas: enough,
        cost_per_million_output_tokens: cost,
        headline: if enough == () { `Even ${amount(most)} cannot carry the workload with ${slos}` } else { `It takes ${amount(enough)} to carry the workload with ${slos}${price}` },
        evidence: evidence(trials, harness.slos[0].split("<")[0].split(">")[0].split()[0]),
    }
}));

// What full servers carried suggests where to look next. Only a measurement settles it.
fn next_guess(trial) {
    let full = trial.summary.stages.filter(|stage| "rate" in stage.load && (stage.get("carried_per_s") ?? 0.0) > 0.0);
    let factor = if full.is_empty() { 2.0 } else { full.reduce(|most, stage| max(most, stage.load.rate / stage.carried_per_s), 1.0) };
    max(trial.count + 1, (trial.count * min(factor, 4.0)).ceiling().to_int())
}

fn evidence(trials, figure) {
    let measured = trials.map(|trial| [trial.count, figures::overall(trial.summary, figure)]);
    #{
        header: ["replicas", in_words(figure), "result"],
        rows: trials.map(|trial, index| [trial.count, short(measured[index][1]), if trial.carried { "Enough." } else { in_words(trial.reason) }]),
        plot: #{ x: "Replicas", figure: figure, series: #{ Measured: measured.filter(|point| point[1] != ()) } },
    }
}

fn amount(count) {
    if count == 1 { "1 replica" } else { `${count} replicas` }
}

fn short(value) {
    if value == () { "-" } else { (value * 1000.0).round() / 1000.0 }
}
