//! Runs a tool by exec in the frontend pod, which is not llmd's to restart or delete.
//!
//! Each run has a folder of its own under ROOT. Its processes carry that folder in the variable LLMD_LOAD,
//! which finds them whatever became of their parent, and never one of the server's.
import "stacks" as stacks;

const URL = "http://localhost:8000";
const ROOT = "/tmp/llmd-load";
const METHODS = ["dynamo"];

// Starts the tool only the first time, and follows it every time. It writes to files, so it outlives the connection.
const ATTEND = #"
folder=$1; shift
out=$folder/results/stdout.log err=$folder/results/stderr.log
if mkdir "$folder/started" 2> /dev/null; then
  for file in "$folder"/variables/*; do
    if [ -f "$file" ]; then export "${file##*/}=$(cat "$file")"; rm "$file"; fi
  done
  : > "$out"; : > "$err"
  ("$@" & echo "$!" > "$folder/pid"; wait "$!"; echo "$?" > "$folder/code") > /dev/null 2> "$folder/last-words" &
  echo "$!" > "$folder/keeper"
fi
tail -n +1 -f "$out" & out_tail=$!
tail -n +1 -f "$err" >&2 & err_tail=$!
while [ ! -s "$folder/code" ] && grep -q . "/proc/$(cat "$folder/keeper")/environ"; do sleep 1; done 2> /dev/null
kill "$out_tail" "$err_tail" 2> /dev/null
exit "$(cat "$folder/code" 2> /dev/null || echo 137)"
"#;

// The launcher gives its tool 20 s to write what it has. Whatever is left after it is killed.
const STOP = #"
prefix=$1
is_load() { tr '\0' '\n' < "/proc/$1/environ" | grep -q "^LLMD_LOAD=$prefix"; } 2> /dev/null
for file in "$prefix"*/pid; do
  pid=$(cat "$file" 2> /dev/null) && is_load "$pid" || continue
  echo stopped
  kill "$pid"
  waited=0
  while is_load "$pid" && [ "$waited" -lt 25 ]; do sleep 1; waited=$((waited + 1)); done
done
for round in 1 2 3 4 5 6 7 8 9 10; do
  left=
  for process in /proc/[0-9]*; do
    if is_load "${process##*/}"; then left=yes; kill -s KILL "${process##*/}" 2> /dev/null; fi
  done
  [ -n "$left" ] || exit 0
  [ "$round" = 1 ] || sleep 1
done
echo "the load's processes did not end" >&2
exit 1
"#;

/// `in_job` for a tool that runs in the frontend where there is one. A server named with -U has none.
fn needs_job(stack) {
    stacks::on_cluster(stack) && (stack.method !in global::METHODS || flags().endpoint_url != ())
}

