//! aiperf. A profile maps its flags to their values.
import "profiles" as profiles;
import "tools" as tools;
import "tools/frontend" as frontend;

fn tool(stack, setting) {
    let api = if setting.api == () { #{} } else { #{ "endpoint-type": setting.api, endpoint: () } };
    let flags = #{ model: setting.model } + setting.profile + api + #{
        url: setting.url,
        "api-key": setting.api_key ?? setting.profile.get("api-key"),
        tokenizer: tools::tokenizer(stack, setting, setting.profile.get("tokenizer")),
        // Its dashboard needs a terminal. In a list, `none` is a value.
        "ui-type": ["none"],
        "output-artifact-dir": setting.results,
    };
    #{
        command: ["aiperf", "profile"] + tools::arguments(flags),
        python_package: "aiperf",
        stop_signal: "INT",
        unreported: tools::unreported_if(setting.profile, ["warmup", "duration", "cancellation", "profile-runs"]),
    }
}

fn headers(stack) {
    tools::bearer(profiles::offline(stack).get("api-key"))
}

fn check(stack) { tools::check(stack) }
fn in_job(stack) { frontend::needs_job(stack) }
fn job_needs(stack) { tools::job_needs(stack) }
fn pack(stack, endpoint, folder) { tools::pack(stack, endpoint, folder) }
fn commands(stack, pods) { tools::commands(stack, pods) }
fn summarise(stack, shards, dir) { tools::summarise(stack, shards, dir) }
fn run(stack, endpoint, dir) { tools::run(stack, endpoint, dir) }
