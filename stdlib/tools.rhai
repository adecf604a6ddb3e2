//! What the harnesses of other projects' tools share. Each adds `tool(stack, setting)`, which returns:
//!
//! - `command`: the argument list, and `profile`: a map to write at `setting.profile_path`, if it reads one
//! - `python_package`, for its version; `stop_signal`, on which it writes what it has
//! - optionally `stages`, how many it should report, `analysis`, an argument list that draws plots, and
//!   `env`, variables that no pod spec may show; one that is () is left as it is
//! - optionally `unreported`: how many requests it sends that its results leave out, or "unknown"
//!
//! A setting has `profile`, `profile_path`, `results`, `tokenizer`, `model`, the server's root as `url`,
//! `api`: "chat" or "completions" where the user's URL named one, and `api_key` from LLMD_API_KEY. Those two may be ().
import "job/manifest" as job;
import "manifest" as manifest;
import "openai" as openai;
import "profiles" as profiles;
import "stacks" as stacks;
import "tools/frontend" as frontend;
import "tools/launcher" as launcher;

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

fn summarise(stack, shards, dir) {
    if !path_exists(shards[0]) {
        fail(`${stack.harness.name} left no results`);
    }
    move_path(shards[0], native_folder(stack, dir));
    remove_path(`${dir}/shards`);
    read(stack, dir, #{});
}

fn run(stack, endpoint, dir) {
    if "frontend" in endpoint { run_in_frontend(stack, endpoint, dir) } else { run_here(stack, endpoint, dir) }
}

/// A profile of flags as arguments. `none` and `true` make a bare flag, and `false` leaves it out.
fn arguments(profile) {
    let words = [];
    for name in profile.keys() {
        let value = profile[name];
        if name == "executable" || value == () || value == false {
            continue;
        }
        words += switch type_of(value) {
            "array" => [`--${name}`] + value,
            "map" => [`--${name}=${json_text(value)}`],
            _ => if value == true || value == "none" { [`--${name}`] } else { [`--${name}=${value}`] },
        };
    }
    words
}

/// Copies a tokenizer's files, and not the weights that may lie beside them.
fn copy_tokenizer(folder, pod, remote) {
    for name in global::TOKENIZER_FILES.filter(|name| path_exists(`${folder}/${name}`)) {
        pod.copy_to(`${folder}/${name}`, `${remote}/${name}`);
    }
}

/// The part of a profile that chooses the API which the URL named. `choices` has one for `chat` and for `completions`.
fn for_api(setting, choices) {
    if setting.api == () { #{} } else { choices[setting.api] }
}

/// A tool's `unreported`: unknown if its profile has any of these words, which make it send more than it reports.
fn unreported_if(profile, words) {
    let text = json_text(profile);
    if words.some(|word| word in text) { "unknown" }
}

/// The header for an API key, which may be ().
fn bearer(key) {
    if key == () { #{} } else { #{ Authorization: secret(`Bearer ${key}`) } }
}

/// The tokenizer to give the tool, when its profile names `written` or ().
fn tokenizer(stack, setting, written) {
    let named = setting.tokenizer ?? written ?? setting.model;
    // A model may be served under another name than the Hub's.
    if named == stack.model.name { stack.model.huggingfaceId } else { named }
}

private fn run_here(stack, endpoint, dir) {
    let input = temp_folder();
    let results = absolute_path(native_folder(stack, dir));
    let dataset = stack.harness.dataset;
    let places = #{ input: input, results: results, dataset: if dataset != "" { absolute_path(dataset) } };
    // A tool may log a key. It then writes where nothing outlives llmd, and its files are masked before they are moved.
    if !secrets_in([openai::headers(stack), profiles::offline(stack), variables(stack)]).is_empty() {
        places.results = `${temp_folder()}/results`;
    }
    let program = prepare(stack, endpoint, input, places).command[0];
    if run_command(["sh", "-c", #"command -v "$0""#, program], #{ check: false }).code != 0 {
        fail(`${program} is not on the PATH`, #{ kind: "not_found", hint: "install it, or use -l llmd" });
    }

    info(`sending load from ${program} on this machine to ${endpoint.url}; its logs are in ${places.results}`);
    scope(|| {
        defer(|| read(stack, dir, #{}));
        defer(|| if places.results != results && path_exists(places.results) {
            mask_files(places.results);
            run_command(["mv", places.results, results]);
        });
        attend(stack, program, results, |timeout| run_command(launcher::command(input), #{ env: variables(stack), timeout: timeout, check: false }));
    });
}

private fn run_in_frontend(stack, endpoint, dir) {
    let results = absolute_path(native_folder(stack, dir));
    let environment = variables(stack);
    for name in stack.harness.forwardEnv {
        environment[name] = secret(env(name));
    }
    let input = temp_folder();
    let host = frontend::open(stack, endpoint);
    let program = scope(|| {
        on_failure(|error| frontend::close(stack, host));
        let tool = prepare(stack, endpoint, input, with_data(stack, host.places));
        frontend::require(host, tool.command[0]);
        host.pod.copy_to(input, host.places.input);
        copy_data(stack, host.pod, host.places.input);
        tool.command[0]
    });

    info(`sending load from ${program} in pod ${host.name}; its logs are in ${results}`);
    let warning = `The load ran in the frontend pod ${host.name}: it shared the frontend's CPU, and went through no Service.`;
    scope(|| {
        defer(|| {
            frontend::collect(host, results);
            read(stack, dir, #{ warnings: [warning] });
            frontend::close(stack, host);
        });
        attend(stack, program, results, |timeout| frontend::execute(host, launcher::command(host.places.input), environment, results, timeout));
    });
}

// Calls `launch` with the time limit, and throws unless the tool ended well within it.
private fn attend(stack, program, results, launch) {
    let timeout = stack.harness.waitTimeout;
    try {
        let ending = launch.call(timeout);
        if ending.code != 0 {
            fail(`${program} ended with code ${ending.code}`, #{ detail: ending.stderr, hint: `what it left is in ${results}` });
        }
    } catch (error) {
        if error.get("kind") == "timeout" {
            fail(`${program} did not end within ${timeout} s`, #{ kind: "timeout", hint: "raise harness.waitTimeout" });
        }
        throw error;
    }
}

// Adds where `copy_data` puts things.
private fn with_data(stack, places) {
    places + #{
        dataset: dataset_in_pod(stack, places.input),
        tokenizer: if tokenizer_folder(stack) != () { `${places.input}/tokenizer` },
    }
}

private fn copy_data(stack, pod, input) {
    let folder = tokenizer_folder(stack);
    if folder != () {
        copy_tokenizer(folder, pod, `${input}/tokenizer`);
    }
    if stack.harness.dataset != "" {
        pod.copy_to(stack.harness.dataset, dataset_in_pod(stack, input));
    }
}

// Writes the launcher's files in `folder`, for a tool that will find things at `places`.
private fn prepare(stack, endpoint, folder, places) {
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
    });
    tool
}

private fn read(stack, dir, options) {
    let harness = stack.harness;
    let folder = native_folder(stack, dir);
    if path_exists(`${folder}/analysis`) {
        move_path(`${folder}/analysis`, `${dir}/analysis`);
    }
    let judging = #{ error_budget: harness.errorBudget, slos: harness.slos, slos_only_report: harness.slosOnlyReport };
    read_results(harness.name, folder, dir, launcher::take_notes(folder) + judging + options);
}

// A folder of its own keeps the tool's file names from meeting llmd's.
private fn native_folder(stack, dir) {
    `${dir}/${stack.harness.name}`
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

private fn dataset_in_pod(stack, input) {
    if stack.harness.dataset != "" {
        `${input}/dataset/${absolute_path(stack.harness.dataset).split("/").filter(|part| part != "").pop()}`
    }
}

private fn variables(stack) {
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

// No tool records this. A server that only the pod can reach is taken to be real.
fn is_simulated(stack, endpoint) {
    try {
        let reply = openai::request(stack, endpoint, "/v1/models", #{ timeout: "5s" });
        return reply.json.data.some(|model| model.get("owned_by") == "llmd-sim");
    } catch {
        return false;
    }
}
