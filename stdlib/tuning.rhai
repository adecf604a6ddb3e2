//! Tries engine flags, as a strategy picks them, and writes the best as a spec.
import "figures" as figures;
import "internal/ledger" as ledger;
import "internal/sweep" as sweep;
import "internal/sweep/file" as file;
import "internal/sweep/points" as points;
import "phases" as phases;
import "study" as study;

const OBJECTIVES = #{
    cost: "cost_per_million_output_tokens",
    latency: "e2e_ms.mean",
    ttft: "ttft_ms.mean",
    tpot: "tpot_ms.mean",
    throughput: "output_tokens_per_s_per_gpu",
};
const TENSOR_FLAGS = ["tensor-parallel-size", "tp-size", "tp"];
// The spec asks the cluster for the GPUs, and the flag reaches a command that does not read the spec.
const TENSOR_KEYS = [
    "standalone.parallelism.tensor", "decode.parallelism.tensor", "prefill.parallelism.tensor", "ome.parallelism.tensor",
    "vllmCommon.extraFlags.tensor-parallel-size",
];

/// Runs the tuning file that -e names, and writes the best trial as best.yaml.
fn run() {
    let task = read_task();
    import module_path("strategies", task.strategy) as strategy;
    let planned = strategy::count(task);
    if flags().dry_run {
        return info(`dry run: would try ${planned} settings, from ${json_text(strategy::next(task, []))}`);
    }

    let stack = spec_with(task.common).stacks[0];
    phases::check(stack);
    let dir = ledger::open("tune", file::stem(flags().experiments), stack, flags().resume).dir;
    defer(|| sweep::show(dir));
    let trials = [];
    while trials.len() < planned {
        let choice = strategy::next(task, trials);
        if choice == () {
            break;
        }
        let setup = points::setups(task.common + as_spec_keys(choice))[0];
        let point = points::make(`${trials.len() + 1}-${points::name_of(choice)}`, setup, #{});
        let policy = #{ deploy: true, reset_caches: false, attempts: 1, stop_on_error: false, leave_up: flags().skip_teardown, more: planned - trials.len() - 1 };
        sweep::measure(dir, [point + #{ settings: choice }], policy);
        let outcome = sweep::outcome(dir, point.name);
        let score = if outcome.status == "passed" { score(task.objective, outcome.summary) };
        trials.push(#{ name: point.name, settings: choice, score: score, recipe: point.get("recipe") });
    }
    crown(dir, task, trials);
}

private fn read_task() {
    let written = file::read(flags().experiments, ["parameters", "objective", "strategy", "trials", "seed", "slos", "confirm"]);
    let task = #{
        parameters: file::section(written.get("parameters"), "parameters", ()),
        objective: file::scalar(written, "objective", "throughput"),
        strategy: file::scalar(written, "strategy", "grid"),
        trials: if "trials" in written { file::scalar(written, "trials", 1) },
        seed: file::scalar(written, "seed", 0),
        confirm: file::scalar(written, "confirm", 8),
        // A trial that misses an SLO must not count as passed.
        common: #{ "harness.slosOnlyReport": false, "harness.slos": written.get("slos") },
    };
    if task.objective !in global::OBJECTIVES {
        fail(`there is no objective ${task.objective}`, #{ kind: "input", hint: `choose from: ${keys(global::OBJECTIVES).join(", ")}` });
    }
    if task.objective == "cost" && spec().stacks[0].cost.gpuHour == () {
        fail("the objective cost needs the price of a GPU", #{ kind: "input", hint: "set cost.gpuHour" });
    }
    if task.parameters.is_empty() || spec().stacks.len() > 1 {
        fail("tuning needs one stack, and one or more parameters", #{ kind: "input" });
    }
    if spec().stacks[0].endpointUrl != "" {
        fail("tuning starts the server with each trial's flags, which -U rules out", #{ kind: "input", hint: "name a spec with --spec" });
    }
    points::setups(as_spec_keys(task.parameters)); // throws on a wrong key
    for key in keys(task.parameters).filter(|name| "." in name) {
        points::require_effect(key, [spec().stacks[0].method]);
    }
    task
}

// A name with a dot is a key of the spec. Any other is a flag of the engine.
private fn as_spec_keys(choice) {
    let changes = #{};
    for name in keys(choice) {
        let flag = if name.starts_with("--") { name.sub_string(2) } else { name };
        let spec_keys = if "." in name {
            [name]
        } else if flag in global::TENSOR_FLAGS {
            global::TENSOR_KEYS
        } else {
            [`vllmCommon.extraFlags.${flag}`]
        };
        for key in spec_keys {
            changes[key] = choice[name];
        }
    }
    changes
}

// Lower is better. () if the figure was not measured.
private fn score(objective, summary) {
    let name = figure(objective, summary);
    let value = figures::overall(summary, name);
    if value != () && figures::more_is_better(name) { -value } else { value }
}

private fn figure(objective, summary) {
    if objective == "throughput" && !has_gpus(summary) { "output_tokens_per_s" } else { global::OBJECTIVES[objective] }
}

// The best of many noisy trials is partly the luckiest, so it meets the runner-up on fresh deployments.
private fn confirmed(dir, task, ranked) {
    if ranked.len() < 2 || task.confirm < 1 {
        return #{ best: ranked[0], remark: "" };
    }
    let side = |name, trial| #{ name: name, changes: task.common.filter(|key| this != ()) + as_spec_keys(trial.settings) };
    let how = #{ figure: figure(task.objective, sweep::outcome(dir, ranked[0].name).summary), rounds: task.confirm, threshold: 0.05 };
    let found = study::duel(dir, side.call("runner-up", ranked[1]), side.call("leader", ranked[0]), how);
    if found.verdict == "worse" {
        ranked = [ranked[1], ranked[0]];
    }
    let finding = #{ same: "was the same as", unclear: "could not be told from" }.get(found.verdict) ?? "beat";
    ledger::amend(dir, #{ confirmation: found });
    #{ best: ranked[0], remark: ` In ${found.rounds} more rounds it ${finding} ${json_text(ranked[1].settings)}.` }
}

private fn has_gpus(summary) {
    (summary.gpus ?? 0) > 0
}

private fn crown(dir, task, trials) {
    let scored = trials.filter(|trial| trial.score != ());
    if scored.is_empty() {
        fail(`none of the ${trials.len()} trials passed`);
    }
    scored.sort(|a, b| if a.score < b.score { -1 } else if a.score > b.score { 1 } else { 0 });
    let outcome = confirmed(dir, task, scored);
    let best = outcome.best;
    let per_gpu = has_gpus(sweep::outcome(dir, best.name).summary);
    let unit = if task.objective == "cost" { "for a million output tokens" } else if task.objective != "throughput" { "ms" } else if per_gpu { "tokens/s per GPU" } else { "tokens/s" };
    let headline = `Best ${task.objective}: ${(abs(best.score) * 100.0).round() / 100.0} ${unit}, with ${json_text(best.settings)}.${outcome.remark}`;
    ledger::amend(dir, #{ best: best.name, headline: headline });

    let stack = points::stack_of(best);
    stack.huggingface.token = ();
    write_text(`${dir}/best.yaml`, `# ${headline}` + "\n" + to_yaml(stack));
    print(`${headline} Run it with: llmd scripts/nightly.rhai --spec ${shell_quote(dir + "/best.yaml")}`);
}
