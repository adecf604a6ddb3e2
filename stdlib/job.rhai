//! A load's life in the cluster. The stack's record remembers it, so any later process can take it up.
import "job/admission" as admission;
import "job/manifest" as job;
import "job/pods" as pods;
import "server/checks" as checks;
import "server/token" as token;
import "serving/replicas" as replicas;
import "stacks" as stacks;
import "timing" as timing;

// The finished stages are copied again only after this many times what the last copy took.
const COPY_PAUSE = 5;

/// The Job, as `kind/name`.
fn target(stack) {
    job::target(stack)
}

/// What a teardown must spare for the results to be collected later.
fn holders(stack) {
    ["job", "configmap", "secret"].map(|kind| `${kind}/${job::name(stack)}`)
}

/// As `loads::pending`, with `pods` and `detached` too.
fn pending(stack) {
    let k = job::place(stack);
    let load = k.recall("load");
    let found = if load != () { k.find(target(stack)) };
    if found == () {
        return;
    }
    learn_secrets(k, stack);
    let note = admission::read_note(k, found);
    // Keys that are newer than the load get their present values. The note has only the token's mask.
    note.stack = stack.filter(|key| key !in ["folder", "place"]) + note.stack;
    note.stack.harness = stack.harness + note.stack.harness;
    note.stack.huggingface = stack.huggingface + note.stack.huggingface + #{ token: stack.huggingface.token };
    load + note + #{ holders: holders(stack) }
}

/// Whether a pending load is still being sent.
fn is_running(stack, load) {
    let k = job::place(stack);
    load.pods.some(|name| pods::is_running(k, name))
}

/// Call `loads::make_room` first. Returns once the load is on its way to the census of `servers`.
fn start(stack, endpoint, servers) {
    start(stack, endpoint, servers, flags().detach)
}

/// The same, saying whether the load is to go on with no process watching.
fn start(stack, endpoint, servers, detached) {
    import stacks::harness(stack) as harness;
    let input = temp_folder();
    harness::pack(stack, endpoint, input);

    scope(|| {
        defer(|| remove_path(input));
        on_failure(|error| discard(stack));
        let k = admission::provide(stack, endpoint);
        let names = pods::names(k, stack);
        let keepers = names.map(|name| pods::keep(k, name));
        for pod in keepers {
            pod.copy_to(input, job::INPUT);
        }
        admission::note(k, stack, servers);
        admission::make_lasting(k, stack);
        cluster(stack).hold(timing::longest(stack));
        let commands = harness::commands(stack, keepers);
        k.remember("load", #{ pods: names, started: now().text, detached: detached });
        for (name, index) in names {
            pods::start(k, name, commands[index]);
        }
    });
    info(`sending load from ${target(stack)} to ${endpoint.url}`);
}

/// Shows the load's progress until it ends. Returns what went wrong in its pods, as an array.
/// Unless `dir` is (), each finished stage is copied there, so that it outlasts a lost pod.
fn wait(stack, dir) {
    let k = job::place(stack);
    let names = k.recall("load").pods;
    let timeout = stack.harness.waitTimeout;
    if pods::is_running(k, names[0]) {
        let copied = #{ stage: "1", not_before: 0 };
        let show = |line| {
            let words = line.split(" ");
            if dir != () && words[0] == "stage" && words.get(2) == "of" && words[1] != copied.stage && now().unix_ms >= copied.not_before {
                copied = #{ stage: words[1], not_before: copy_so_far(k, names, dir) };
            }
            status(line);
        };
        try {
            alongside(|| relay_replicas(stack), || pods::load(k, names[0]).follow_logs(show, #{ timeout: timeout }));
        } catch (error) {
            // The load does not need its log followed.
            if error.get("kind") == "timeout" {
                fail(`the load did not end within ${timeout} s`, #{ kind: "timeout", hint: "raise harness.waitTimeout" });
            }
        }
    }
    names.map(|name| pods::wait(k, name, timeout)).filter(|fault| fault != ())
}

/// Waits for the load, and leaves what it measured in `dir` however it ends.
fn finish(stack, dir) {
    scope(|| {
        defer(|| collect(stack, dir));
        let faults = wait(stack, dir);
        if !faults.is_empty() {
            fail(faults.join("; "), #{ detail: last_words(stack), hint: `what it left is in ${dir}` });
        }
    });
}

/// Removes what the load left in a namespace of its own, if it has one, but for the objects `spared`.
fn vacate(stack, spared) {
    admission::vacate(stack, spared);
}

/// Stops the load and copies it to `dir`. The Job goes only once every pod's results are safe here, or lost.
fn collect(stack, dir) {
    let k = job::place(stack);
    let load = pending(stack) ?? k.recall("load") + #{ stack: stack };
    let shards = load.pods.map(|name, index| `${dir}/shards/${index}`);
    let stranded = [];
    for (name, index) in load.pods {
        try {
            pods::stop(k, name);
            copy_results(k, name, shards[index]);
            pods::load(k, name).save_logs(`${dir}/logs/load-${name}-load.log`);
        } catch (error) {
            warn(`could not collect pod ${name}: ${error.message}`);
            if !pods::is_lost(k, name) {
                stranded.push(name);
            }
        }
    }

    if !stranded.is_empty() {
        fail(`the results of ${stranded.join(", ")} are still in the cluster`, #{
            hint: `they stay for a day; get them with: ${stacks::command_for("fetch", stack)}`,
        });
    }

    import stacks::harness(load.stack) as harness;
    scope(|| {
        defer(|| discard(stack));
        harness::summarise(load.stack, shards, dir);
    });
}

// The load pods may not ask the cluster, so they are told when a serving pod comes or goes.
private fn relay_replicas(stack) {
    let load = pending(stack);
    let known = load.servers.get("audit")?.replicas;
    if known != () && "pods" in load.servers.endpoint {
        let k = job::place(stack);
        replicas::follow(cluster(stack), load.servers.endpoint, known, |text| {
            parallel(load.pods, |name| pods::put(k, name, `${job::INPUT}/replicas.json`, text));
        });
    }
}

// What has been read is masked from then on, even by a process that was not given it.
private fn learn_secrets(k, stack) {
    token::learn(k, stack);
    if k.recall("load-secret") != () {
        checks::if_allowed("the load's Secret", || k.secret(job::name(stack)));
    }
}

// Returns the time before which the next copy is not worth its cost.
private fn copy_so_far(k, names, dir) {
    let began = now().unix_ms;
    try {
        parallel(names, |name| copy_results(k, name, `${dir}/shards/${names.index_of(name)}`));
    } catch (error) {
        warn(`could not copy the finished stages: ${error.message}`);
    }
    now().unix_ms + global::COPY_PAUSE * max(0, now().unix_ms - began - 1000)
}

private fn copy_results(k, name, local) {
    pods::keep(k, name).copy_from(job::RESULTS, local);
    mask_files(local);
}

private fn discard(stack) {
    admission::discard(job::place(stack), stack);
    cluster(stack).hold(());
}

private fn last_words(stack) {
    let k = job::place(stack);
    let present = k.recall("load").pods.filter(|name| !pods::is_lost(k, name));
    present.map(|name| pods::load(k, name).logs(#{ tail: 10 })).join("")
}