/// Returns the `pod` to run in, its `name`, the run's `folder` there, and the `places` in that.
fn open(stack, endpoint) {
    let k = cluster(stack);
    let names = running(k, endpoint.frontend);
    if names.is_empty() {
        fail(`no frontend pod is running in namespace ${k.namespace}`, #{ kind: "not_found", detail: `selector: ${endpoint.frontend}` });
    }
    clear(stack, endpoint.frontend);
    let pod = main_of(k, names[0]);
    let folder = `${global::ROOT}/${random_id()}`;
    chore(pod, ["mkdir", "-p", "-m", "700", folder]);
    k.remember("frontend-load", endpoint.frontend);
    // Its results are in a server's pod, so they last only as long as the stack.
    k.hold(stack.harness.waitTimeout);
    let places = #{ input: `${folder}/input`, results: `${folder}/results`, url: global::URL };
    #{ pod: pod, name: names[0], folder: folder, places: places }
}

/// Leaves nothing of the run in the pod.
fn close(stack, host) {
    chore(host.pod, ["rm", "-rf", host.folder]);
    cluster(stack).remember("frontend-load", ());
    cluster(stack).hold(());
}

fn require(host, program) {
    if chore(host.pod, ["sh", "-c", #"command -v "$0""#, program], #{ check: false }).code != 0 {
        fail(`${program} is not in the image of the frontend pod ${host.name}`, #{
            kind: "not_found",
            hint: "set dynamo.frontend.image to one that has it, or use -l llmd; Dynamo's dynamo-frontend has aiperf",
        });
    }
}

/// Runs `command` once, and streams its logs into the folder `logs`. Returns `code` and `stderr`.
fn execute(host, command, variables, logs, timeout) {
    chore(host.pod, ["mkdir", "-p", host.places.results, `${host.folder}/variables`]);
    // API servers log arguments, so values go by standard input.
    for name in keys(variables) {
        chore(host.pod, ["sh", "-c", #"cat > "$0""#, `${host.folder}/variables/${name}`], #{ stdin: variables[name] });
    }
    // Without SPT_NOENV, a Python process that sets its title overwrites the mark.
    let marked = ["env", `LLMD_LOAD=${host.folder}`, "SPT_NOENV=1", "sh", "-c", global::ATTEND, "sh", host.folder];
    let deadline = now().unix_ms / 1000 + timeout;
    let ending = retry(|| host.pod.exec(marked + command, #{
        timeout: max(1, deadline - now().unix_ms / 1000),
        check: false,
        stdout_file: `${logs}/stdout.log`,
        stderr_file: `${logs}/stderr.log`,
        on_line: |line| status(line),
    }), #{ timeout: timeout });
    let words = if ending.code != 0 { chore(host.pod, ["cat", `${host.folder}/last-words`], #{ check: false }).stdout };
    #{ code: ending.code, stderr: words ?? "" }
}

/// Ends the run's processes, and copies its results to `local`.
fn collect(host, local) {
    try {
        stop(host.pod, host.folder);
        host.pod.copy_from(host.places.results, local);
    } catch (error) {
        fail(`could not collect the load from pod ${host.name}: ${error.message}`, #{
            hint: `unless the pod restarted, its files are in ${host.places.results} there until the next run`,
        });
    }
}

/// Stops and saves load that a killed llmd left in the stack's frontend, which would spoil that of any harness.
fn clear_abandoned(stack) {
    let k = cluster(stack);
    let selector = k.recall("frontend-load");
    if selector != () {
        clear(stack, selector);
        k.remember("frontend-load", ());
        k.hold(());
    }
}

private fn clear(stack, selector) {
    let k = cluster(stack);
    for name in running(k, selector) {
        let pod = main_of(k, name);
        if stop(pod, `${global::ROOT}/`) {
            warn(`stopped the load that an earlier run left in pod ${name}`);
        }
        save_abandoned(stack, pod);
        chore(pod, ["rm", "-rf", global::ROOT]);
    }
}

private fn save_abandoned(stack, pod) {
    let found = chore(pod, ["sh", "-c", #"ls -d "$0"/*/results"#, global::ROOT], #{ check: false }).stdout;
    for remote in found.split("\n").filter(|line| line != "") {
        let dir = results_folder(stack, #{ separate: true });
        pod.copy_from(remote, `${dir}/abandoned`);
        mask_files(dir);
        warn(`saved the files of an unfinished run in ${dir}/abandoned`);
    }
}

// Says whether a tool was still running.
private fn stop(pod, prefix) {
    chore(pod, ["sh", "-c", global::STOP, "sh", prefix]).stdout != ""
}

// A command that may run twice, so a lost connection is no reason to fail.
private fn chore(pod, command, options) {
    retry(|| pod.exec(command, options + #{ timeout: "2m" }))
}

private fn chore(pod, command) {
    chore(pod, command, #{})
}

// Ready pods come first.
private fn running(k, selector) {
    let pods = k.own(k.list("pods", selector)).filter(|pod| "deletionTimestamp" !in pod.metadata);
    let mains = pods.map(|pod| #{ name: pod.metadata.name, status: pod.status.get("containerStatuses")?.find(|status| status.name == "main") });
    let up = mains.filter(|main| main.status != () && "running" in main.status.state);
    (up.filter(|main| main.status.ready) + up.filter(|main| !main.status.ready)).map(|main| main.name)
}

private fn main_of(k, name) {
    k.pod(name, #{ container: "main" })
}
