//! The Job that load comes from, so that it runs beside the server and outlives a dropped connection.
//!
//! Each pod has two containers that share /llmd. `load` waits for /llmd/start, runs it and records the
//! exit code. `keep` holds the results until they are collected or expire, even if `load` was killed.
import "internal/manifest" as manifest;
import "internal/restricted" as restricted;
import "internal/server/token" as token;
import "stacks" as stacks;

export const WORK = "/llmd";
export const INPUT = "/llmd/input";
export const RESULTS = "/llmd/results";
export const PROGRAM = "/llmd/program";
export const ARCHITECTURE_LABEL = "kubernetes.io/arch";
export const SMALL_IMAGE = "docker.io/library/busybox:1.37.0";
export const START_DEADLINE_SECONDS = 600;
// The last line of a load that exited with 0. It comes a second before the kubelet reports that.
export const LAST_WORDS = "llmd: the load has ended";

const KEEP_RESULTS_SECONDS = 86400;

const LOAD = #"
trap 'exit 143' TERM
mkdir -p /llmd/results
looks=$((START_DEADLINE_SECONDS * 20))
until [ -e /llmd/start ]; do
  looks=$((looks - 1))
  if [ "$looks" -le 0 ]; then
    echo "llmd never started this pod" >&2
    echo 1 > /llmd/exit-code
    exit 1
  fi
  sleep 0.05
done
sh /llmd/start &
tool=$!
trap 'kill "$tool"' TERM
wait "$tool"; code=$?
while kill -0 "$tool" 2>/dev/null; do wait "$tool"; code=$?; done
echo "$code" > /llmd/exit-code
if [ "$code" = 0 ]; then echo "$LAST_WORDS" >&2; fi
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

fn target(stack) {
    `job/${name(stack)}`
}

/// The longest that a standup may take, and so that the pods may have to wait for their command.
fn standup_seconds(stack) {
    import stacks::method(stack) as method;
    method::standup_seconds(stack) * (1 + stack.control.podRestartBudget)
}

/// Whether this very program must be able to run in the pods, whose image has none.
fn carries_llmd(stack) {
    needs(stack).carries_llmd && stack.harness.image == "auto"
}

/// This program's, as Kubernetes names it.
fn architecture() {
    let own = host_platform().arch;
    #{ x86_64: "amd64", aarch64: "arm64" }.get(own) ?? own
}

fn selector(stack) {
    `llmd/stack=${place(stack).stack_id},llmd/role=load`
}

/// The handle that owns the Job: the stack's, or one for `harness.namespace`.
fn place(stack) {
    let k = cluster(stack);
    let elsewhere = k.recall("load-namespace");
    if elsewhere == () {
        return k;
    }
    cluster(#{ name: `${stack.name} of ${k.namespace}`, method: stack.method, namespace: #{ name: elsewhere } })
}

/// What the harness needs of its pods, where the spec does not say.
fn needs(stack) {
    import stacks::harness(stack) as harness;
    let least = #{ image: global::SMALL_IMAGE, resources: #{ cpu: "1", memory: "1Gi" }, env: [], hub_token: false, carries_llmd: false };
    least + harness::job_needs(stack)
}

fn manifest(stack, endpoint, platform) {
    let harness = stack.harness;
    let pods = harness.loadParallelism;
    let job = #{
        apiVersion: "batch/v1",
        kind: "Job",
        metadata: manifest::job_metadata(stack, name(stack)),
        spec: #{
            completionMode: "Indexed",
            completions: pods,
            parallelism: pods,
            activeDeadlineSeconds: start_seconds(stack) + seconds(harness.waitTimeout) + global::KEEP_RESULTS_SECONDS,
            ttlSecondsAfterFinished: 3600,
            template: #{
                // In a mesh the pod gets a sidecar as the servers do, which may take no other caller.
                metadata: manifest::pod_metadata(stack, #{ "llmd/role": "load" }, #{}),
                spec: pod_spec(stack, endpoint, platform),
            },
        },
    };
    // Never retry. With several pods the limit is per pod, or losing one would end the others and their results.
    job.spec[if pods == 1 { "backoffLimit" } else { "backoffLimitPerIndex" }] = 0;
    job
}

private fn start_seconds(stack) {
    global::START_DEADLINE_SECONDS + standup_seconds(stack)
}

private fn pod_spec(stack, endpoint, platform) {
    let harness = stack.harness;
    let needs = needs(stack);
    let image = if harness.image == "auto" { needs.image } else { harness.image };
    let resources = #{
        cpu: `${harness.resources.cpu ?? needs.resources.cpu}`,
        memory: `${harness.resources.memory ?? needs.resources.memory}`,
    };
    resources += manifest::compact(#{ "ephemeral-storage": harness.ephemeralStorage ?? if platform == "gke" { "4Gi" } });
    let load = container(image, "load", global::LOAD, #{ requests: resources, limits: resources });
    load.env += [#{ name: "START_DEADLINE_SECONDS", value: `${start_seconds(stack)}` }, #{ name: "LAST_WORDS", value: global::LAST_WORDS }];
    if harness.image == "auto" && "pull_policy" in needs {
        load.imagePullPolicy = needs.pull_policy;
    }
    let hub = if needs.hub_token { token::variables(stack) } else { [] };
    load.env = manifest::overridden(load.env + needs.env + hub, harness.extraEnvVars);
    let small = #{ cpu: "10m", memory: "32Mi" };
    let pod = restricted::pod(platform) + #{
        restartPolicy: "Never",
        terminationGracePeriodSeconds: 5,
        nodeSelector: harness.nodeSelector,
        tolerations: harness.tolerations,
        volumes: [#{ name: "work", emptyDir: #{} }],
        containers: [
            load,
            container(image, "keep", global::KEEP, #{ requests: small, limits: #{ cpu: "1", memory: "256Mi" } }),
        ],
    };
    if carries_llmd(stack) {
        pod.nodeSelector[global::ARCHITECTURE_LABEL] = harness.nodeSelector.get(global::ARCHITECTURE_LABEL) ?? architecture();
    }
    if harness.serviceAccount != "" {
        pod.serviceAccountName = harness.serviceAccount;
    }
    if stack.vllmCommon.pullSecret != "" {
        pod.imagePullSecrets = [#{ name: stack.vllmCommon.pullSecret }];
    }
    if "address" in endpoint {
        pod.hostAliases = [#{ ip: endpoint.address, hostnames: [endpoint.host] }];
    }
    pod
}

private fn container(image, name, script, resources) {
    #{
        name: name,
        image: image,
        workingDir: global::WORK,
        command: ["sh", "-c", script],
        env: [
            #{ name: "HOME", value: global::WORK },
            #{ name: "KEEP_RESULTS_SECONDS", value: `${global::KEEP_RESULTS_SECONDS}` },
        ],
        resources: resources,
        volumeMounts: [#{ name: "work", mountPath: global::WORK }],
        securityContext: restricted::container(),
    }
}
