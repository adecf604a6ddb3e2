//! inference-perf. A profile is its configuration file.
import "profiles" as profiles;
import "stacks" as stacks;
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

fn headers(stack) {
    let profile = profiles::offline(stack);
    tools::bearer(profile.get("server")?.get("api_key")) + (profile.get("api")?.get("headers") ?? #{})
}

fn check(stack) { tools::check(stack) }
fn in_job(stack) { stacks::on_cluster(stack) }
fn job_needs(stack) { tools::job_needs(stack) }
fn pack(stack, endpoint, folder) { tools::pack(stack, endpoint, folder) }
fn commands(stack, pods) { tools::commands(stack, pods) }
fn summarise(stack, shards, dir) { tools::summarise(stack, shards, dir) }
fn run(stack, endpoint, dir) { tools::run(stack, endpoint, dir) }
