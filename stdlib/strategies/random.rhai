//! Seeded random choice, never the same twice. A parameter is a list, or a range with `low`, `high` and optionally `log`.

const DRAWS = 200;

fn count(task) {
    draw(task, 0); // throws on a parameter that is neither
    task.trials ?? 10
}

fn next(task, trials) {
    for attempt in 0..global::DRAWS {
        let settings = draw(task, trials.len() * global::DRAWS + attempt);
        if trials.all(|trial| trial.settings != settings) {
            return settings;
        }
    }
}

private fn draw(task, number) {
    let settings = #{};
    for name in keys(task.parameters) {
        settings[name] = pick(name, task.parameters[name], random_fraction(`${task.seed} ${number} ${name}`));
    }
    settings
}

private fn pick(name, values, fraction) {
    if type_of(values) == "array" && !values.is_empty() {
        return values[(fraction * values.len()).to_int()];
    }
    let bounds = if type_of(values) == "map" { [values.get("low"), values.get("high")] } else { [()] };
    let is_log = type_of(values) == "map" && values.get("log") == true;
    if bounds.some(|bound| type_of(bound) !in ["i64", "f64"]) || bounds[0] > bounds[1] || (is_log && bounds[0] <= 0) {
        fail(`${name} must be a list of values, or a range from low to high`, #{ kind: "input" });
    }
    let is_whole = bounds.all(|bound| type_of(bound) == "i64");
    let low = bounds[0] * 1.0;
    let high = bounds[1] + if is_whole { 1.0 } else { 0.0 };
    let value = if is_log { low * (high / low) ** fraction } else { low + (high - low) * fraction };
    if is_whole { value.to_int() } else { (value * 1e4).round() / 1e4 }
}
