//! genai-perf. A profile maps its flags to their values.
import "internal/aiperf_report" as aiperf_report;
import "internal/tool" as tool;
import "stacks" as stacks;
import "tools" as tools;

// These take one value each time that they are given.
const REPEATED = ["extra-inputs", "header"];
const SUFFIX = "_genai_perf.json";

fn tool(stack, setting) {
    let api = if setting.api == () { #{} } else { #{ "endpoint-type": setting.api, endpoint: () } };
    let flags = #{ model: setting.model } + setting.profile + api + #{
        url: setting.url,
        tokenizer: tools::tokenizer(stack, setting, setting.profile.get("tokenizer")),
        "artifact-dir": setting.results,
    };
    if setting.api_key != () {
        let others = listed(flags.get("header")).filter(|header| !header.to_lower().starts_with("authorization:"));
        flags.header = others + [`Authorization:Bearer ${setting.api_key}`];
    }
    let command = ["genai-perf", "profile"];
    for name in global::REPEATED {
        command += listed(flags.remove(name)).map(|value| `--${name}=${if type_of(value) == "map" { json_text(value) } else { value }}`);
    }
    // Unless it is given a count, it measures in windows and leaves out what falls outside them.
    let is_counted = "request-count" in flags || "num-requests" in flags;
    #{
        command: command + tools::arguments(flags),
        python_package: "genai-perf",
        stop_signal: "TERM",
        unreported: if is_counted { tools::unreported_if(flags, ["warmup"]) } else { "unknown" },
    }
}

/// Its report is in a folder that is named after the model and the load.
fn read(folder) {
    let paths = list_folder(folder, #{ deep: true }).filter(|path| path.ends_with(global::SUFFIX));
    if paths.len() != 1 {
        fail(if paths.is_empty() { `${folder} holds no file named *${global::SUFFIX}` } else { `${folder} holds the reports of ${paths.len()} runs` });
    }
    tools::read(`${folder}/${paths[0]}`, #{}, |report| {
        let config = report.get("input_config");
        let analyzer = config?.get("perf_analyzer");
        let stage = aiperf_report::stage(report) + #{
            rate: analyzer?.get("stimulus")?.get("request_rate"),
            concurrency: analyzer?.get("stimulus")?.get("concurrency"),
        };
        if config?.get("endpoint")?.get("streaming") != true {
            // It gives the whole request's latency under this name.
            stage.ttft_ms = ();
        }
        with_failures(stage, analyzer?.get("measurement"))
    })
}

/// Behind Dynamo it runs in the frontend's pod. A server named with -U has none.
fn runner(stack) {
    if stack.method == "dynamo" && stacks::is_deployed_by_llmd(stack) { "exec" }
}

fn headers(stack) {
    let headers = #{};
    for header in listed(tools::profile(stack).get("header")) {
        let parts = `${header}`.split(":", 2);
        if type_of(header) != "string" || parts.len() != 2 {
            fail("each `header` of a genai-perf profile must be text of the form Name:Value", #{ kind: "input" });
        }
        let value = parts[1];
        value.trim();
        headers[parts[0]] = if parts[0].to_lower() == "authorization" { secret(value) } else { value };
    }
    headers
}

fn check(stack) {
    tool::check(stack);
    headers(stack);
}

// It counts no errors. Its two throughputs are over the same time, and that of requests counts every one that was sent.
private fn with_failures(stage, measurement) {
    let tokens = stage.ok * (stage.output_tokens.mean ?? 0.0);
    stage.duration_s = if tokens > 0.0 && (stage.output_tokens_per_s ?? 0.0) > 0.0 { tokens / stage.output_tokens_per_s };
    let sent = if stage.duration_s != () && stage.requests_per_s != () { (stage.requests_per_s * stage.duration_s).round().to_int() };
    // In other modes, and in some releases, `num` is no number.
    let asked = if measurement?.get("mode") == "request_count" && type_of(measurement.get("num")) == "i64" { measurement.num };
    let total = max(sent ?? 0, asked ?? 0);
    stage.failed = max(0, total - stage.ok);
    if stage.failed > 0 {
        stage.requests_per_s = ();
    }
    #{ stages: [stage], warnings: if total == 0 { ["genai-perf does not say whether any request failed."] } }
}

private fn listed(value) {
    switch type_of(value) {
        "array" => value,
        "()" => [],
        _ => [value],
    }
}
