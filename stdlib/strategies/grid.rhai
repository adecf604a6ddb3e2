//! Every combination of the parameters' lists.
import "internal/sweep/points" as points;

/// The most trials that it will ask for.
fn count(task) {
    let size = points::grid(task.parameters).len();
    if size > (task.trials ?? size) {
        fail(`the grid has ${size} points, and trials is ${task.trials}`, #{ kind: "input", hint: "raise trials, or use strategy: random" });
    }
    size
}

/// The next settings, or () when done. Each trial so far has `settings` and `score`: lower is better, () failed.
fn next(task, trials) {
    points::grid(task.parameters).get(trials.len())
}
