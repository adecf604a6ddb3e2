//! experiment.json: the points of an experiment, a tuning or a search, and how each ended.
//! It is saved at every change, so that `--resume` can go on from it.
import "phases/upload" as upload;
import "results" as results;

/// Starts the folder, or takes up the one that `--resume` names. Closes it when the caller's scope ends.
fn open(kind, name, stack) {
    let book = if flags().resume == () {
        #{ format: 1, kind: kind, name: name, started: now().text, points: [], dir: results_folder(stack) }
    } else {
        resumed(kind, stack)
    };
    book.status = "running";
    save(book);
    if !flags().dry_run {
        let dir = book.dir;
        defer(|| info(`results: ${dir}`));
        defer(|| upload::phase(stack, dir));
        defer(|| results::report(dir));
        on_success(|| close(dir, "passed"));
        on_failure(|error| close(dir, "failed"));
    }
    book
}

/// A folder's experiment.json, with the folder as `dir`.
fn read(dir) {
    read_json(`${dir}/experiment.json`) + #{ dir: dir }
}

/// Writes what `read` gave back to its folder.
fn save(book) {
    write_json(`${book.dir}/experiment.json`, book.filter(|key| key != "dir"));
}

/// Adds these fields to the point of that name, which may be new.
fn note(dir, name, fields) {
    let book = read(dir);
    let index = book.points.index_of(|point| point.name == name);
    if index < 0 {
        book.points.push(#{ name: name, dir: `points/${name}` } + fields);
    } else {
        book.points[index] += fields;
    }
    save(book);
}

private fn resumed(kind, stack) {
    let dir = if flags().resume == "" { latest_results(stack) } else { flags().resume };
    if dir == () || !path_exists(`${dir}/experiment.json`) {
        fail(`${dir ?? "the workspace"} holds no ${kind} to resume`, #{ kind: "input", hint: "name its folder: --resume DIR" });
    }
    let book = read(dir);
    if book.format != 1 || book.kind != kind {
        fail(`${dir} holds a ${book.kind} of format ${book.format}, not a ${kind} of format 1`, #{ kind: "input" });
    }
    book
}

private fn close(dir, status) {
    save(read(dir) + #{ status: status, ended: now().text });
}
