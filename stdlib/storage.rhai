//! The model claim and the Job that fills it. Claims outlive teardown, so weights are fetched once.
import "manifest" as manifest;
import "server/token" as token;

/// Whether the server reads its weights from the model claim, and not from the Hub or a mount of its own.
fn caches_model(stack, role) {
    let mounts = stack.vllmCommon.volumeMounts + role.additionalVolumeMounts;
    let place = role.modelMountPath;
    stack.storage.modelPvc.enabled && role.mountModelVolume && !mounts.some(|mount| mount.get("mountPath") == place)
}

/// The claims that the stack needs.
fn claims(stack, role) {
    let claims = [];
    if caches_model(stack, role) { claims.push(claim(stack.storage.modelPvc)); }
    if stack.storage.extraPvc.name != "" { claims.push(claim(stack.storage.extraPvc)); }
    claims
}

/// Makes the claims that are missing. One that exists is used as it is, whoever made it.
fn provide_claims(k, stack, role) {
    for claim in claims(stack, role) {
        let existing = k.find(`persistentvolumeclaim/${claim.metadata.name}`);
        if existing != () {
            // Applying it unchanged counts this stack among its users.
            claim.spec = existing.spec;
        }
        k.apply(claim, #{ keep: true, share: true });
    }
}

/// The download Job, or nothing when the server fetches its own weights.
fn downloads(stack, role, machine) {
    if caches_model(stack, role) { [download_job(stack, machine)] } else { [] }
}

/// Runs the download Job, if there is one, to its end.
fn download(k, stack, role, machine) {
    for job in downloads(stack, role, machine) {
        let target = `job/${job.metadata.name}`;
        // A Job runs once and cannot be changed, so an earlier one has to go.
        k.delete(target);
        k.apply(job);
        k.wait_done(target, #{ timeout: stack.storage.downloadTimeout });
    }
}

private fn download_job(stack, machine) {
    let settings = stack.downloadJob;
    let claim = stack.storage.modelPvc;
    let variables = manifest::variables(#{
        HF_MODEL_ID: stack.model.huggingfaceId,
        MODEL_DIR: `/cache/${stack.model.path}`,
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
        metadata: #{ name: `${stack_id(stack)}-download` },
        spec: #{
            backoffLimit: settings.backoffLimit,
            activeDeadlineSeconds: stack.storage.downloadTimeout,
            template: #{ spec: merge(pod, settings.extraPodConfig) },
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
private fn download_script() {
#"mkdir -p "$MODEL_DIR"
cd "$MODEL_DIR"
[ -n "$(ls)" ] || rm -f .llmd-model .llmd-complete
[ -s .llmd-model ] || echo "$HF_MODEL_ID" > .llmd-model
read -r held < .llmd-model
if [ "$held" != "$HF_MODEL_ID" ]; then
  echo "$MODEL_DIR holds $held, not $HF_MODEL_ID: set model.path to another folder" >&2
  exit 1
fi
if [ -e .llmd-complete ]; then
  echo "$HF_MODEL_ID is already downloaded"
  exit 0
fi
PATH="$PATH:$HOME/.local/bin"
command -v hf > /dev/null || pip install --quiet --user huggingface_hub==1.33.0
hf download "$HF_MODEL_ID" --local-dir .
# When the Hub refuses or cannot be reached, hf takes any folder with a file in it for done.
if ! hf download "$HF_MODEL_ID" --local-dir . --dry-run | grep "Will download 0 files"; then
  echo "$HF_MODEL_ID is not complete: check its name, the token's access and the route to the Hub" >&2
  exit 1
fi
touch .llmd-complete
"#
}
