//! experiment.json: the points of an experiment, a tuning or a search, and how each ended.
//! It is saved at every change, so that `--resume` can go on from it.
import "internal/run_folder" as run_folder;
import "phases/upload" as upload;

/// Starts the folder, or takes up the one that `resume` names, which is "" for the latest. Closes it when the caller's scope ends.
fn open(kind, name, stack, resume) {
    let book = if resume == () {
        #{ format: 1, kind: kind, name: name, started: now().text, points: [], dir: fresh_folder(stack) }
    } else {
        resumed(kind, stack, resume)
    };
    if !is_dry_run() {
        lock_folder(book.dir);
    }
    book = book.filter(|key| key !in ["ended", "error"]) + #{ status: "running" };
    save(book);
    if !is_dry_run() {
        let dir = book.dir;
        defer(|| info(`results: ${dir}`));
        defer(|| upload::phase(stack, dir));
        defer(|| run_folder::report(dir));
        on_success(|| close(dir, #{ status: "passed" }));
        on_failure(|error| close(dir, #{ status: "failed", error: error.message }));
    }
    book
}

/// A folder's experiment.json, with the folder as `dir`.
fn read(dir) {
    read_json(`${dir}/experiment.json`) + #{ dir: dir }
}

/// Sets these fields of the whole.
fn amend(dir, fields) {
    save(read(dir) + fields);
}

fn count_standup(dir) {
    amend(dir, #{ standups: (read(dir).get("standups") ?? 0) + 1 });
}

/// Adds each entry's fields to the point of its `name`, which may be new.
fn note(dir, entries) {
    let book = read(dir);
    let places = #{};
    for (point, index) in book.points {
        places[point.name] = index;
    }
    for entry in entries {
        if entry.name in places {
            book.points[places[entry.name]] += entry;
        } else {
            book.points.push(entry + #{ dir: `points/${entry.name}` });
        }
    }
    save(book);
}

private fn save(book) {
    let dir = book.remove("dir");
    write_json(`${dir}/experiment.json`, book);
}

// A script may search one stack several times.
private fn fresh_folder(stack) {
    let dir = results_folder(stack);
    if path_exists(`${dir}/experiment.json`) { results_folder(stack, #{ separate: true }) } else { dir }
}

private fn resumed(kind, stack, resume) {
    let dir = if resume == "" { latest_results(stack) } else { resume };
    if dir == () || !path_exists(`${dir}/experiment.json`) {
        fail(`${dir ?? "the workspace"} holds no ${kind} to resume`, #{ kind: "input", hint: "name its folder: --resume DIR" });
    }
    let book = read(dir);
    if book.format != 1 || book.kind != kind {
        fail(`${dir} was made by ${book.kind} in format ${book.format}, not by ${kind} in format 1`, #{ kind: "input" });
    }
    book
}

private fn close(dir, outcome) {
    amend(dir, outcome + #{ ended: now().text });
}
