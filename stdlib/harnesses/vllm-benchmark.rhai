//! `vllm bench serve`. A profile maps its flags to their values.
import "stacks" as stacks;
import "tools" as tools;

const KEY_VARIABLE = "OPENAI_API_KEY";

fn tool(stack, setting) {
    let defaults = #{
        model: setting.model,
        // Its own default sends the same prompts every time, which the server's prefix cache then holds.
        seed: parse_int(random_id().sub_string(0, 5), 36),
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

fn headers(stack) {
    let forwarded = if global::KEY_VARIABLE in stack.harness.forwardEnv { env(global::KEY_VARIABLE) };
    tools::bearer(forwarded ?? stack.harness.extraEnvVars.find(|entry| entry.name == global::KEY_VARIABLE)?.get("value"))
}

fn check(stack) { tools::check(stack) }
fn in_job(stack) { stacks::on_cluster(stack) }
fn job_needs(stack) { tools::job_needs(stack) }
fn pack(stack, endpoint, folder) { tools::pack(stack, endpoint, folder) }
fn commands(stack, pods) { tools::commands(stack, pods) }
fn summarise(stack, shards, dir) { tools::summarise(stack, shards, dir) }
fn run(stack, endpoint, dir) { tools::run(stack, endpoint, dir) }
