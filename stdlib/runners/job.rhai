//! Load from llmd's own Job. The stack's record remembers it, so any later process can take it up.
import "internal/course" as course;
import "internal/job/admission" as admission;
import "internal/job/manifest" as job;
import "internal/job/pods" as job_pods;
import "internal/server/checks" as checks;
import "internal/server/token" as token;
import "internal/serving/replicas" as replicas;
import "stacks" as stacks;

// The finished stages are copied again only after this many times what the last copy took.
const COPY_PAUSE = 5;

fn start(stack, endpoint, how) {
    import stacks::harness(stack) as harness;
    let input = temp_folder();
    scope(|| {
        defer(|| remove_path(input));
        harness::pack(stack, endpoint, input);
        let k = admission::provide(stack, endpoint);
        let names = job_pods::names(k, stack);
        let keepers = names.map(|name| job_pods::keep(k, name));
        alongside(|| parallel(keepers, |pod| pod.copy_to(input, job::INPUT)), || {
            admission::note(k, stack, how.servers);
            admission::make_lasting(k, stack);
        }, #{ needed: true });
        let commands = harness::commands(stack, keepers);
        let load = #{ pods: names, started: now().text, detached: how.get("detached") ?? false };
        k.remember("load", load);
        for (name, index) in names {
            job_pods::start(k, name, commands[index]);
        }
        load + #{ sender: job::target(stack), servers: how.servers }
    })
}

fn pending(stack) {
    let k = job::place(stack);
    let load = k.recall("load");
    let found = if load != () { k.find(job::target(stack)) };
    if found != () {
        learn_secrets(k, stack);
        load + admission::read_note(k, found)
    }
}

fn holders(stack) {
    ["job", "configmap", "secret"].map(|kind| `${kind}/${job::name(stack)}`)
}

fn is_running(load) {
    job_pods::any_runs(job::place(load.stack), load.pods)
}

/// Shows the load's progress. Unless `dir` is (), each finished stage is copied there, so that it outlasts a lost pod.
fn wait(load, dir, timeout) {
    let k = job::place(load.stack);
    let names = load.pods;
    let awaited = names;
    if job_pods::is_running(k, names[0]) {
        let copied = #{ stage: "1", not_before: 0 };
        let show = |line| {
            if line == job::LAST_WORDS {
                awaited = names.extract(1);
                return false;
            }
            let words = line.split(" ");
            if dir != () && line.starts_with("stage 1 of") && " ok, " !in line {
                course::note_start(dir);
            }
            if dir != () && words[0] == "stage" && words.get(2) == "of" && words[1] != copied.stage && now().unix_ms >= copied.not_before {
                copied = #{ stage: words[1], not_before: copy_so_far(k, names, dir) };
            }
            status(line);
        };
        try {
            alongside(|| relay_replicas(load), || job_pods::load(k, names[0]).follow_logs(show, #{ timeout: timeout }));
        } catch (error) {
            // The load does not need its log followed.
            if error.get("kind") == "timeout" {
                throw error;
            }
        }
    }
    let faults = awaited.map(|name| job_pods::wait(k, name, timeout)).filter(|fault| fault != ());
    if !faults.is_empty() {
        let present = names.filter(|name| !job_pods::is_lost(k, name));
        #{ message: faults.join("; "), detail: present.map(|name| job_pods::load(k, name).logs(#{ tail: 10 })).join("") }
    }
}

fn collect(load, dir) {
    let k = job::place(load.stack);
    let shards = load.pods.map(|name, index| `${dir}/shards/${index}`);
    let stranded = [];
    for (name, index) in load.pods {
        try {
            job_pods::stop(k, name);
            copy_results(k, name, shards[index]);
            job_pods::load(k, name).save_logs(`${dir}/logs/load-${name}-load.log`);
        } catch (error) {
            warn(`could not collect pod ${name}: ${error.message}`);
            if !job_pods::is_lost(k, name) {
                stranded.push(name);
            }
        }
    }
    if !stranded.is_empty() {
        fail(`the results of ${stranded.join(", ")} are still in the cluster`, #{
            hint: `they stay for a day; get them with: ${stacks::command_for("fetch", load.stack)}`,
        });
    }
    shards
}

fn discard(stack) {
    admission::discard(job::place(stack), stack);
}

// The load pods may not ask the cluster, so they are told when a serving pod comes or goes.
private fn relay_replicas(load) {
    let known = load.servers.get("audit")?.replicas;
    if known != () && "pods" in load.servers.endpoint {
        let k = job::place(load.stack);
        replicas::follow(cluster(load.stack), load.servers.endpoint, known, |text| {
            parallel(load.pods, |name| job_pods::put(k, name, `${job::INPUT}/replicas.json`, text));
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
    job_pods::keep(k, name).copy_from(job::RESULTS, local);
    mask_files(local);
}
