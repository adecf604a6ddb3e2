//! From settings to points. A point has `name`, `settings` and a `stack`, or the `fault` that it cannot be run for.
import "phases" as phases;

/// Every combination of a map of lists. The last key changes fastest.
fn grid(lists) {
    let rows = [#{}];
    for key in keys(lists) {
        if type_of(lists[key]) != "array" || lists[key].is_empty() {
            fail(`${key} must be a list of one or more values`, #{ kind: "input" });
        }
        if rows.len() * lists[key].len() > 10000 {
            fail("a grid may have at most 10,000 points", #{ kind: "input" });
        }
        let longer = [];
        for row in rows {
            for value in lists[key] {
                row[key] = value;
                longer.push(row);
            }
        }
        rows = longer;
    }
    rows
}

/// Throws if a key of the spec is unknown or without effect. A bad value is left for its own point.
fn check_spec_keys(changes) {
    for key in keys(changes) {
        let one = #{};
        one[key] = changes[key];
        let unused = [];
        unless_key_is_wrong(|| unused += spec_with(one).unused);
        if unused.some(|idle| `${key}.`.starts_with(`${idle}.`)) {
            fail(`${key} has no effect in llmd, so its points would all measure the same`, #{ kind: "input" });
        }
    }
}

/// The same for keys of the profile, under these changes to the spec.
fn check_profile_keys(setup, load) {
    for key in keys(load) {
        unless_key_is_wrong(|| {
            let stack = spec_with(setup).stacks[0];
            stack.harness.overrides[key] = load[key];
            phases::check_workload(stack);
        });
    }
}

/// One for each stack of the spec. `setup` changes the spec, and `load` the profile.
fn make(name, setup, load) {
    let count = spec().stacks.len();
    let points = [];
    for (plain, index) in spec().stacks {
        let label = if count == 1 { name } else { `${plain.name}-${plain.method}--${name}` };
        let point = #{ name: as_file_name(label), settings: setup + load };
        try {
            let stack = spec_with(setup).stacks[index];
            stack.harness.overrides += load;
            phases::check_workload(stack);
            point.stack = stack;
        } catch (error) {
            point.fault = error.message;
        }
        points.push(point);
    }
    points
}

/// A name made of the values, as in `replicas-2_rate-5`.
fn name_of(settings) {
    let parts = keys(settings).map(|key| `${key.split(".")[-1]}-${settings[key]}`);
    if parts.is_empty() { "default" } else { parts.join("_") }
}

private fn unless_key_is_wrong(attempt) {
    try {
        attempt.call();
    } catch (error) {
        if ["unknown key", "matches nothing", "with no item"].some(|words| words in error.message) {
            throw error;
        }
    }
}

private fn as_file_name(text) {
    let plain = text.to_chars().map(|letter| if letter.to_lower() in "abcdefghijklmnopqrstuvwxyz0123456789._-" { letter } else { '-' });
    let name = plain.join("");
    if name == text && name.len() <= 100 && !name.starts_with(".") {
        return name;
    }
    // Texts that differ must not become one name.
    `${(random_fraction(text) * 1e6).to_int()}-${name.sub_string(0, 90)}`
}
