//! From settings to points. A point has `name`, `settings` and the `recipe` of its stack, or the `fault` that it cannot be run for.
//! Ten thousand stacks would not fit in memory, so each is made again when its turn comes.
import "internal/profiles" as profiles;
import "phases/check" as check;
import "stacks" as stacks;

/// Every combination of a map of lists. Keys of `harness` change fastest, as they need no new deployment.
fn grid(lists) {
    let slow = keys(lists).filter(|key| !key.starts_with("harness."));
    let rows = [#{}];
    for key in slow + keys(lists).filter(|key| key !in slow) {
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

/// Each stack of the spec under these changes, for `make`. Throws if a key is unknown or without effect.
/// A bad value is left for its own points.
fn setups(changes) {
    let outcome = attempt(|| stacks_with(changes));
    if "fault" in outcome {
        // It may hide a wrong key.
        each_alone(changes, |one| stacks_with(one));
    }
    spec().stacks.map(|plain, index| #{
        name: if spec().stacks.len() > 1 { `${plain.name}-${plain.method}` },
        changes: changes,
        index: index,
        stack: outcome.get("value")?.get(index),
        fault: outcome.get("fault"),
    })
}

/// `load` changes the profile, and may name another as `profile`. Throws if one of its keys is unknown.
fn make(name, setup, load) {
    secrets_in(setup.changes + load); // so that none gets into the name
    let point = #{ name: as_file_name(name), settings: setup.changes + load };
    if setup.fault != () {
        return point + #{ fault: setup.fault };
    }
    let outcome = attempt(|| checked(with_load(setup.stack, load)));
    if "fault" in outcome {
        each_alone(load, |one| checked(with_load(setup.stack, load.filter(|key| key == "profile") + one)));
        return point + outcome;
    }
    let stack = outcome.value;
    point + #{
        recipe: #{ changes: setup.changes, index: setup.index, load: load },
        method: stack.method,
        fingerprint: fingerprint_of_run(stack),
        deployment: fingerprint(stack + #{ harness: (), description: () }),
    }
}

/// Of a point that has no fault.
fn stack_of(point) {
    with_load(spec_with(point.recipe.changes).stacks[point.recipe.index], point.recipe.load)
}

/// Short, and equal for equal values.
fn fingerprint(value) {
    `${random_fraction(json_text(value))}`
}

/// The same, of a stack and of what its profile says, which a file may change under the same name.
fn fingerprint_of_run(stack) {
    import stacks::harness(stack) as harness;
    fingerprint([stack, if harness::sends_load() { profiles::offline(stack) }])
}

/// Throws if none of these methods reads a key that is to vary.
fn require_effect(key, methods) {
    if methods.all(|name| key.split(".")[0] in unread_sections(name)) {
        refuse_idle(key, `with the method ${methods[0]}`);
    }
}

/// A name made of the values, as in `replicas-2_rate-5`.
fn name_of(settings) {
    let parts = keys(settings).map(|key| `${key.split(".")[-1]}-${settings[key]}`);
    if parts.is_empty() { "default" } else { parts.join("_") }
}

private fn unread_sections(name) {
    import module_path("methods", name) as method;
    method::unread_sections()
}

private fn stacks_with(changes) {
    let changed = spec_with(changes);
    for key in keys(changes).filter(|key| changed.unused.some(|idle| `${key}.`.starts_with(`${idle}.`))) {
        refuse_idle(key, "in llmd");
    }
    changed.stacks
}

private fn refuse_idle(key, place) {
    fail(`${key} has no effect ${place}, so its points would all measure the same`, #{ kind: "unknown_key" });
}

private fn with_load(stack, load) {
    stack.harness.profile = load.remove("profile") ?? stack.harness.profile;
    stack.harness.overrides += load;
    stack
}

private fn checked(stack) {
    check::workload_only(stack);
    stack
}

private fn each_alone(changes, check) {
    for key in keys(changes) {
        attempt(|| check.call(changes.filter(|other| other == key)));
    }
}

// Returns the `value`, or else the `fault`.
private fn attempt(work) {
    try {
        return #{ value: work.call() };
    } catch (error) {
        if error.get("kind") == "unknown_key" {
            throw error;
        }
        return #{ fault: error.message };
    }
}

private fn as_file_name(text) {
    let plain = masked(text).to_chars().map(|letter| if letter.to_lower() in "abcdefghijklmnopqrstuvwxyz0123456789._-" { letter } else { '-' });
    let name = plain.join("");
    if name == text && name.len() in 1..=100 && !name.starts_with(".") {
        return name;
    }
    // Texts that differ must not become one name.
    `${if name.starts_with(".") { "_" } else { "" }}${name.sub_string(0, 90)}-${(random_fraction(text) * 1e6).to_int()}`
}
