//! genai-bench: through OME's BenchmarkJob on a cluster, and otherwise from the PATH.
//! A profile has the BenchmarkJob's fields for the load.
import "ome/benchmark" as benchmark;
import "ome/workload" as workload;
import "profiles" as profiles;
import "stacks" as stacks;
import "tools" as tools;

fn tool(stack, setting) {
    let load = workload::checked(setting.profile);
    let place = setting.results.split("/");
    let folder = place.pop();
    let command = ["genai-bench", "benchmark"];
    // The backend must come before the task.
    command += workload::other_arguments(load, tools::tokenizer(stack, setting, load.tokenizer));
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
        env: #{ MODEL_API_KEY: setting.api_key },
        python_package: "genai-bench",
        stop_signal: "TERM",
        stages: workload::stages(load),
        // It drops the requests that are in flight when a stage ends.
        unreported: "unknown",
    }
}

fn check(stack) {
    tools::check(stack);
    workload::checked(profiles::offline(stack));
    if stack.harness.dataset != "" {
        fail("genai-bench takes no data set: a BenchmarkJob never passes one on", #{ kind: "input", hint: "drop -x" });
    }
    if stack.harness.namespace !in ["", "auto"] || stack.harness.serviceAccount != "" {
        fail("genai-bench takes neither harness.namespace nor harness.serviceAccount", #{ kind: "input" });
    }
}

fn headers(stack) { #{} }
fn in_job(stack) { false }

fn run(stack, endpoint, dir) {
    if server_url(endpoint.url).api == "completions" {
        fail(`genai-bench sends text as chat, and ${endpoint.url} names the other API`, #{ kind: "input", hint: "end the URL at /v1" });
    }
    if stacks::on_cluster(stack) {
        return benchmark::run(stack, endpoint, dir);
    }
    // Its dashboard needs a terminal.
    stack.harness.extraEnvVars.push(#{ name: "ENABLE_UI", value: "false" });
    tools::run(stack, endpoint, dir);
}
