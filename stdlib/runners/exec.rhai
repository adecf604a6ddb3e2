//! Load from a tool that runs by exec in a pod of the endpoint's `frontend`, which is not llmd's to restart or delete.
//!
//! Each run has a folder of its own under ROOT. Its processes carry that folder in the variable LLMD_LOAD,
//! which finds them whatever became of their parent, and never one of the server's.
import "internal/launcher" as launcher;
import "internal/tool" as tool;

const URL = "http://localhost:8000";
const ROOT = "/tmp/llmd-load";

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

fn start(stack, endpoint, how) {
    let k = cluster(stack);
    let selector = endpoint.get("frontend") ?? fail(`the stack ${stack.name} has no frontend to run ${stack.harness.name} in`, #{ kind: "input" });
    let name = running(k, selector).get(0)
        ?? fail(`no frontend pod is running in namespace ${k.namespace}`, #{ kind: "not_found", detail: `selector: ${selector}` });
    let variables = tool::variables(stack);
    for variable in stack.harness.forwardEnv {
        variables[variable] = secret(env(variable));
    }
    let pod = main_of(k, name);
    let folder = `${global::ROOT}/${random_id()}`;
    let input = temp_folder();
    let program = tool::prepare(stack, endpoint, input, tool::with_data(stack, #{
        input: `${folder}/input`,
        results: `${folder}/results`,
        url: global::URL,
        warnings: [`The load ran in the frontend pod ${name}: it shared the frontend's CPU, and went through no Service.`],
    }));
    if chore(pod, ["sh", "-c", #"command -v "$0""#, program], #{ check: false }).code != 0 {
        fail(`${program} is not in the image of the frontend pod ${name}`, #{
            kind: "not_found",
            hint: "set dynamo.frontend.image to one that has it, or use -l llmd; Dynamo's dynamo-frontend has aiperf",
        });
    }

    k.remember("frontend-load", selector);
    chore(pod, ["mkdir", "-p", "-m", "700", folder]);
    chore(pod, ["mkdir", "-p", `${folder}/results`, `${folder}/variables`]);
    pod.copy_to(input, `${folder}/input`);
    tool::copy_data(stack, pod, `${folder}/input`);
    // API servers log arguments, so values go by standard input.
    for variable in keys(variables) {
        chore(pod, ["sh", "-c", #"cat > "$0""#, `${folder}/variables/${variable}`], #{ stdin: variables[variable] });
    }
    #{ sender: `${program} in pod ${name}`, program: program, pod: name, folder: folder }
}

/// Nothing in the cluster describes such a load, so a later process can only stop it and keep its files.
fn pending(stack) {
    let selector = cluster(stack).recall("frontend-load");
    if selector != () { #{ selector: selector } }
}

/// Starts the tool, once, and streams its logs to this machine.
fn wait(load, dir, timeout) {
    let pod = main_of(cluster(load.stack), load.pod);
    let logs = tool::native_folder(load.stack, dir);
    // Without SPT_NOENV, a Python process that sets its title overwrites the mark.
    let marked = ["env", `LLMD_LOAD=${load.folder}`, "SPT_NOENV=1", "sh", "-c", global::ATTEND, "sh", load.folder];
    let deadline = now().unix_ms / 1000 + timeout;
    let ending = retry(|| pod.exec(marked + launcher::command(`${load.folder}/input`), #{
        timeout: max(1, deadline - now().unix_ms / 1000),
        check: false,
        stdout_file: `${logs}/stdout.log`,
        stderr_file: `${logs}/stderr.log`,
        on_line: |line| status(line),
    }), #{ timeout: timeout });
    if ending.code != 0 {
        #{ message: `${load.program} ended with code ${ending.code}`, detail: chore(pod, ["cat", `${load.folder}/last-words`], #{ check: false }).stdout }
    }
}

fn collect(load, dir) {
    if "pod" !in load {
        save_abandoned(cluster(load.stack), load.selector, dir);
        return [];
    }
    let local = tool::native_folder(load.stack, dir);
    try {
        let pod = main_of(cluster(load.stack), load.pod);
        stop(pod, load.folder);
        pod.copy_from(`${load.folder}/results`, local);
    } catch (error) {
        fail(`could not collect the load from pod ${load.pod}: ${error.message}`, #{
            hint: `unless the pod restarted, its files are in ${load.folder}/results there until the next run`,
        });
    }
    [local]
}

fn discard(stack) {
    let k = cluster(stack);
    let selector = k.recall("frontend-load");
    if selector != () {
        for name in running(k, selector) {
            chore(main_of(k, name), ["rm", "-rf", global::ROOT]);
        }
        k.remember("frontend-load", ());
    }
}

private fn save_abandoned(k, selector, dir) {
    let saved = 0;
    for name in running(k, selector) {
        let pod = main_of(k, name);
        if stop(pod, `${global::ROOT}/`) {
            warn(`stopped the load that an earlier run left in pod ${name}`);
        }
        for remote in chore(pod, ["sh", "-c", #"ls -d "$0"/*/results"#, global::ROOT], #{ check: false }).stdout.split() {
            saved += 1;
            let local = if saved == 1 { `${dir}/abandoned` } else { `${dir}/abandoned-${saved}` };
            pod.copy_from(remote, local);
            mask_files(local);
            warn(`saved the files of an unfinished run in ${local}`);
        }
    }
    if saved == 0 {
        remove_path(dir);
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
