//! Measures points in order. Those that differ only in their load share one deployment.
import "cycle" as cycle;
import "figures" as figures;
import "ledger" as ledger;
import "phases" as phases;
import "results" as results;
import "serving" as serving;

/// Measures those that the ledger in `dir` does not have as finished.
/// The policy has `deploy`, `reset_caches`, `attempts` and `stop_on_error`; and `more`, how many points will follow.
fn measure(dir, points, policy) {
    let queue = enter(dir, points, policy);
    while !queue.is_empty() {
        let wanted = deployment(queue[0].stack);
        let count = queue.index_of(|point| deployment(point.stack) != wanted);
        let group = if count < 0 { queue } else { queue.extract(0, count) };
        let failed = ();
        let served = serve(dir, group, policy, |point| failed = point);
        queue = queue.extract(served);

        if failed?.attempts > 1 {
            failed.attempts -= 1;
            ledger::note(dir, failed.name, #{ status: "pending" });
            queue.insert(0, failed);
        } else if policy.stop_on_error && ledger::read(dir).points.some(|point| point.status == "failed") {
            return;
        }
    }
}

/// A point's entry in the ledger, with its `summary` or ().
fn outcome(dir, name) {
    with_summary(dir, ledger::read(dir).points.find(|point| point.name == name))
}

fn show(dir) {
    let points = ledger::read(dir).points.map(|point| with_summary(dir, point));
    print(figures::side_by_side(points));
    for point in points.filter(|point| point.get("reason") != ()) {
        print(`${point.name} ${point.status}: ${point.reason}`);
    }
}

/// For a dry run.
fn list(points) {
    print(table(["point", "settings", ""], points.map(|point| [point.name, json_text(point.settings), point.get("fault") ?? ""])));
}

private fn with_summary(dir, point) {
    point + #{ summary: results::outcome(`${dir}/${point.dir}`).summary }
}

// Returns the points that are still to do.
private fn enter(dir, points, policy) {
    let earlier = ledger::read(dir).points;
    let queue = [];
    for point in points {
        let mark = `${random_fraction(json_text(point.get("stack") ?? point.settings))}`;
        let entry = earlier.find(|entry| entry.name == point.name);
        if entry != () && entry.status != "pending" {
            if entry.fingerprint != mark {
                fail(`the point ${point.name} was measured with other settings`, #{
                    kind: "input",
                    hint: "resume with the same spec, flags and file, or start afresh without --resume",
                });
            }
            continue;
        }
        let status = if "fault" in point { "failed" } else { "pending" };
        ledger::note(dir, point.name, #{ settings: point.settings, fingerprint: mark, status: status, reason: point.get("fault") });
        if status == "pending" {
            point.stack.folder = `${dir}/points/${point.name}`;
            queue.push(point + #{ attempts: policy.attempts });
        }
    }
    queue
}

private fn deployment(stack) {
    json_text(stack.filter(|key| key !in ["harness", "description", "folder"]))
}

// Returns how many points of the group it dealt with. A failure ends the group, so that the next point gets a fresh stack.
private fn serve(dir, group, policy, on_failed) {
    for folder in group.map(|point| point.stack.folder).filter(|folder| path_exists(folder)) {
        move_path(folder, `${folder}.abandoned-${random_id()}`);
    }
    let served = 0;
    let since = now().unix_ms;
    let work = |endpoint| {
        for point in group {
            served += 1;
            announce(dir, point, policy);
            let reason = try_point(point.stack, endpoint, policy);
            let status = if reason == () { "passed" } else { "failed" };
            ledger::note(dir, point.name, #{ status: status, reason: reason, seconds: (now().unix_ms - since) / 1000.0 });
            since = now().unix_ms;
            if reason != () {
                on_failed.call(point);
                if point.attempts > 1 || policy.stop_on_error || !server_was_sound(point.stack) {
                    break;
                }
            }
        }
    };
    let first = group[0].stack;
    try {
        if policy.deploy { cycle::with_stack(first, work) } else { work.call(phases::endpoint(first)) };
    } catch (error) {
        // After a point has run, this is a teardown that failed, and the GPUs may still be held.
        if served > 0 {
            throw error;
        }
        give_up(dir, group, error);
        served = group.len();
    }
    served
}

// Returns why it failed, or ().
private fn try_point(stack, endpoint, policy) {
    try {
        scope(|| {
            results::record(stack);
            on_failure(|error| phases::diagnose(stack));
            if policy.reset_caches {
                serving::reset_caches(stack, endpoint);
            }
            phases::run(stack, endpoint);
        });
    } catch (error) {
        warn(error.message);
        return error.message;
    }
    ()
}

// As when it only missed an SLO.
private fn server_was_sound(stack) {
    let summary = results::outcome(stack.folder).summary;
    summary != () && summary.complete && summary.requests.failed == 0 && "server_restarted" !in summary.flags
}

private fn give_up(dir, group, error) {
    warn(error.message);
    let status = if "does_not_fit" in error { "skipped" } else { "failed" };
    for point in group {
        ledger::note(dir, point.name, #{ status: status, reason: error.message });
    }
    if status == "failed" {
        try {
            scope(|| {
                results::record(group[0].stack);
                throw error;
            });
        } catch { /* the folder now says why it failed */ }
    }
}

private fn announce(dir, point, policy) {
    let points = ledger::read(dir).points;
    let left = points.filter(|entry| entry.status == "pending").len() + policy.more;
    let total = points.len() + policy.more;
    let times = points.map(|entry| entry.get("seconds")).filter(|seconds| seconds != ());
    let estimate = "";
    if !times.is_empty() {
        let seconds = (times.reduce(|sum, time| sum + time, 0.0) / times.len() * left).to_int();
        estimate = if seconds < 120 { `; about ${seconds} s left` } else { `; about ${seconds / 60} min left` };
    }
    heading(`Point ${total - left + 1} of ${total}: ${point.name}${estimate}`);
}
