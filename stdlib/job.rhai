//! A load's life in the cluster. The stack's record remembers it, so any later process can take it up.
import "job/manifest" as job;
import "job/pods" as pods;
import "openai" as openai;
import "server/checks" as checks;
import "server/token" as token;
import "serving/replicas" as replicas;
import "stacks" as stacks;

/// The Job, as `kind/name`.
fn target(stack) {
    `job/${job::name(stack)}`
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
    let notes = found.metadata.annotations;
    let then = from_yaml(notes["llmd/spec"]);
    // The annotation has only the token's mask.
    then.huggingface.token = stack.huggingface.token;
    load + #{ stack: then, servers: from_json(notes["llmd/servers"]), holders: [target(stack)] }
}

/// Whether a pending load is still being sent.
fn is_running(stack, load) {
    let k = job::place(stack);
    load.pods.some(|name| pods::is_running(k, name))
}

/// Call `loads::make_room` first. Returns once the load is on its way to the census of `servers`.
fn start(stack, endpoint, servers) {
    import stacks::harness(stack) as harness;
    discard(job::place(stack), stack); // one whose process was killed before any load began
    move_to_wanted_namespace(stack);
    let k = job::place(stack);
    let input = temp_folder();
    harness::pack(stack, endpoint, input);

    scope(|| {
        on_failure(|error| discard(k, stack));
        let manifest = job::manifest(with_secret(k, stack), endpoint, k.platform);
        manifest.metadata.annotations = #{ "llmd/spec": to_yaml(stack), "llmd/servers": json_text(servers) };
        k.apply(manifest);
        k.wait_ready(target(stack), #{ timeout: job::START_DEADLINE_SECONDS });

        let names = pods::names(k, stack);
        let keepers = names.map(|name| pods::keep(k, name));
        for pod in keepers {
            pod.copy_to(input, job::INPUT);
        }
        let commands = harness::commands(stack, keepers);
        k.remember("load", #{ pods: names, started: now().text, detached: flags().detach });
        for (name, index) in names {
            pods::start(k, name, commands[index]);
        }
    });
    info(`sending load from ${target(stack)} to ${endpoint.url}`);
}

/// Shows the load's progress until it ends. Returns what went wrong in its pods, as an array.
fn wait(stack) {
    let k = job::place(stack);
    let names = k.recall("load").pods;
    let timeout = stack.harness.waitTimeout;
    if pods::is_running(k, names[0]) {
        try {
            alongside(|| relay_replicas(stack), || pods::load(k, names[0]).follow_logs(|line| status(line), #{ timeout: timeout }));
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
        let faults = wait(stack);
        if !faults.is_empty() {
            fail(faults.join("; "), #{ detail: last_words(stack), hint: `what it left is in ${dir}` });
        }
    });
}

/// Removes what the load left in a namespace of its own, if it has one, but for the objects `spared`.
fn vacate(stack, spared) {
    if cluster(stack).recall("load-namespace") != () {
        job::place(stack).teardown(#{ spare: spared });
    }
}

/// Stops the load and copies it to `dir`. The Job goes only once every pod's results are safe here, or lost.
fn collect(stack, dir) {
    let k = job::place(stack);
    let load = pending(stack) ?? fail(`${target(stack)} was deleted, and its results with it`);
    let shards = load.pods.map(|name, index| `${dir}/shards/${index}`);
    let stranded = [];
    for (name, index) in load.pods {
        try {
            pods::stop(k, name);
            pods::keep(k, name).copy_from(job::RESULTS, shards[index]);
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
        defer(|| discard(k, stack));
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

// The stack, reading its token and forwarded variables from a Secret that goes with the Job.
private fn with_secret(k, stack) {
    let values = #{};
    // No pod reads these: they tell a later process what to mask.
    for (key, index) in openai::headers(stack).values().filter(|value| type_of(value) == "Secret") {
        values[`llmd.header-${index}`] = key;
    }
    for name in stack.harness.forwardEnv {
        values[name] = secret(env(name));
        stack.harness.extraEnvVars += #{ name: name, valueFrom: #{ secretKeyRef: #{ name: job::name(stack), key: name } } };
    }
    if job::needs(stack).hub_token {
        if token::secrets(stack).is_empty() {
            stack = token::adopt(k, stack);
        } else {
            stack.huggingface.secretName = job::name(stack);
            values += token::secrets(stack)[0].stringData;
        }
    }
    if !values.is_empty() {
        k.remember("load-secret", true);
        k.apply(#{ apiVersion: "v1", kind: "Secret", metadata: #{ name: job::name(stack) }, stringData: values });
    }
    stack
}

// The record says where the load runs, so that later commands need not be told.
private fn move_to_wanted_namespace(stack) {
    let k = cluster(stack);
    let wanted = if stack.harness.namespace !in ["", "auto", k.namespace] { stack.harness.namespace };
    if k.recall("load-namespace") != wanted {
        vacate(stack, []);
        k.remember("load-namespace", wanted);
    }
}

private fn discard(k, stack) {
    k.remember("load", ());
    k.delete(target(stack));
    if k.recall("load-secret") != () {
        k.delete(`secret/${job::name(stack)}`);
        k.remember("load-secret", ());
    }
}

private fn last_words(stack) {
    let k = job::place(stack);
    let present = k.recall("load").pods.filter(|name| !pods::is_lost(k, name));
    present.map(|name| pods::load(k, name).logs(#{ tail: 10 })).join("")
}
