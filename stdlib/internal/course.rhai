//! A run in which the servers may change on purpose, by planned events or by an autoscaler. What happens is written to
//! logs/course.jsonl as it does, and the verdict is drawn from that. docs/how-to/run-a-drill.md has the rules.
import "internal/autoscaler" as autoscaler;
import "internal/drill" as drill;
import "internal/serving/pods" as pods;
import "internal/serving/workload" as workload;
import "stacks" as stacks;

// The load's first line reaches llmd within this time. A greater gap is one between the two clocks.
const RELAY_MS = 1000;

/// Calls `measure`, while the events are done and the serving pods are watched.
fn follow(stack, endpoint, dir, servers, measure) {
    let is_watched = stacks::on_cluster(stack) && "pods" in servers.endpoint;
    let is_autoscaled = is_watched && (autoscaler::is_wanted(stack) || workload::is_autoscaled(cluster(stack), servers.endpoint));
    if stack.events.is_empty() && !is_autoscaled {
        return measure.call();
    }
    let may_scale = is_autoscaled || stack.events.some(|event| event["do"] == "scale");
    let watched = servers.endpoint;
    write_text(path(dir), json_text(#{ kind: "opened", ms: now().unix_ms, may_scale: may_scale }) + "\n");
    alongside(|| if is_watched { watch_pods(stack, watched, dir) }, || alongside(|| perform_all(stack, endpoint, dir), measure));
}

/// For a runner that has seen the first stage begin.
fn note_start(dir) {
    if path_exists(path(dir)) {
        note(dir, #{ kind: "began" });
    }
}

/// Gives the summary in `dir` its events and its servers' number. Returns the `findings`, the pods that are `excused`,
/// those that were `lost` otherwise, and whether the servers `may_scale`.
fn settle(stack, dir) {
    let entries = if path_exists(path(dir)) { read(dir) } else { [] };
    let of_kind = |kind| entries.filter(|entry| entry.kind == kind);
    let done = of_kind.call("done");
    let may_scale = entries.get(0)?.may_scale ?? false;
    if !entries.is_empty() {
        let zero = zero_ms(read_json(`${dir}/summary.json`), of_kind.call("began").get(0));
        let timed = |entry| entry + #{ at_s: (entry.ms - zero) / 1000.0 };
        done.sort(|a, b| a.ms - b.ms);
        note_course(dir, done.map(timed), of_kind.call("fleet").map(timed));
    }
    let faults = of_kind.call("fault");
    let findings = faults.map(|entry| #{ problem: entry.problem });
    for (event, number) in stack.events {
        if (done + faults).all(|entry| entry.get("number") != number) {
            findings.push(#{ problem: `The event ${event["do"]} at ${event.at} was not done before the load ended.` });
        }
    }
    let left = of_kind.call("left");
    let planned = done.reduce(|names, entry| names + entry.pods, []);
    let is_excused = |entry| entry.pod in planned || (may_scale && entry.is_surplus);
    #{
        findings: findings,
        may_scale: may_scale,
        excused: planned + left.filter(is_excused).map(|entry| entry.pod),
        lost: left.filter(|entry| !is_excused.call(entry)).map(|entry| #{ pod: entry.pod, at: entry.time }),
    }
}

// The start of the run, by this machine's clock.
private fn zero_ms(summary, began) {
    let started = (unix_seconds(summary.started) * 1000.0).to_int();
    let first_ms = ((summary.stages.get(0)?.get("start_s") ?? 0.0) * 1000.0).to_int();
    if began == () || began.ms - first_ms - started in 0..global::RELAY_MS { started } else { began.ms - first_ms }
}

private fn perform_all(stack, endpoint, dir) {
    if stack.events.is_empty() {
        return;
    }
    let began = await_start(stack, dir);
    // Each has a thread, so that a slow one does not make the next late.
    parallel(stack.events.map(|event, number| #{ event: event, number: number }), |planned| {
        let event = planned.event;
        sleep(max(0.0, seconds(event.at) - (now().unix_ms - began) / 1000.0));
        let entry = #{ kind: "done", number: planned.number, "do": event["do"], ms: now().unix_ms };
        try {
            drill::perform(stack, endpoint, event, |names| note(dir, entry + #{ pods: names }));
        } catch (error) {
            let cause = if type_of(error) == "map" && "message" in error { error.message } else { error };
            note(dir, entry + #{ kind: "fault", problem: `The event ${event["do"]} at ${event.at} failed: ${cause}.` });
        }
    }, #{ limit: 256 });
}

private fn await_start(stack, dir) {
    let readings = `${dir}/metrics.jsonl`;
    loop {
        // A load in this process writes its first reading of the servers just before its first request.
        if !stacks::on_cluster(stack) && path_exists(readings) && read_text(readings) != "" {
            return now().unix_ms;
        }
        let began = read(dir).find(|entry| entry.kind == "began");
        if began != () {
            return began.ms;
        }
        sleep("20ms");
    }
}

private fn watch_pods(stack, endpoint, dir) {
    let k = cluster(stack);
    let place = pods::place(k, endpoint);
    let before = [];
    try {
        let keepers = workload::all_of(place, pods::all(k, endpoint)).map(|object| workload::target(object));
        place.watch("pods", endpoint.pods, |found| {
            let present = pods::without_strangers(k, endpoint, found).filter(|pod| pod.status.phase in ["Pending", "Running"]);
            let staying = present.filter(|pod| "deletionTimestamp" !in pod.metadata).map(|pod| pod.metadata);
            let ready = present.filter(|pod| pods::ready_since(pod) != ());
            note(dir, #{ kind: "fleet", pods: staying.len(), ready: ready.len(), gpus: present.reduce(|sum, pod| sum + held_gpus(pod), 0) });
            let gone = before.filter(|old| staying.all(|pod| pod.uid != old.uid));
            if !gone.is_empty() {
                let wanted = keepers.reduce(|sum, target| sum + workload::wanted_pods(place.get(target)), 0);
                for (pod, index) in gone {
                    note(dir, #{ kind: "left", pod: pod.name, time: now().text, is_surplus: before.len() - index > wanted });
                }
            }
            before = staying;
        });
    } catch (error) {
        note(dir, #{ kind: "fault", problem: `The serving pods could not be watched: ${error.message}.` });
    }
}

private fn note(dir, entry) {
    append_text(path(dir), json_text(#{ ms: now().unix_ms } + entry) + "\n");
}

// A last line with no end is still being written.
private fn read(dir) {
    let lines = read_text(path(dir)).split("\n");
    lines.pop();
    lines.map(|line| from_yaml(line))
}

private fn path(dir) {
    `${dir}/logs/course.jsonl`
}
