//! Helpers for a harness's `tool` and `read`. docs/plug-ins/harnesses.md describes those two.
import "internal/profiles" as profiles;

const STATISTICS = ["mean", "min", "p50", "p90", "p95", "p99", "max"];

/// Returns the stack's workload profile as it is known before there is an endpoint, for `check` and `headers`.
fn profile(stack) {
    profiles::offline(stack)
}

/// Returns a map of flags as arguments. `none` and `true` make a bare flag, and `false` leaves it out.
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

/// Returns the part of a profile that chooses the API which the URL named. `choices` has one for `chat` and for `completions`.
fn for_api(setting, choices) {
    if setting.api == () { #{} } else { choices[setting.api] }
}

/// Returns "unknown", for a tool's `unreported`, if its profile has any of these words, which make it send more than it reports.
fn unreported_if(profile, words) {
    let text = json_text(profile);
    if words.some(|word| word in text) { "unknown" }
}

/// Returns the headers for an API key, which may be ().
fn bearer(key) {
    if key == () { #{} } else { #{ Authorization: secret(`Bearer ${key}`) } }
}

/// Returns the tokenizer to give the tool. `written` is the one that its profile names, or ().
fn tokenizer(stack, setting, written) {
    let named = setting.tokenizer ?? written ?? setting.model;
    // A model may be served under another name than the Hub's.
    if named == stack.model.name { stack.model.huggingfaceId } else { named }
}

/// Reads a tool's JSON file, and returns what `convert` makes of it. Any error names the file.
/// The options are those of `read_tool_json`.
fn read(path, options, convert) {
    let report = read_tool_json(path, options);
    try {
        return convert.call(report);
    } catch (error) {
        fail(`cannot read ${path}: ${error.message}`);
    }
}

/// Returns a figure for a stage. `find` is asked for `mean`, `min`, `p50`, `p90`, `p95`, `p99`, `max` and `count`,
/// and gives a number or (). All but the count are multiplied by `scale`.
fn statistics(scale, find) {
    let found = #{ count: find.call("count")?.to_int() };
    for name in global::STATISTICS {
        let value = find.call(name);
        found[name] = if value != () { value * scale };
    }
    found
}
