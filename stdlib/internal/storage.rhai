//! The model claim and the Job that fills it. Claims outlive teardown, so weights are fetched once.
import "internal/limit_ranges" as limit_ranges;
import "internal/manifest" as manifest;
import "internal/server/revision" as revision;
import "internal/server/token" as token;

/// Whether the server reads its weights from the model claim, and not from the Hub or a mount of its own.
fn caches_model(stack, role) {
    let mounts = stack.vllmCommon.volumeMounts + role.additionalVolumeMounts;
    let place = role.modelMountPath;
    stack.storage.modelPvc.enabled && role.mountModelVolume && !mounts.some(|mount| mount.get("mountPath") == place)
}

/// The weights' folder on the claim. Each revision has its own, unless the spec spells the folder out for a server.
fn model_folder(stack, role) {
    let path = stack.model.path;
    let asked = if caches_model(stack, role) { revision::to_fetch(stack, role) };
    if asked == () || spells_folder(stack, role) { path } else { revision::folder(path, asked) }
}

// Decode and prefill read one download, so either decides for both.
private fn spells_folder(stack, role) {
    let text = json_text([role, stack.decode, stack.prefill, stack.vllmCommon]);
    for variable in ["/$MODEL_PATH", "/${MODEL_PATH}", "/$(MODEL_PATH)"] {
        text.replace(variable, "");
    }
    `${role.modelMountPath}/` in text || `/${stack.model.path}` in text
}

/// The claims that the stack needs.
fn claims(stack, role) {
    let claims = [];
    if caches_model(stack, role) { claims.push(claim(stack.storage.modelPvc)); }
    if stack.storage.extraPvc.name != "" { claims.push(claim(stack.storage.extraPvc)); }
    claims
}

/// Makes the claims that are missing.
fn provide_claims(k, stack, role) {
    for claim in claims(stack, role) {
        provide_claim(k, claim);
    }
}

/// One that exists is used as it is, whoever made it.
fn provide_claim(k, claim) {
    let existing = k.find(`persistentvolumeclaim/${claim.metadata.name}`);
    if existing != () {
        // Applying it unchanged counts this stack among its users.
        claim.spec = existing.spec;
    }
    k.apply(claim, #{ keep: true, share: true });
}

/// The download Job, or nothing when the server fetches its own weights.
fn downloads(stack, role, machine) {
    if caches_model(stack, role) { [download_job(stack, role, machine)] } else { [] }
}

/// Runs the download Job, if there is one, to its end. Returns annotations that tell which weights the server gets.
fn download(k, stack, role, machine) {
    let commit = ();
    for job in downloads(stack, role, machine) {
        let target = `job/${job.metadata.name}`;
        // A Job runs once and cannot be changed, so an earlier one has to go.
        k.delete(target);
        k.apply(limit_ranges::fit(k, with_disk(job, k.platform), ["download"]));
        commit = reported_commit(k, k.wait_done(target, #{ timeout: stack.storage.downloadTimeout }));
    }
    revision::annotations(revision::asked(stack, role), if revision::is_for_local_weights(stack, role) { commit })
}

// Autopilot evicts a pod that writes more than it asked for, by default 1Gi, and the Hub's client keeps a cache.
private fn with_disk(job, platform) {
    if platform == "gke" {
        let disk = #{ "ephemeral-storage": "4Gi" };
        job.spec.template.spec.containers[0] = merge(#{ resources: #{ requests: disk, limits: disk } }, job.spec.template.spec.containers[0]);
    }
    job
}

private fn reported_commit(k, job) {
    let pods = k.list("pods", manifest::selector(job.spec.selector.matchLabels));
    let statuses = pods.find(|pod| pod.status.phase == "Succeeded")?.status?.containerStatuses;
    statuses?.find(|status| status.name == "download")?.state?.terminated?.get("message")
}

private fn download_job(stack, role, machine) {
    revision::require_one_for_all_files(stack, role);
    let settings = stack.downloadJob;
    let claim = stack.storage.modelPvc;
    let variables = manifest::variables(#{
        HF_MODEL_ID: stack.model.huggingfaceId,
        HF_REVISION: revision::to_fetch(stack, role),
        MODEL_DIR: `/cache/${model_folder(stack, role)}`,
        HOME: "/tmp",
    });
    let container = #{
        name: "download",
        image: settings.image,
        command: ["/bin/sh", "-ec", download_script()],
        env: manifest::overridden(variables + token::variables(stack), settings.extraEnvVars),
        resources: #{ requests: #{ cpu: "100m", memory: "256Mi" }, limits: #{ cpu: "4", memory: "8Gi" } },
        volumeMounts: [#{ name: "model", mountPath: "/cache" }] + settings.additionalVolumeMounts,
        terminationMessagePolicy: "FallbackToLogsOnError",
    };
    // A volume that one node mounts is made where it is first used, which must be where the server can run.
    let placement = if "ReadWriteMany" in claim.accessModes { #{} } else { machine.placement };
    let pod = manifest::compact(placement + #{
        restartPolicy: "Never",
        automountServiceAccountToken: false,
        terminationGracePeriodSeconds: 1,
        imagePullSecrets: machine.admission.imagePullSecrets,
        containers: [container],
        volumes: [#{ name: "model", persistentVolumeClaim: #{ claimName: claim.name } }] + settings.additionalVolumes,
    });
    #{
        apiVersion: "batch/v1",
        kind: "Job",
        metadata: manifest::job_metadata(stack, `${stack_id(stack)}-download`),
        spec: #{
            backoffLimit: settings.backoffLimit,
            activeDeadlineSeconds: stack.storage.downloadTimeout,
            template: #{ metadata: manifest::unmeshed_metadata(stack, #{}), spec: merge(pod, settings.extraPodConfig) },
        },
    }
}

/// A claim, from a `name`, `size`, `accessModes` and `storageClassName`.
fn claim(settings) {
    let class = settings.storageClassName;
    #{
        apiVersion: "v1",
        kind: "PersistentVolumeClaim",
        metadata: #{ name: settings.name },
        spec: manifest::compact(#{
            accessModes: settings.accessModes,
            resources: #{ requests: #{ storage: settings.size } },
            storageClassName: if class in ["auto", "default"] { "" } else { class },
        }),
    }
}

