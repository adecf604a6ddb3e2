//! Saves what an engineer would collect by hand under diagnostics/, with the likely cause first in summary.txt.
import "internal/crashes" as crashes;
import "internal/snapshot" as snapshot;
import "results" as results;
import "stacks" as stacks;

const RECENT_EVENTS = 60;
const LOW_DISK = 0.1;

/// Writes diagnostics/ in the results folder, and says the likely cause.
fn phase(stack) {
    if flags().dry_run {
        return;
    }
    stacks::open_phase("Diagnose", stack);
    let dir = `${results_folder(stack)}/diagnostics`;
    let pods = snapshot::save(stack, dir);

    let sections = if stacks::on_cluster(stack) {
        let k = cluster(stack);
        let since = started(stack);
        [
            section("Pods", || pod_section(stack, pods, dir, since)),
            section("Claims", || claim_section(k)),
            section("Nodes", || node_section(k, pods)),
            section("Recent events", || event_section(k, pods)),
        ]
    } else {
        [section("Server", || process_section(stack))]
    };
    let load = section("Load", || load_section(stack));
    sections.push(load);
    let causes = sections.reduce(|all, section| all + section.causes, []);
    // With a sound stack, such as one that missed an SLO, the run's own verdict is all there is to say.
    let likely = causes.get(0) ?? load.get("problem");
    let parts = [`Likely cause: ${likely ?? "none found; see the model's log under logs/"}`];
    parts += causes.extract(1).map(|cause| `Also: ${cause}`);
    for section in sections {
        parts += ["", section.title, section.text];
    }
    write_text(`${dir}/summary.txt`, parts.join("\n") + "\n");
    if !causes.is_empty() {
        info(`likely cause: ${causes[0].split("\n")[0]}`);
    }
    info(`diagnostics: ${dir}`);
}

// In Unix seconds, whole like a pod's times. A script that keeps no record of its run has no known start.
private fn started(stack) {
    let record = `${results_folder(stack)}/run.json`;
    if path_exists(record) { unix_seconds(read_json(record).started).floor() } else { 0 }
}

// Rights often stop at the namespace, and one section that cannot be read must not cost the others.
private fn section(title, collect) {
    try {
        return collect.call() + #{ title: title };
    } catch (error) {
        return #{ title: title, text: `could not check: ${error.message}`, causes: [] };
    }
}

private fn load_section(stack) {
    let problems = results::outcome(results_folder(stack)).summary?.problems ?? [];
    #{ text: if problems.is_empty() { "No problem was recorded." } else { problems.join("\n") }, causes: [], problem: problems.get(0) }
}

private fn process_section(stack) {
    let crash = crashes::of_process(stack);
    #{ text: "Its log is under logs/.", causes: if crash == () { [] } else { [worded(crash)] } }
}

// What a server says of its own death comes before the state of any pod.
private fn pod_section(stack, pods, dir, since) {
    let k = cluster(stack);
    let errors = [];
    let states = [];
    for pod in pods {
        let name = pod.metadata.name;
        let crash = crashes::of_pod(stack, pod, since);
        let problem = if !has_done_its_work(pod) { pod_problem(pod) };
        if crash?.message != () {
            errors.push(worded(crash));
        } else if crash != () {
            states.push(([problem ?? crash.where] + crash.more).join(", after it logged: "));
        } else if problem != () {
            states.push(if name in problem { problem } else { `pod ${name}: ${problem}` });
        }
        if crash != () || problem != () || pod.status.phase !in ["Running", "Succeeded"] {
            write_text(`${dir}/describe/${name}.yaml`, to_yaml(#{ pod: pod, events: k.events(`pod/${name}`) }));
        }
    }
    #{ text: snapshot::pod_table(pods), causes: errors + states }
}

private fn worded(crash) {
    ([crash.message] + crash.more + [crash.get("where")]).filter(|line| line != ()).join("\n  ")
}

// Such as a load pod, which is not Ready while it only keeps its results.
private fn has_done_its_work(pod) {
    let codes = (pod.status.get("containerStatuses") ?? []).map(|status| status.state.get("terminated")?.exitCode);
    pod.spec.restartPolicy == "Never" && 0 in codes && codes.all(|code| code in [0, ()])
}

private fn claim_section(k) {
    let claims = k.list("persistentvolumeclaims");
    let rows = claims.map(|claim| [
        claim.metadata.name,
        claim.status.phase,
        claim.spec.get("storageClassName") ?? "",
        claim.spec.accessModes.join(","),
        claim.spec.resources.requests.storage,
    ]);
    let unbound = claims.filter(|claim| claim.status.phase != "Bound" && `used-by.llmd/${k.stack_id}` in (claim.metadata.get("labels") ?? #{}));
    #{
        text: table(["claim", "phase", "class", "access", "size"], rows),
        causes: unbound.map(|claim| `claim ${claim.metadata.name} is ${claim.status.phase}`),
    }
}

private fn node_section(k, pods) {
    let names = pods.map(|pod| pod.spec.get("nodeName")).filter(|name| name != ());
    names.sort();
    names.dedup();

    let rows = [];
    let causes = [];
    for name in names {
        // Every condition but Ready names a kind of trouble.
        let troubles = k.get(`node/${name}`).status.conditions
            .filter(|condition| condition.type in ["Ready", "DiskPressure", "MemoryPressure", "PIDPressure"])
            .filter(|condition| (condition.type == "Ready") != (condition.status == "True"))
            .map(|condition| `${condition.type}=${condition.status}`);
        causes += troubles.map(|trouble| `node ${name} reports ${trouble}`);

        let free = "could not check";
        try {
            let disk = k.get_raw(`/api/v1/nodes/${name}/proxy/stats/summary`).node.fs;
            free = `${disk.availableBytes >> 30} of ${disk.capacityBytes >> 30} GiB`;
            if disk.availableBytes < disk.capacityBytes * global::LOW_DISK {
                causes.push(`node ${name} has only ${free} of disk free`);
            }
        } catch (error) {
            free += `: ${error.message}`;
        }
        rows.push([name, if troubles.is_empty() { "healthy" } else { troubles.join(",") }, free]);
    }
    #{ text: table(["node", "state", "disk free"], rows), causes: causes }
}

// Others' events are not for this stack's results.
private fn event_section(k, pods) {
    let names = pods.map(|pod| pod.metadata.name);
    let is_own = |name| name in names || k.stack_id.split("-")[-1] in name;
    let rows = k.list("events").filter(|event| {
        event.involvedObject.get("kind") == "PersistentVolumeClaim" || is_own.call(event.involvedObject.get("name") ?? "")
    }).map(|event| [
        event.get("lastTimestamp") ?? event.get("eventTime") ?? event.metadata.creationTimestamp,
        event.get("type") ?? "",
        `${event.involvedObject.get("kind")}/${event.involvedObject.get("name")}`,
        `${event.get("reason")}: ${event.get("message")}`,
    ]);
    rows.sort(|a, b| if a[0] < b[0] { -1 } else if a[0] > b[0] { 1 } else { 0 });
    #{ text: table(["time", "type", "object", "what"], rows.extract(-global::RECENT_EVENTS)), causes: [] }
}
