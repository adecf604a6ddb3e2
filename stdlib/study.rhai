//! What `llmd ab`, `bisect` and `size` are made of. A study keeps each trial, so that with `--resume` its script runs
//! again from the top and gets the finished trials back at once. See docs/how-to/compare-two-setups.md.
import "cycle" as cycle;
import "figures" as figures;
import "internal/autoscaler" as autoscaler;
import "internal/ledger" as ledger;
import "internal/search/stage" as stage;
import "internal/serving/workload" as workload;
import "internal/sweep" as sweep;
import "internal/sweep/points" as points;
import "phases" as phases;
import "results" as results;
import "stacks" as stacks;

// A sure difference that is smaller than this share is still none.
const NEGLIGIBLE = 0.01;

/// Throws unless the spec has one stack that llmd deploys, and it could run with these changes.
fn check(changes) {
    let stacks = spec_with(changes).stacks;
    if stacks.len() != 1 || stacks[0].endpointUrl != "" || flags().detach {
        fail("this needs one stack that llmd deploys, and cannot be detached", #{ kind: "input", hint: "name a spec with --spec, and give no -U" });
    }
    points::setups(changes); // throws on a key that llmd does not use
    for key in keys(changes) {
        if key.split(".")[0] == "harness" {
            fail(`${key} would change the load, and the sides must get the same one`, #{ kind: "input", hint: "compare loads with an experiment" });
        }
        points::require_effect(key, [stacks[0].method]);
    }
    phases::check(stacks[0]);
}

/// Opens a folder, calls `work` with it, and prints the map that comes back: its `headline` and its `evidence`, which
/// has a `header`, `rows` and perhaps a `plot`; or with --json, all of it.
fn conduct(kind, work) {
    if flags().dry_run {
        return info(`dry run: the spec is sound, and ${kind} would now measure`);
    }
    let answer = aside(|| scope(|| {
        let stack = spec().stacks[0];
        let dir = ledger::open(kind, stack.name, stack, flags().resume).dir;
        on_failure(|error| ledger::amend(dir, #{ headline: `No answer: ${error.message}` }));
        let found = work.call(dir);
        let trials = ledger::read(dir).points;
        found.simulated = trials.some(|trial| sweep::outcome(dir, trial.name).summary?.simulated == true);
        found.headline += if found.simulated { " (simulated)." } else { "." };
        ledger::amend(dir, #{ headline: found.headline, evidence: found.evidence, answer: found.filter(|key| key != "evidence") });
        found + #{ dir: dir, standups: ledger::read(dir).get("standups") ?? 0 }
    }));
    print(if flags().json { json_text(answer) } else { answer.headline + "\n\n" + table(answer.evidence.header, answer.evidence.rows) });
}

/// Stands the stack up with a side's `changes`, measures it and tears it down. Trials of one `round` send the same
/// prompts. Returns the `value` of the figure, or the `reason` that it failed twice running.
fn fresh(dir, side, round, figure) {
    let seed = (random_fraction(`${ledger::read(dir).started} ${round}`) * 1e9).to_int();
    let setup = points::setups(#{ "harness.seed": seed, "harness.slosOnlyReport": true } + side.changes)[0];
    let point = points::make(`${round}-${side.name}`, setup, #{}) + #{ settings: side.changes };
    if ledger::read(dir).points.is_empty() && is_up(setup.stack) {
        fail(`the stack ${setup.stack.name} is up, and the first trial would replace it`, #{
            kind: "conflict",
            hint: `give this one another name with --set name=NAME, or take it down: ${stacks::command_for("teardown", setup.stack)}`,
        });
    }
    sweep::measure(dir, [point], #{ deploy: true, reset_caches: false, attempts: 2, stop_on_error: false, leave_up: false, more: () });
    let outcome = sweep::outcome(dir, point.name);
    if outcome.status != "passed" {
        return #{ name: point.name, value: (), reason: outcome.reason };
    }
    let value = figures::overall(outcome.summary, figure);
    if value == 0 && figures::more_is_better(figure) {
        return #{ name: point.name, value: (), reason: `it had no ${in_words(figure)}` };
    }
    if value == () || value <= 0 {
        fail(`the run gave no ${in_words(figure)} above 0 to compare`, #{ kind: "input", hint: "choose another with --figure" });
    }
    #{ name: point.name, value: value, reason: () }
}

/// Deploys two sides in turn, each a map of `name` and `changes`, until it is clear which is better. `how` has the
/// `figure`, the most `rounds` and the `threshold`. Returns the `verdict` on the second, the `rounds` taken, the `pairs`
/// of values, and either the `change` with its `interval` or the side that is `broken` with the `reason`.
fn duel(dir, a, b, how) {
    require_comparable(how.figure);
    if how.rounds < 1 || how.threshold <= 0 || how.threshold >= 1 {
        fail("the rounds must be 1 or more, and the threshold a share such as 0.05", #{ kind: "input" });
    }
    let found = #{ verdict: "unclear", pairs: [] };
    for round in 1..=how.rounds {
        // Taking turns to go first cancels a drift of the cluster.
        let order = if round % 2 == 1 { [a, b] } else { [b, a] };
        let trials = order.map(|side| fresh(dir, side, round, how.figure));
        if round % 2 == 0 {
            trials.reverse();
        }
        found.rounds = round;
        if trials.some(|trial| trial.value == ()) {
            return found.filter(|key| key in ["rounds", "pairs"]) + breakage(dir, a, b, trials);
        }
        found.pairs.push(trials.map(|trial| trial.value));
        found += weighed(found.pairs, how);
        if found.verdict != "unclear" {
            break;
        }
    }
    found
}

/// Calls `work` with the stack and its endpoint. A stack that is up is used, and gets its replicas back afterwards.
/// Any other is stood up once, and torn down.
fn on_one_stack(dir, work) {
    let stack = spec().stacks[0];
    if autoscaler::is_wanted(stack) || (is_up(stack) && workload::is_autoscaled(cluster(stack), phases::endpoint(stack))) {
        fail("the stack has an autoscaler, which would undo the scaling", #{ kind: "input", hint: "size the stack without it" });
    }
    if "borrowed" !in ledger::read(dir) {
        ledger::amend(dir, #{ borrowed: if is_up(stack) { workload::replicas(stack, phases::endpoint(stack)) } });
    }
    let borrowed = ledger::read(dir).borrowed;
    if borrowed == () {
        ledger::count_standup(dir);
        return cycle::with_stack(stack, |endpoint| work.call(stack, endpoint));
    }
    let endpoint = phases::endpoint(stack);
    defer(|| workload::resize(stack, endpoint, borrowed));
    work.call(stack, endpoint)
}

/// Measures the stack with so many replicas. Returns whether it `carried` the workload within the SLOs, the `reason`
/// if not, and the `summary`. Throws if the run failed for a cause that more replicas would not mend.
fn at_size(dir, stack, replicas) {
    let name = `replicas-${replicas}`;
    let known = ledger::read(dir).points.find(|point| point.name == name);
    let mark = points::fingerprint_of_run(stack);
    if known != () && known.fingerprint != mark {
        fail(`${name} was measured with other settings`, #{ kind: "input", hint: "resume with the same spec and flags, or start afresh" });
    }
    if known == () || known.status == "pending" {
        ledger::note(dir, [#{ name: name, settings: #{ replicas: replicas }, fingerprint: mark, status: "pending" }]);
        heading(`Replicas: ${replicas}`);
        let reason = shortfall(stack + #{ folder: `${dir}/points/${name}`, output: "local" }, replicas);
        ledger::note(dir, [#{ name: name, status: if reason == () { "passed" } else { "failed" }, reason: reason }]);
    }
    let outcome = sweep::outcome(dir, name);
    #{ carried: outcome.status == "passed", reason: outcome.get("reason"), summary: outcome.summary }
}

private fn weighed(pairs, how) {
    let logs = pairs.map(|pair| ln(1.0 * pair[1] / pair[0]));
    let change = exp(logs.reduce(|sum, one| sum + one, 0.0) / logs.len()) - 1.0;
    let interval = anytime_interval(logs)?.map(|bound| exp(bound) - 1.0);
    let verdict = if interval == () {
        "unclear"
    } else if (interval[0] > 0.0 || interval[1] < 0.0) && abs(change) >= global::NEGLIGIBLE {
        if (change > 0.0) == figures::more_is_better(how.figure) { "better" } else { "worse" }
    } else if interval.all(|bound| abs(bound) < how.threshold) {
        "same"
    } else {
        "unclear"
    };
    #{ verdict: verdict, change: change, interval: interval }
}

// If both fail, the cluster or the spec is to blame, and --resume tries them again.
private fn breakage(dir, a, b, trials) {
    if trials.all(|trial| trial.value == ()) {
        ledger::note(dir, trials.map(|trial| #{ name: trial.name, status: "pending" }));
        fail(`both ${a.name} and ${b.name} failed`, #{ detail: trials.map(|trial| trial.reason).join("\n"), verdict: true });
    }
    if trials[1].value == () {
        #{ verdict: "worse", broken: b.name, reason: trials[1].reason }
    } else {
        #{ verdict: "better", broken: a.name, reason: trials[0].reason }
    }
}

// Sides are compared by their ratio, which an error rate of 0 does not have.
private fn require_comparable(figure) {
    let is_known = figure != "error_rate";
    try {
        judge_slos(#{}, [`${figure} < 1`]);
    } catch {
        is_known = false;
    }
    if !is_known {
        fail(`runs cannot be compared by ${figure}`, #{ kind: "input", hint: "name a rate, as in output_tokens_per_s, or a latency, as in ttft_ms.p99" });
    }
}

private fn is_up(stack) {
    try {
        return stacks::on_cluster(stack) && phases::endpoint(stack) != ();
    } catch (error) {
        if error.get("kind") != "not_found" {
            throw error;
        }
    }
    false
}

// Why so many replicas are too few, or ().
private fn shortfall(stack, replicas) {
    if path_exists(stack.folder) {
        move_path(stack.folder, `${stack.folder}.abandoned-${random_id()}`);
    }
    workload::scale(stack, phases::endpoint(stack), replicas);
    stack.events = [];
    stack.harness += #{ stopEarly: true, slosOnlyReport: false };
    try {
        scope(|| {
            results::record(stack);
            let summary = phases::run(stack, phases::endpoint(stack)).summary;
            require_fixed_size(summary);
            let reason = stage::overload(stack, summary);
            if reason != () {
                fail(reason);
            }
        });
    } catch (error) {
        let summary = results::outcome(stack.folder).summary;
        require_fixed_size(summary);
        let reason = if summary != () && summary.complete { stage::overload(stack, summary) };
        if reason == () {
            throw error;
        }
        return reason;
    }
}

// The stack's own manifests may have brought one.
private fn require_fixed_size(summary) {
    if summary?.get("scaling") != () {
        fail("an autoscaler has a say over the servers, so their number is not the one asked for", #{ kind: "input", hint: "size the stack without it" });
    }
}
