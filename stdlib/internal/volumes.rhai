//! Reaching the files on a claim, through a pod that lives only as long as it is needed.
import "internal/job/manifest" as job;
import "internal/limit_ranges" as limit_ranges;
import "internal/manifest" as manifest;
import "internal/restricted" as restricted;

const DEFAULTS = #{
    cluster: (),    // a handle; by default that of the stack at work in the namespace, or cluster()
    image: (),      // by default the spec's harness.image, or busybox
    path: "/data",  // where the claim is mounted
    user: (),       // the numeric user, for files that only their owner may use
    group: (),      // an fsGroup. Kubernetes then hands the volume's files to that group
    patience: "1m", // how long the pod stays with no sign of life from llmd
};

// Each USR1 starts the sleep afresh.
const WAIT_FOR_SILENCE = #"trap exit TERM; trap 'kill $!' USR1; until sleep "$0" & wait $!; do :; done"#;
const SIGN_OF_LIFE = ["sh", "-c", "kill -s USR1 1"];
const SIGNS_PER_PATIENCE = 6.0;

/// What `with_volume` calls. `stack` gives the pod its image and labels.
fn open(stack, claim, body, options) {
    for key in options.keys().filter(|key| key !in global::DEFAULTS) {
        fail(`with_volume has no option ${key}`, #{ kind: "input", hint: `choose from: ${global::DEFAULTS.keys().join(", ")}` });
    }
    let options = global::DEFAULTS + options;
    let k = options.cluster ?? default_handle();
    options.image = options.image ?? stack.harness.image;
    if options.image == "auto" {
        options.image = job::SMALL_IMAGE;
    }
    let name = `llmd-access-${random_id()}`;
    if is_dry_run() {
        info(`dry run: would open claim ${claim} in a pod`);
        return body.call(k.pod(name));
    }

    let access = limit_ranges::fit(k, access_job(stack, name, claim, options, k.platform, placement(k, claim)), ["access"]);
    scope(|| {
        defer(|| k.delete(`job/${name}`));
        k.apply(access);
        k.wait_ready(`job/${name}`, #{ timeout: job::START_DEADLINE_SECONDS });
        let pod = k.pod(k.list("pods", `batch.kubernetes.io/job-name=${name}`)[0].metadata.name);
        pod.with_heartbeat(global::SIGN_OF_LIFE, seconds(options.patience) / global::SIGNS_PER_PATIENCE, || {
            // The deadline was for a pod that never starts. One that runs ends by itself.
            k.patch(`job/${name}`, #{ spec: #{ activeDeadlineSeconds: () } });
            body.call(pod)
        })
    })
}

// In a stack's record, the pod is removed by its teardown.
private fn default_handle() {
    let k = cluster();
    if current_stack()?.namespace == k.namespace { current_stack() } else { k }
}

// A ReadWriteOnce volume is attached to one node, which the scheduler does not take into account.
private fn placement(k, claim) {
    let modes = k.get(`persistentvolumeclaim/${claim}`).spec.accessModes;
    let user = k.list("pods").find(|pod| holds(pod, claim));
    if user == () || "ReadWriteMany" in modes || "ReadOnlyMany" in modes {
        // The volume may be on a GPU node's own disk.
        return #{ tolerations: [#{ key: "nvidia.com/gpu", operator: "Exists", effect: "NoSchedule" }] };
    }
    if "ReadWriteOncePod" in modes {
        fail(`claim ${claim} takes one pod at a time, and pod ${user.metadata.name} has it`, #{
            kind: "conflict",
            hint: "copy through that pod instead",
        });
    }
    let node = #{ matchFields: [#{ key: "metadata.name", operator: "In", values: [user.spec.nodeName] }] };
    #{
        affinity: #{ nodeAffinity: #{ requiredDuringSchedulingIgnoredDuringExecution: #{ nodeSelectorTerms: [node] } } },
        tolerations: user.spec.get("tolerations") ?? [],
    }
}

private fn holds(pod, claim) {
    let claims = (pod.spec.get("volumes") ?? []).map(|volume| volume.get("persistentVolumeClaim")?.claimName);
    claim in claims && "nodeName" in pod.spec && pod.status.phase in ["Pending", "Running"]
}

// A Job rather than a pod, because only a Job deletes itself.
private fn access_job(stack, name, claim, options, platform, placement) {
    let pod = restricted::pod(platform) + placement + #{
        restartPolicy: "Never",
        terminationGracePeriodSeconds: 1,
        volumes: [#{ name: "claim", persistentVolumeClaim: #{ claimName: claim } }],
        containers: [#{
            name: "access",
            image: options.image,
            command: ["sh", "-c", global::WAIT_FOR_SILENCE, `${seconds(options.patience)}`],
            resources: #{ requests: #{ cpu: "10m", memory: "32Mi" }, limits: #{ cpu: "1", memory: "256Mi" } },
            volumeMounts: [#{ name: "claim", mountPath: options.path }],
            securityContext: restricted::container(),
        }],
    };
    if options.user != () {
        pod.securityContext += #{ runAsUser: options.user, runAsNonRoot: options.user != 0 };
    }
    if options.group != () {
        pod.securityContext += #{ fsGroup: options.group, fsGroupChangePolicy: "OnRootMismatch" };
    }
    #{
        apiVersion: "batch/v1",
        kind: "Job",
        metadata: manifest::job_metadata(stack, name),
        spec: #{
            backoffLimit: 0,
            activeDeadlineSeconds: job::START_DEADLINE_SECONDS + 60,
            ttlSecondsAfterFinished: 5,
            template: #{ metadata: manifest::unmeshed_metadata(stack, #{ "llmd/role": "access" }), spec: pod },
        },
    }
}
