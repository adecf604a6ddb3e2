//! guidellm. A profile is its scenario file.
import "tools" as tools;

fn tool(stack, setting) {
    let profile = merge(#{ spec: #{ backend: #{ kind: "openai_http", model: setting.model } } }, setting.profile);
    let written = profile.spec.get("tokenizer") ?? #{};
    profile.spec.backend.target = setting.url;
    profile.spec.backend += tools::for_api(setting, #{
        chat: #{ request_format: "/v1/chat/completions" },
        completions: #{ request_format: "/v1/completions" },
    });
    if setting.api_key != () {
        profile.spec.backend.api_key = setting.api_key;
    }
    if (written.get("kind") ?? "huggingface_auto") == "huggingface_auto" {
        let model = tools::tokenizer(stack, setting, written.get("model"));
        profile.spec.tokenizer = written + #{ kind: "huggingface_auto", model: model };
    }
    let output = `kind=json,path=${setting.results}/results.json`;
    #{
        command: ["guidellm", "run", "--scenario", setting.profile_path, "--output", output, "--disable-progress"],
        profile: profile,
        python_package: "guidellm",
        stop_signal: "TERM",
        unreported: tools::unreported_if(setting.profile, ["warmup", "cooldown"]),
    }
}

fn read(folder) {
    // The file also holds every prompt and reply.
    let wanted = #{ only: ["metadata", "benchmarks.config.strategy", "benchmarks.duration", "benchmarks.metrics"] };
    tools::read(`${folder}/results.json`, wanted, |report| #{
        version: report.metadata.get("guidellm_version"),
        stages: report.benchmarks.map(|benchmark| stage(benchmark)),
    })
}

fn headers(stack) {
    tools::bearer(tools::profile(stack).get("spec")?.get("backend")?.get("api_key"))
}

private fn stage(benchmark) {
    let metrics = benchmark.metrics;
    let successful = |name| metrics.get(name)?.get("successful");
    let of = |name, scale| {
        let figure = successful.call(name);
        tools::statistics(scale, |statistic| figure?.get(statistic) ?? figure?.get("percentiles")?.get(statistic))
    };
    let strategy = benchmark.config.get("strategy") ?? #{};
    #{
        rate: strategy.get("rate"),
        concurrency: strategy.get("streams") ?? if strategy.get("type_") == "synchronous" { 1 },
        duration_s: benchmark.duration,
        ok: metrics.request_totals.successful,
        failed: metrics.request_totals.errored,
        // In flight when the stage's time was up.
        cancelled: metrics.request_totals.incomplete,
        requests_per_s: successful.call("requests_per_second")?.get("mean"),
        input_tokens_per_s: successful.call("prompt_tokens_per_second")?.get("mean"),
        output_tokens_per_s: successful.call("output_tokens_per_second")?.get("mean"),
        ttft_ms: of.call("time_to_first_token_ms", 1.0),
        // Its own `time_per_output_token_ms` includes the wait for the first token.
        tpot_ms: of.call("inter_token_latency_ms", 1.0),
        e2e_ms: of.call("request_latency", 1000.0),
        input_tokens: of.call("prompt_token_count", 1.0),
        output_tokens: of.call("output_token_count", 1.0),
    }
}
