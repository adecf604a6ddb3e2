//! Measures points in order. Those that differ only in their load share one deployment.
import "cycle" as cycle;
import "figures" as figures;
import "internal/ledger" as ledger;
import "internal/sweep/points" as recipes;
import "phases" as phases;
import "results" as results;
import "serving" as serving;

/// Measures those that the ledger in `dir` does not have as finished.
/// The policy has `deploy`, `reset_caches`, `attempts`, `stop_on_error` and `leave_up`; and `more`, how many points will follow, or ().
fn measure(dir, points, policy) {
    let queue = enter(dir, points, policy);
    let vacate = || if policy.deploy { vacate(dir, points) };
    while !queue.is_empty() {
        vacate.call();
        let wanted = queue[0].deployment;
        let count = queue.index_of(|point| point.deployment != wanted);
        let ended = serve(dir, if count < 0 { queue } else { queue.extract(0, count) }, policy);
        queue.drain(0, ended.served);

        let last = ended.last;
        if ended.failed && last.attempts > 1 {
            ledger::note(dir, [#{ name: last.name, status: "pending" }]);
            queue.insert(0, last + #{ attempts: last.attempts - 1 });
        } else if ended.failed && policy.stop_on_error {
            break;
        }
    }
    if !policy.leave_up {
        vacate.call();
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
    let finished = #{};
    for entry in ledger::read(dir).points.filter(|entry| entry.status != "pending") {
        finished[entry.name] = entry.fingerprint;
    }
    let entries = [];
    let queue = [];
    for point in points {
        let mark = point.get("fingerprint") ?? recipes::fingerprint(point.settings);
        if point.name in finished {
            if finished[point.name] != mark {
                fail(`the point ${point.name} was measured with other settings`, #{
                    kind: "input",
                    hint: "resume with the same spec, flags and file, or start afresh without --resume",
                });
            }
            continue;
        }
        let status = if "fault" in point { "failed" } else { "pending" };
        entries.push(point.filter(|key| key in ["name", "setup", "settings"]) + #{ fingerprint: mark, status: status, reason: point.get("fault") });
        if status == "pending" {
            queue.push(point + #{ attempts: policy.attempts });
        }
    }
    ledger::note(dir, entries);
    queue
}

// Tears down what a killed process or --skip-teardown left up, which need not be the next point's stack.
private fn vacate(dir, points) {
    let name = ledger::read(dir).get("deployed");
    let point = if name != () { points.find(|point| point.name == name && "fault" !in point) };
    if point != () {
        phases::teardown(recipes::stack_of(point));
        ledger::amend(dir, #{ deployed: () });
    }
}

// Returns how many points it `served`, the `last` of them, and whether that `failed`.
// A failure ends the group, so that the next point gets a fresh stack.
private fn serve(dir, group, policy) {
    for folder in group.map(|point| folder_of(dir, point)).filter(|folder| path_exists(folder)) {
        move_path(folder, `${folder}.abandoned-${random_id()}`);
    }
    let ended = #{ served: 0 };
    let since = now().unix_ms;
    let work = |endpoint| {
        for point in group {
            announce(dir, point, policy);
            let stack = stack_in(dir, point);
            let reason = try_point(stack, endpoint, policy);
            let status = if reason == () { "passed" } else { "failed" };
            ledger::note(dir, [#{ name: point.name, status: status, reason: reason, seconds: (now().unix_ms - since) / 1000.0 }]);
            since = now().unix_ms;
            ended = #{ served: ended.served + 1, last: point, failed: reason != () };
            if ended.failed && (point.attempts > 1 || policy.stop_on_error || !server_was_sound(stack)) {
                break;
            }
        }
    };
    let first = stack_in(dir, group[0]);
    if !policy.deploy {
        work.call(phases::endpoint(first));
        return ended;
    }
    ledger::amend(dir, #{ deployed: group[0].name });
    ledger::count_standup(dir);
    try {
        cycle::with_stack(first, work);
    } catch (error) {
        // After a point has run, this is a teardown that failed, and the GPUs may still be held.
        if ended.served > 0 {
            throw error;
        }
        warn(error.message);
        // If this throws too, the cluster or another holder is to blame, and the points stay for --resume.
        phases::clear(first);
        ended = give_up(dir, group, error);
    }
    if !policy.leave_up {
        ledger::amend(dir, #{ deployed: () });
    }
    ended
}

// A point is uploaded with its experiment's folder.
private fn stack_in(dir, point) {
    recipes::stack_of(point) + #{ folder: folder_of(dir, point), output: "local" }
}

private fn folder_of(dir, point) {
    `${dir}/points/${point.name}`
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
    let status = if "does_not_fit" in error { "skipped" } else { "failed" };
    ledger::note(dir, group.map(|point| #{ name: point.name, status: status, reason: error.message }));
    if status == "failed" {
        try {
            scope(|| {
                results::record(stack_in(dir, group[0]));
                throw error;
            });
        } catch { /* the folder now says why it failed */ }
    }
    #{ served: group.len(), last: group[-1] + #{ attempts: 1 }, failed: status == "failed" }
}

private fn announce(dir, point, policy) {
    if policy.more == () {
        return heading(`Trial ${point.name}`);
    }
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
