//! A genai-bench profile.

// Left out of a BenchmarkJob, the two lists would stand for 45 iterations.
const REQUIRED = ["trafficScenarios", "numConcurrency", "maxTimePerIteration", "maxRequestsPerIteration"];
// The backend `openai` drops ignore_eos, so its outputs may end early.
const DEFAULTS = #{ task: "text-to-text", backend: "vllm", tokenizer: () };

/// The profile with its defaults. Throws if it is wrong.
fn checked(profile) {
    let known = global::REQUIRED + global::DEFAULTS.keys();
    for key in profile.keys().filter(|key| key !in known) {
        refuse(`has no key ${key}`, `choose from: ${known.join(", ")}`);
    }
    for key in global::REQUIRED.filter(|key| key !in profile) {
        refuse(`needs ${key}`, "the workload sanity_random shows every key");
    }
    for key in ["maxTimePerIteration", "maxRequestsPerIteration"].filter(|key| !is_count(profile[key])) {
        refuse(`needs a whole number above 0 as ${key}`, "maxTimePerIteration is in minutes");
    }
    if !is_list_of(profile.numConcurrency, |level| is_count(level)) {
        refuse("needs a list of different whole numbers above 0 as numConcurrency", "write [1, 8]");
    }
    if !is_list_of(profile.trafficScenarios, |text| type_of(text) == "string" && "(" in text && text.ends_with(")") && " " !in text) {
        refuse("needs a list of different trafficScenarios, with no spaces", #"quote each, as in ["D(100,100)", "N(480,240)/(300,150)"]"#);
    }
    global::DEFAULTS + profile
}

/// The same, for a URL that may name an API.
fn for_api(profile, api) {
    if api == "completions" {
        fail("genai-bench sends text as chat, and the URL names the other API", #{ kind: "input", hint: "end the URL at /v1" });
    }
    checked(profile)
}

fn stages(load) {
    load.trafficScenarios.len() * load.numConcurrency.len()
}

/// The flags for which a BenchmarkJob has no field. The tool demands a key even of a server that takes none.
fn other_arguments(load, tokenizer) {
    [`--api-backend=${load.backend}`, "--api-key=none", `--model-tokenizer=${tokenizer}`]
}

private fn is_count(value) {
    type_of(value) == "i64" && value > 0
}

private fn is_list_of(items, test) {
    if type_of(items) != "array" {
        return false;
    }
    let distinct = items.reduce(|seen, item| if item in seen { seen } else { seen + [item] }, []);
    !items.is_empty() && distinct == items && items.all(test)
}

private fn refuse(what, hint) {
    fail(`a genai-bench profile ${what}`, #{ kind: "input", hint: hint });
}
