//! `vllm bench serve`. A profile maps its flags to their values.
import "tools" as tools;

const KEY_VARIABLE = "OPENAI_API_KEY";
const PREFIXES = #{ min: "p0", p50: "median", max: "p100" };

fn tool(stack, setting) {
    let defaults = #{
        model: setting.model,
        // Its own default sends the same prompts every time, which the server's prefix cache then holds.
        seed: stack.harness.seed ?? parse_int(random_id().sub_string(0, 5), 36),
        "percentile-metrics": "ttft,tpot,itl,e2el",
        "metric-percentiles": "0,90,95,99,100",
    };
    let api = tools::for_api(setting, #{
        chat: #{ backend: "openai-chat", endpoint: "/v1/chat/completions" },
        completions: #{ backend: "openai", endpoint: "/v1/completions" },
    });
    let flags = defaults + setting.profile + api + #{
        "base-url": setting.url,
        tokenizer: tools::tokenizer(stack, setting, setting.profile.get("tokenizer")),
        "save-result": true,
        "result-dir": setting.results,
        "result-filename": "results.json",
    };
    let variables = #{};
    variables[global::KEY_VARIABLE] = setting.api_key;
    #{
        command: ["vllm", "bench", "serve"] + tools::arguments(flags),
        env: variables,
        python_package: "vllm",
        stop_signal: "TERM",
        // It may try the first prompt before the others.
        unreported: tools::unreported_if(setting.profile, ["warmup"]) ?? 1,
    }
}

fn read(folder) {
    tools::read(`${folder}/results.json`, #{}, |report| [stage(report)])
}

fn headers(stack) {
    let forwarded = if global::KEY_VARIABLE in stack.harness.forwardEnv { env(global::KEY_VARIABLE) };
    tools::bearer(forwarded ?? stack.harness.extraEnvVars.find(|entry| entry.name == global::KEY_VARIABLE)?.get("value"))
}

private fn stage(report) {
    let prefixes = global::PREFIXES;
    let latency = |metric| tools::statistics(1.0, |name| report.get(`${prefixes.get(name) ?? name}_${metric}_ms`));
    let per_request = |total| if report.completed > 0 { #{ mean: 1.0 * (report.get(total) ?? 0) / report.completed } };
    let rate = report.get("request_rate");
    #{
        // With no limit it is the text "inf".
        rate: if type_of(rate) != "string" { rate },
        concurrency: report.get("max_concurrency"),
        duration_s: report.duration,
        ok: report.completed,
        // Early versions lack it. A data set may hold fewer prompts than were asked for.
        failed: report.get("failed") ?? max(0, report.num_prompts - report.completed),
        requests_per_s: report.get("request_throughput"),
        output_tokens_per_s: report.get("output_throughput"),
        ttft_ms: latency.call("ttft"),
        tpot_ms: latency.call("tpot"),
        itl_ms: latency.call("itl"),
        e2e_ms: latency.call("e2el"),
        input_tokens: per_request.call("total_input_tokens"),
        output_tokens: per_request.call("total_output_tokens"),
    }
}
