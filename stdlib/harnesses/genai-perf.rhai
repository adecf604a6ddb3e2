//! genai-perf. A profile maps its flags to their values.
import "profiles" as profiles;
import "tools" as tools;
import "tools/frontend" as frontend;

// These take one value each time that they are given.
const REPEATED = ["extra-inputs", "header"];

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

fn headers(stack) {
    let headers = #{};
    for header in listed(profiles::offline(stack).get("header")) {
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
    tools::check(stack);
    headers(stack);
}

fn in_job(stack) { frontend::needs_job(stack) }
fn job_needs(stack) { tools::job_needs(stack) }
fn pack(stack, endpoint, folder) { tools::pack(stack, endpoint, folder) }
fn commands(stack, pods) { tools::commands(stack, pods) }
fn summarise(stack, shards, dir) { tools::summarise(stack, shards, dir) }
fn run(stack, endpoint, dir) { tools::run(stack, endpoint, dir) }

private fn listed(value) {
    switch type_of(value) {
        "array" => value,
        "()" => [],
        _ => [value],
    }
}
