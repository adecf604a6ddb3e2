//! inference-perf. A profile is its configuration file.
import "tools" as tools;

fn tool(stack, setting) {
    let profile = merge(#{ server: #{ type: "vllm", ignore_eos: true } }, setting.profile);
    let written = profile.get("tokenizer")?.get("pretrained_model_name_or_path");
    profile = merge(profile, #{
        server: #{ base_url: setting.url, model_name: profile.server.get("model_name") ?? setting.model },
        tokenizer: #{ pretrained_model_name_or_path: tools::tokenizer(stack, setting, written) },
        report: #{ request_lifecycle: #{ per_stage: true } },
        storage: #{ local_storage: #{ path: setting.results, report_file_prefix: () } },
    });
    profile = merge(profile, tools::for_api(setting, #{ chat: #{ api: #{ type: "chat" } }, completions: #{ api: #{ type: "completion" } } }));
    if setting.api_key != () {
        profile.server.api_key = setting.api_key;
    }
    let load = profile.get("load") ?? #{};
    #{
        command: ["inference-perf", "--config_file", setting.profile_path],
        analysis: ["inference-perf", "--analyze", setting.results],
        profile: profile,
        stages: if load.get("sweep") == () { load.get("stages")?.len() },
        unreported: if load.get("sweep") != () { "unknown" },
        python_package: "inference-perf",
        stop_signal: "INT",
    }
}

/// It writes a file for each stage. Those before a damaged one are kept.
fn read(folder) {
    let names = list_folder(folder).filter(|name| name.starts_with("stage_") && name.ends_with("_lifecycle_metrics.json"));
    let found = #{ stages: [] };
    try {
        for index in 0..max(1, names.len()) {
            found.stages += tools::read(`${folder}/stage_${index}_lifecycle_metrics.json`, #{}, |report| stage(report));
        }
    } catch (error) {
        found.faults = [`The results are incomplete: ${error.message}.`];
    }
    found
}

fn headers(stack) {
    let profile = tools::profile(stack);
    tools::bearer(profile.get("server")?.get("api_key")) + (profile.get("api")?.get("headers") ?? #{})
}

private fn stage(report) {
    let offered = report.load_summary;
    let successes = report.successes;
    let throughput = successes.get("throughput") ?? #{};
    let latency = |name| statistics(successes.get("latency")?.get(name), 1000.0);
    // The first is the server's count, which early versions lack.
    let tokens = |names| names.map(|name| statistics(successes.get(name), 1.0)).find(|figure| (figure.mean ?? 0.0) > 0.0);
    // A concurrent stage is run at a made-up rate that it never reaches.
    let rate = if offered.get("concurrency") == () { offered.get("requested_rate") };
    let per_second = throughput.get("requests_per_sec") ?? 0.0;
    let gaps = latency.call("inter_token_latency");
    #{
        rate: rate,
        concurrency: offered.get("concurrency"),
        duration_s: report.get("benchmark_time_seconds") ?? if per_second > 0.0 { successes.count / per_second },
        ok: successes.count,
        failed: report.failures.count,
        error: report.failures.get("by_label")?.values()?.get(0)?.get("messages")?.get(0)?.get("message"),
        sent_per_s: if rate != () { offered.get("achieved_rate") },
        requests_per_s: per_second,
        input_tokens_per_s: throughput.get("input_tokens_per_sec"),
        output_tokens_per_s: throughput.get("output_tokens_per_sec"),
        ttft_ms: latency.call("time_to_first_token"),
        tpot_ms: latency.call("time_per_output_token"),
        // It counts a gap of 0 between the tokens of one event. With none such, these are llmd's gaps.
        itl_ms: if (gaps.min ?? 0.0) > 0.0 { gaps },
        e2e_ms: latency.call("request_latency"),
        client_lag_ms: if rate != () { statistics(offered.get("schedule_delay"), 1000.0) },
        input_tokens: tokens.call(["prompt_tokens", "prompt_len"]),
        output_tokens: tokens.call(["output_tokens", "output_len"]),
    }
}

private fn statistics(figure, scale) {
    tools::statistics(scale, |name| figure?.get(if name == "p50" { "median" } else { name }))
}
