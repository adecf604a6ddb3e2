//! llm-d-benchmark's experiment files, and grids: each setup of the spec, with each treatment of the profile.
import "figures" as figures;
import "internal/ledger" as ledger;
import "internal/sweep" as sweep;
import "internal/sweep/file" as file;
import "internal/sweep/points" as points;
import "phases" as phases;
import "results" as results;

const KEYS = [
    "experiment", "design", "setup", "constants", "treatments", "run", "grid",
    "reset_caches", "treatment_max_attempts", "treatment_stop_on_error", "validate_failures", "repeats",
];

/// Runs the file that -e names. Without `deploy`, its treatments meet the stack that is already up.
fn run(deploy) {
    let written = file::read(flags().experiments, global::KEYS);
    let about = file::section(written.get("experiment"), "experiment", ["name", "description", "harness", "profile", "datasetUrl"]);
    let setup = file::section(written.get("setup"), "setup", ["constants", "treatments", "grid"]);
    let setups = if deploy { variants(setup, "setup") } else { variants(#{}, "setup") };
    let once = all_points(common_keys(about, written, deploy), setups, variants(written, "the file"));
    let repeats = file::scalar(written, "repeats", 1);
    let all = repeated(once, repeats);
    let policy = #{
        deploy: deploy,
        reset_caches: file::scalar(written, "reset_caches", false),
        attempts: file::scalar(written, "treatment_max_attempts", 1),
        stop_on_error: flags().stop_on_error || file::scalar(written, "treatment_stop_on_error", false),
        leave_up: flags().skip_teardown,
        more: 0,
    };
    if flags().dry_run {
        return sweep::list(all);
    }

    let stack = points::stack_of(all.find(|point| "fault" !in point) ?? fail(`no point can be run: ${all[0].fault}`, #{ kind: "input" }));
    phases::check(stack);
    let dir = ledger::open("experiment", about.get("name") ?? file::stem(flags().experiments), stack, flags().resume).dir;
    defer(|| if repeats > 1 { show_spread(dir, once, repeats) });
    defer(|| sweep::show(dir));
    sweep::measure(dir, all, policy);
    judge(ledger::read(dir).points);
}

// Flags beat the file.
private fn common_keys(about, written, deploy) {
    let changes = #{
        "harness.name": if flags().harness == () { about.get("harness") },
        "harness.profile": if flags().workload == () { about.get("profile") },
        "harness.dataset": about.get("datasetUrl"),
        "harness.errorBudget": if file::scalar(written, "validate_failures", false) { 0 },
        // vLLM empties its caches only through its development routes.
        "vllmCommon.flags.serverDevMode": if deploy && file::scalar(written, "reset_caches", false) { true },
    };
    changes.filter(|key| this != ())
}

// Each has a `name`, which may be (), and `changes`. A grid multiplies the treatments.
private fn variants(section, place) {
    let constants = file::section(section.get("constants"), `constants of ${place}`, ());
    let listed = section.get("treatments") ?? section.get("run") ?? [#{}];
    if type_of(listed) != "array" || listed.is_empty() {
        fail(`the treatments of ${place} must be a list of one or more`, #{ kind: "input" });
    }
    let found = [];
    for treatment in listed {
        let changes = file::section(treatment, `a treatment of ${place}`, ());
        let name = changes.remove("name") ?? if !changes.is_empty() { points::name_of(changes) };
        for cell in points::grid(file::section(section.get("grid"), `grid of ${place}`, ())) {
            let parts = [name, if !cell.is_empty() { points::name_of(cell) }].filter(|part| part != ());
            found.push(#{ name: if !parts.is_empty() { parts.join("_") }, changes: constants + changes + cell });
        }
    }
    found
}

private fn all_points(common, setups, treatments) {
    let all = [];
    let taken = #{};
    for setup in setups {
        for stack in points::setups(common + setup.changes) {
            let setup_name = joined([stack.name, setup.name]);
            for treatment in treatments {
                let point = points::make(joined([setup_name, treatment.name]) ?? "default", stack, treatment.changes);
                if point.name in taken {
                    fail(`two points are called ${point.name}`, #{ kind: "input", hint: "give each treatment a name of its own" });
                }
                taken[point.name] = true;
                all.push(point + #{ setup: setup_name });
            }
        }
    }
    require_effects(all);
    all
}

// Each round goes through all the points, on deployments of its own.
private fn repeated(once, repeats) {
    if repeats < 1 || repeats * once.len() > 10000 && repeats > 1 {
        fail("repeats must be 1 or more, and make at most 10,000 points", #{ kind: "input" });
    }
    let all = [];
    for round in 1..=repeats {
        all += once.map(|point| point + #{ name: `${point.name}--${round}`, deployment: `${point.get("deployment")} ${round}` });
    }
    if repeats == 1 { once } else { all }
}

private fn show_spread(dir, once, repeats) {
    let names = ["output_tokens_per_s", "ttft_ms.p99", "e2e_ms.mean"];
    let rows = once.map(|point| {
        let summaries = [];
        for round in 1..=repeats {
            let outcome = results::outcome(`${dir}/points/${point.name}--${round}`);
            summaries += if outcome.status == "passed" { [outcome.summary] } else { [] };
        }
        [point.name, `${summaries.len()} of ${repeats}`] + names.map(|name| spread(summaries.map(|summary| figures::overall(summary, name))))
    });
    let evidence = #{ header: ["point", "passed"] + names.map(|name| in_words(name)), rows: rows };
    ledger::amend(dir, #{ evidence: evidence });
    print(table(evidence.header, rows) + "\nEach cell has the mean of the repeats that passed, and their range.");
}

private fn spread(values) {
    if values.is_empty() || () in values {
        return "-";
    }
    values.sort();
    let shown = [values.reduce(|sum, value| sum + value, 0.0) / values.len(), values[0], values[-1]].map(|value| (value * 10.0).round() / 10.0);
    `${shown[0]} (${shown[1]} to ${shown[2]})`
}

private fn joined(names) {
    let given = names.filter(|name| name != ());
    if !given.is_empty() { given.join("--") }
}

// A key with one value may be there for another method's sake.
private fn require_effects(all) {
    let first = #{};
    let varied = #{};
    let methods = #{};
    for point in all.filter(|point| "fault" !in point) {
        methods[point.method] = true;
        first = point.settings + first;
        varied += point.settings.filter(|key| this != first[key]);
    }
    for key in keys(varied) {
        points::require_effect(key, keys(methods));
    }
}

private fn judge(entries) {
    let count = |status| entries.filter(|point| point.status == status).len();
    let tally = ["passed", "failed", "skipped", "pending"].filter(|status| count.call(status) > 0);
    let words = tally.map(|status| `${count.call(status)} ${status}`).join(", ");
    if "failed" in tally || "pending" in tally || "passed" !in tally {
        fail(`of ${entries.len()} points: ${words}`, #{ verdict: true });
    }
    info(`of ${entries.len()} points: ${words}`);
}
