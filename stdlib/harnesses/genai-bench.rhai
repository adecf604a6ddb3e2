//! genai-bench: through OME's BenchmarkJob on a cluster, and otherwise from the PATH.
//! A profile has the BenchmarkJob's fields for the load.
import "internal/genai_bench_profile" as genai_bench_profile;
import "internal/tool" as tool;
import "stacks" as stacks;
import "tools" as tools;

fn tool(stack, setting) {
    let load = genai_bench_profile::for_api(setting.profile, setting.api);
    let place = setting.results.split("/");
    let folder = place.pop();
    let command = ["genai-bench", "benchmark"];
    // The backend must come before the task.
    command += genai_bench_profile::other_arguments(load, tools::tokenizer(stack, setting, load.tokenizer));
    command += tools::arguments(#{
        "api-base": setting.url,
        "api-model-name": setting.model,
        task: load.task,
        "max-time-per-run": load.maxTimePerIteration,
        "max-requests-per-run": load.maxRequestsPerIteration,
        "experiment-base-dir": place.join("/"),
        "experiment-folder-name": folder,
    });
    command += load.trafficScenarios.map(|scenario| `--traffic-scenario=${scenario}`);
    command += load.numConcurrency.map(|level| `--num-concurrency=${level}`);
    #{
        command: command,
        // Its dashboard needs a terminal.
        env: #{ MODEL_API_KEY: setting.api_key, ENABLE_UI: "false" },
        python_package: "genai-bench",
        stop_signal: "TERM",
        stages: genai_bench_profile::stages(load),
        // It drops the requests that are in flight when a stage ends.
        unreported: "unknown",
    }
}

/// It writes a file for each scenario and level. Stages come in the order of the scenarios, each by rising concurrency.
fn read(folder) {
    let wanted = #{ only: ["aggregated_metrics", "_time_unit", "individual_request_metrics.error_message"] };
    let found = #{ stages: [], faults: [] };
    let scenarios = [];
    let runs = [];
    let names = list_folder(folder).filter(|name| "_time_" in name && name.ends_with("s.json"));
    for name in names + ["experiment_metadata.json"] {
        try {
            if name in names {
                runs += tools::read(`${folder}/${name}`, wanted, |report| #{ scenario: report.aggregated_metrics.scenario, stage: stage(report) });
            } else {
                let about = tools::read(`${folder}/${name}`, #{}, |about| [about.traffic_scenario, about.get("benchmark_version")]);
                scenarios = about[0];
                found.version = if about[1] != "" { about[1] };
            }
        } catch (error) {
            found.faults += `The results are incomplete: ${error.message}.`;
        }
    }
    runs.sort(|a, b| {
        let order = scenarios.index_of(|name| name == a.scenario) - scenarios.index_of(|name| name == b.scenario);
        if order != 0 { order } else { a.stage.concurrency - b.stage.concurrency }
    });
    found + #{ stages: runs.map(|one| one.stage) }
}

fn runner(stack) {
    if stacks::on_cluster(stack) { "benchmark_job" }
}

fn check(stack) {
    tool::check(stack);
    genai_bench_profile::checked(tools::profile(stack));
    if stack.harness.dataset != "" {
        fail("genai-bench takes no data set: a BenchmarkJob never passes one on", #{ kind: "input", hint: "drop -x" });
    }
    if stack.harness.namespace !in ["", "auto"] || stack.harness.serviceAccount != "" {
        fail("genai-bench takes neither harness.namespace nor harness.serviceAccount", #{ kind: "input" });
    }
}

private fn stage(report) {
    let metrics = report.aggregated_metrics;
    let of = |metric, scale| tools::statistics(scale, |name| metrics.get("stats")?.get(metric)?.get(name));
    let unit = report.get("_time_unit") ?? "s";
    let to_ms = #{ s: 1000.0, ms: 1.0 }.get(unit) ?? fail(`its times are in the unknown unit ${unit}`);
    #{
        concurrency: metrics.num_concurrency,
        duration_s: metrics.get("run_duration"),
        ok: metrics.num_completed_requests,
        failed: metrics.num_error_requests,
        error: report.get("individual_request_metrics")?.find_map(|request| request.get("error_message")),
        requests_per_s: metrics.get("requests_per_second") ?? (metrics.get("requests_per_minute") ?? 0.0) / 60.0,
        input_tokens_per_s: metrics.get("mean_input_throughput_tokens_per_s"),
        output_tokens_per_s: metrics.get("mean_output_throughput_tokens_per_s"),
        ttft_ms: of.call("ttft", to_ms),
        tpot_ms: of.call("tpot", to_ms),
        e2e_ms: of.call("e2e_latency", to_ms),
        input_tokens: of.call("num_input_tokens", 1.0),
        output_tokens: of.call("num_output_tokens", 1.0),
    }
}