/// `.llmd-model` says whose weights a folder holds, and `.llmd-complete` that they are all there.
/// The termination message is the commit that `hf` noted beside each file.
private fn download_script() {
#"wanted=$HF_MODEL_ID${HF_REVISION:+@$HF_REVISION}
refuse() { echo "$1" >&2; exit 1; }
download() {
  command -v hf > /dev/null || pip install --quiet --user huggingface_hub==1.33.0
  hf download "$HF_MODEL_ID" --local-dir "$@" ${HF_REVISION:+--revision "$HF_REVISION"}
}
commit_of() { find "$1/.cache/huggingface/download" -name '*.metadata' -exec head -qn 1 {} + 2> /dev/null | sort -u; }

PATH="$PATH:$HOME/.local/bin"
mkdir -p "$MODEL_DIR"
cd "$MODEL_DIR"
[ -n "$(ls)" ] || rm -f .llmd-model .llmd-complete
[ -s .llmd-model ] || echo "$wanted" > .llmd-model
read -r held < .llmd-model
[ "$held" = "$wanted" ] || refuse "$MODEL_DIR holds $held, not $wanted: set model.path to another folder"
if [ -e .llmd-complete ]; then
  commit=$(commit_of .)
  # A branch or a tag may have moved. A dry run would not tell, as it takes any file that is there for current.
  if [ "${HF_REVISION:-$commit}" != "$commit" ] && [ -n "$commit" ]; then
    probe=$(mktemp -d)
    download "$probe" --include config.json --include .gitattributes || refuse "the Hub did not say which commit $wanted is"
    [ "$(commit_of "$probe")" = "$commit" ] ||
      refuse "$MODEL_DIR holds commit $commit, and $wanted is now $(commit_of "$probe"): name one of them, or set model.path to another folder"
  fi
  echo "$wanted is already downloaded"
else
  download .
  # When the Hub refuses or cannot be reached, hf takes any folder with a file in it for done.
  download . --dry-run | grep "Will download 0 files" ||
    refuse "$wanted is not complete: check its name, the token's access and the route to the Hub"
  touch .llmd-complete
fi
[ "$(commit_of . | wc -l)" != 1 ] || printf %s "$(commit_of .)" > /dev/termination-log
"#
}
