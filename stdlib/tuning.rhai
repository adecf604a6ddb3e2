//! Tries engine flags, as a strategy picks them, and writes the best as a spec.
import "figures" as figures;
import "internal/ledger" as ledger;
import "internal/sweep" as sweep;
import "internal/sweep/file" as file;
import "internal/sweep/points" as points;
import "phases" as phases;

const OBJECTIVES = #{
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
    let written = file::read(flags().experiments, ["parameters", "objective", "strategy", "trials", "seed", "slos"]);
    let task = #{
        parameters: file::section(written.get("parameters"), "parameters", ()),
        objective: file::scalar(written, "objective", "throughput"),
        strategy: file::scalar(written, "strategy", "grid"),
        trials: if "trials" in written { file::scalar(written, "trials", 1) },
        seed: file::scalar(written, "seed", 0),
        // A trial that misses an SLO must not count as passed.
        common: #{ "harness.slosOnlyReport": false, "harness.slos": written.get("slos") },
    };
    if task.objective !in global::OBJECTIVES {
        fail(`there is no objective ${task.objective}`, #{ kind: "input", hint: `choose from: ${keys(global::OBJECTIVES).join(", ")}` });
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
    let stages = summary.stages;
    if objective == "throughput" {
        let name = if has_gpus(summary) { global::OBJECTIVES.throughput } else { "output_tokens_per_s" };
        let rates = stages.map(|stage| figures::of(stage, name));
        return if () !in rates { -rates.reduce(|most, rate| max(most, rate), 0.0) };
    }
    let means = stages.map(|stage| figures::of(stage, global::OBJECTIVES[objective]));
    if () !in means {
        means.reduce(|sum, mean, index| sum + mean * stages[index].requests.ok, 0.0) / summary.requests.ok
    }
}

private fn has_gpus(summary) {
    (summary.gpus ?? 0) > 0
}

private fn crown(dir, task, trials) {
    let scored = trials.filter(|trial| trial.score != ());
    let best = scored.reduce(|best, trial| if best == () || trial.score < best.score { trial } else { best });
    if best == () {
        fail(`none of the ${trials.len()} trials passed`);
    }
    let per_gpu = has_gpus(sweep::outcome(dir, best.name).summary);
    let unit = if task.objective != "throughput" { "ms" } else if per_gpu { "tokens/s per GPU" } else { "tokens/s" };
    let headline = `Best ${task.objective}: ${(abs(best.score) * 100.0).round() / 100.0} ${unit}, with ${json_text(best.settings)}.`;
    ledger::amend(dir, #{ best: best.name, headline: headline });

    let stack = points::stack_of(best);
    stack.huggingface.token = ();
    write_text(`${dir}/best.yaml`, `# ${headline}` + "\n" + to_yaml(stack));
    print(`${headline} Run it with: llmd scripts/nightly.rhai --spec ${shell_quote(dir + "/best.yaml")}`);
}
