//! guidellm. A profile is its scenario file.
import "profiles" as profiles;
import "stacks" as stacks;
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

fn headers(stack) {
    tools::bearer(profiles::offline(stack).get("spec")?.get("backend")?.get("api_key"))
}

fn check(stack) { tools::check(stack) }
fn in_job(stack) { stacks::on_cluster(stack) }
fn job_needs(stack) { tools::job_needs(stack) }
fn pack(stack, endpoint, folder) { tools::pack(stack, endpoint, folder) }
fn commands(stack, pods) { tools::commands(stack, pods) }
fn summarise(stack, shards, dir) { tools::summarise(stack, shards, dir) }
fn run(stack, endpoint, dir) { tools::run(stack, endpoint, dir) }
