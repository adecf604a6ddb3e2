//! Makes a harness's `tool` ready to run, wherever that is, and builds the summary from what it left.
import "internal/job/manifest" as job;
import "internal/launcher" as launcher;
import "internal/manifest" as manifest;
import "internal/profiles" as profiles;
import "openai" as openai;
import "stacks" as stacks;

const KEYS = ["command", "profile", "env", "stop_signal", "python_package", "analysis", "stages", "unreported"];
const TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "config.json"];

fn check(stack) {
    if stack.harness.loadParallelism > 1 {
        fail(`${stack.harness.name} runs in one pod: the percentiles of several cannot be joined`, #{
            kind: "input",
            hint: "drop -j and raise harness.resources, or use -l llmd",
        });
    }
    profiles::offline(stack);
}

fn job_needs(stack) {
    #{
        image: manifest::image(stack.images.benchmark),
        pull_policy: stack.images.benchmark.pullPolicy,
        resources: #{ cpu: "4", memory: "8Gi" },
        hub_token: true,
        env: [
            #{ name: "HF_HOME", value: `${job::WORK}/huggingface` },
            // The pod's user is in no passwd file, which torch would look it up in.
            #{ name: "USER", value: "llmd" },
        ],
    }
}

fn pack(stack, endpoint, folder) {
    prepare(stack, endpoint, folder, with_data(stack, #{ input: job::INPUT, results: job::RESULTS, follow: true }));
}

fn commands(stack, pods) {
    copy_data(stack, pods[0], job::INPUT);
    [launcher::command(job::INPUT)]
}

/// Where the tool's own files are kept. A folder of its own keeps their names from meeting llmd's.
fn native_folder(stack, dir) {
    `${dir}/${stack.harness.name}`
}

/// Writes summary.json from what `read` makes of the tool's files, which it moves from `left` into `dir`.
fn summarise(stack, left, dir, read) {
    let harness = stack.harness;
    let folder = native_folder(stack, dir);
    if !path_exists(left) {
        fail(`${harness.name} left no results`);
    }
    if absolute_path(left) != absolute_path(folder) {
        move_path(left, folder);
        remove_path(`${dir}/shards`);
    }
    if path_exists(`${folder}/analysis`) {
        move_path(`${folder}/analysis`, `${dir}/analysis`);
    }
    let options = launcher::take_notes(folder);
    options += #{ harness: harness.name, error_budget: harness.errorBudget, slos: harness.slos, slos_only_report: harness.slosOnlyReport };
    try {
        write_summary(dir, read.call(folder), options);
    } catch (error) {
        let place = if type_of(error) == "map" && error.get("source") != () { ` (${error.source}:${error.line})` } else { "" };
        options.faults += `The results are incomplete: ${if type_of(error) == "map" { error.message } else { error }}${place}.`;
        write_summary(dir, [], options);
    }
}

/// Copies a tokenizer's files, and not the weights that may lie beside them.
fn copy_tokenizer(folder, pod, remote) {
    for name in global::TOKENIZER_FILES.filter(|name| path_exists(`${folder}/${name}`)) {
        pod.copy_to(`${folder}/${name}`, `${remote}/${name}`);
    }
}

/// Adds where `copy_data` puts things.
fn with_data(stack, places) {
    places + #{
        dataset: dataset_in_pod(stack, places.input),
        tokenizer: if tokenizer_folder(stack) != () { `${places.input}/tokenizer` },
    }
}

fn copy_data(stack, pod, input) {
    let folder = tokenizer_folder(stack);
    if folder != () {
        copy_tokenizer(folder, pod, `${input}/tokenizer`);
    }
    if stack.harness.dataset != "" {
        pod.copy_to(stack.harness.dataset, dataset_in_pod(stack, input));
    }
}

/// Writes the launcher's files in `folder`, for a tool that will find things at `places`. Returns its program's name.
fn prepare(stack, endpoint, folder, places) {
    import stacks::harness(stack) as harness;
    let chosen = stack.harness.tokenizer;
    let server = server_url(places.get("url") ?? endpoint.url);
    let url = server.root;
    if server.base != `${url}/v1` {
        fail(`${stack.harness.name} sends only to paths under /v1, and ${endpoint.url} is not one`, #{ kind: "input", hint: "use -l llmd" });
    }
    let tool = harness::tool(stack, #{
        profile: profiles::of(stack, endpoint + #{ url: url }, places.dataset),
        profile_path: `${places.input}/profile.yaml`,
        results: places.results,
        tokenizer: places.get("tokenizer") ?? tokenizer_folder(stack) ?? if chosen !in ["auto", "none"] { chosen },
        model: endpoint.model,
        url: url,
        api: server.api,
        api_key: openai::api_key(),
    });
    if type_of(tool) != "map" || type_of(tool.get("command")) != "array" || tool.command.is_empty() {
        fail(`tool() of the harness ${stack.harness.name} must return a map whose command is a list of words`, #{ kind: "input" });
    }
    for key in keys(tool).filter(|key| key !in global::KEYS) {
        fail(`tool() of the harness ${stack.harness.name} returns the unknown key ${key}`, #{ kind: "input", hint: `choose from: ${global::KEYS.join(", ")}` });
    }
    if "profile" in tool {
        // JSON is YAML that every parser reads alike.
        write_json(`${folder}/profile.yaml`, tool.profile, #{ reveal: true });
    }
    launcher::write(folder, tool, places, #{
        model: endpoint.model,
        url: url,
        gpus: endpoint.get("gpus"),
        stages: tool.get("stages"),
        unreported: tool.get("unreported"),
        simulated: is_simulated(stack, endpoint),
        warnings: places.get("warnings"),
    });
    tool.command[0]
}

/// The folder on this machine that `harness.tokenizer` names, or ().
fn tokenizer_folder(stack) {
    let path = stack.harness.tokenizer;
    if path.ends_with("tokenizer.json") {
        path = absolute_path(path);
        path.truncate(path.len() - "/tokenizer.json".len());
    }
    if path_exists(`${path}/tokenizer.json`) { absolute_path(path) }
}

/// The variables that a tool gets outside llmd's Job.
fn variables(stack) {
    let variables = #{};
    if type_of(stack.huggingface.token) != "()" {
        variables.HF_TOKEN = stack.huggingface.token;
    }
    for entry in stack.harness.extraEnvVars {
        if "valueFrom" in entry {
            fail(`the variable ${entry.name} has a valueFrom, which only llmd's Job can read`, #{ kind: "input" });
        }
        variables[entry.name] = `${entry.get("value") ?? ""}`;
    }
    variables
}

/// No tool records this. A server that only the pod can reach is taken to be real.
fn is_simulated(stack, endpoint) {
    try {
        let reply = openai::request(stack, endpoint, "/v1/models", #{ timeout: "5s" });
        return reply.json.data.some(|model| model.get("owned_by") == "llmd-sim");
    } catch {
        return false;
    }
}

private fn dataset_in_pod(stack, input) {
    if stack.harness.dataset != "" {
        `${input}/dataset/${absolute_path(stack.harness.dataset).split("/").filter(|part| part != "").pop()}`
    }
}
