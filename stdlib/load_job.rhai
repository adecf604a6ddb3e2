//! The Job that load comes from, so that it runs beside the server and outlives a dropped connection.
//!
//! Each pod has two containers that share /llmd. `load` waits for /llmd/start, runs it and records the
//! exit code. `keep` holds the results until they are collected or expire, even if `load` was killed.

export const WORK = "/llmd";
export const RESULTS = "/llmd/results";

const START_DEADLINE_SECONDS = 600;
const KEEP_RESULTS_SECONDS = 86400;

const LOAD = #"
trap 'exit 143' TERM
deadline=$(($(date +%s) + START_DEADLINE_SECONDS))
until [ -e /llmd/start ]; do
  if [ "$(date +%s)" -gt "$deadline" ]; then
    echo "llmd never started this pod" >&2
    echo 1 > /llmd/exit-code
    exit 1
  fi
  sleep 0.05
done
mkdir -p /llmd/results
sh /llmd/start &
tool=$!
trap 'kill "$tool"' TERM
wait "$tool"; code=$?
while kill -0 "$tool" 2>/dev/null; do wait "$tool"; code=$?; done
echo "$code" > /llmd/exit-code
exit "$code"
"#;

const KEEP = #"
trap 'exit 0' TERM
until [ -e /llmd/exit-code ]; do sleep 5 & wait $!; done
if [ -e /llmd/start ]; then sleep "$KEEP_RESULTS_SECONDS" & wait $!; fi
"#;

fn name(stack) {
    `${stack_id(stack)}-load`
}

fn selector(stack) {
    `llmd/stack=${stack_id(stack)},llmd/role=load`
}

fn manifest(stack, platform) {
    let harness = stack.harness;
    let pods = harness.loadParallelism;
    let job = #{
        apiVersion: "batch/v1",
        kind: "Job",
        metadata: #{ name: name(stack) },
        spec: #{
            completionMode: "Indexed",
            completions: pods,
            parallelism: pods,
            activeDeadlineSeconds: global::START_DEADLINE_SECONDS + seconds(harness.waitTimeout) + global::KEEP_RESULTS_SECONDS,
            ttlSecondsAfterFinished: 3600,
            template: #{
                // A sidecar would add its own latency to every figure.
                metadata: #{ labels: #{ "llmd/role": "load", "sidecar.istio.io/inject": "false" } },
                spec: pod_spec(stack, platform),
            },
        },
    };
    // Never retry. With several pods the limit is per pod, or losing one would end the others and their results.
    job.spec[if pods == 1 { "backoffLimit" } else { "backoffLimitPerIndex" }] = 0;
    job
}

/// Replaces any earlier Job, and returns the new pods' names in the order of their indexes.
fn create(k, stack) {
    k.delete(`job/${name(stack)}`);
    k.apply(manifest(stack, k.platform));
    k.wait_ready(`job/${name(stack)}`, #{ timeout: global::START_DEADLINE_SECONDS });
    pods(k, stack)
}

fn pods(k, stack) {
    let pods = k.list("pods", selector(stack));
    pods.sort(|a, b| index(a) - index(b));
    pods.map(|pod| pod.metadata.name)
}

/// Has the pod run an argument list.
fn start(k, pod, command) {
    let script = "exec " + command.map(|word| shell_quote(word)).join(" ");
    k.pod(pod, #{ container: "keep" }).exec(["sh", "-c", "cat > /llmd/start.new && mv /llmd/start.new /llmd/start"], #{ stdin: script });
}

/// Waits for the pod's command to end, and returns its exit code.
fn wait(k, pod, timeout) {
    exit_code(k.wait_for(`pod/${pod}`, |object| exit_code(object) != (), #{ timeout: timeout }))
}

/// Asks the pod's command to stop, if it still runs, so that it writes what it has.
fn stop(k, pod) {
    if exit_code(k.get(`pod/${pod}`)) == () {
        k.pod(pod, #{ container: "load" }).exec(["sh", "-c", "kill 1"], #{ check: false });
        wait(k, pod, "30s");
    }
}

fn fetch(k, pod, dir) {
    k.pod(pod, #{ container: "keep" }).copy_from(global::RESULTS, dir);
}

private fn index(pod) {
    parse_int(pod.metadata.annotations["batch.kubernetes.io/job-completion-index"])
}

private fn exit_code(pod) {
    let load = (pod.status.get("containerStatuses") ?? []).find(|status| status.name == "load");
    load?.state?.get("terminated")?.exitCode
}

private fn pod_spec(stack, platform) {
    let harness = stack.harness;
    let resources = #{ cpu: `${harness.resources.cpu}`, memory: `${harness.resources.memory}` };
    let small = #{ cpu: "10m", memory: "32Mi" };
    let pod = restricted_pod(platform) + #{
        restartPolicy: "Never",
        terminationGracePeriodSeconds: 5,
        nodeSelector: harness.nodeSelector,
        tolerations: harness.tolerations,
        volumes: [#{ name: "work", emptyDir: #{} }],
        containers: [
            container(harness, "load", global::LOAD, #{ requests: resources, limits: resources }),
            container(harness, "keep", global::KEEP, #{ requests: small, limits: #{ cpu: "1", memory: "256Mi" } }),
        ],
    };
    if stack.vllmCommon.pullSecret != "" {
        pod.imagePullSecrets = [#{ name: stack.vllmCommon.pullSecret }];
    }
    pod
}

private fn container(harness, name, script, resources) {
    #{
        name: name,
        image: harness.image,
        command: ["sh", "-c", script],
        env: [
            #{ name: "HOME", value: global::WORK },
            #{ name: "START_DEADLINE_SECONDS", value: `${global::START_DEADLINE_SECONDS}` },
            #{ name: "KEEP_RESULTS_SECONDS", value: `${global::KEEP_RESULTS_SECONDS}` },
        ],
        resources: resources,
        volumeMounts: [#{ name: "work", mountPath: global::WORK }],
        securityContext: #{ allowPrivilegeEscalation: false, capabilities: #{ drop: ["ALL"] } },
    }
}

// Passes the `restricted` Pod Security level. OpenShift picks the user itself, and refuses any other.
private fn restricted_pod(platform) {
    let security = #{ runAsNonRoot: true, seccompProfile: #{ type: "RuntimeDefault" } };
    if platform != "openshift" {
        security += #{ runAsUser: 65532, runAsGroup: 65532 };
    }
    #{ securityContext: security, automountServiceAccountToken: false, enableServiceLinks: false }
}
