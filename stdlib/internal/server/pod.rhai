//! The pod that serves the model. `role` is the section of the spec that describes it.
import "internal/manifest" as manifest;
import "internal/storage" as storage;
import "stacks" as stacks;

/// The pod's `spec`, on the `machine` that machine.rhai chose.
fn spec_for(stack, role, machine) {
    import stacks::engine(stack) as engine;
    refuse_other_amounts(role, machine);
    let disks = disks(stack, role);
    let container = probes(role) + #{
        name: "server",
        image: manifest::image_as_written(role.image),
        imagePullPolicy: role.image.pullPolicy,
        env: [],
        ports: [#{ name: "metrics", containerPort: role.vllm.port }],
        resources: #{
            limits: role.resources.limits + machine.resources,
            requests: role.resources.requests + machine.resources,
        },
        volumeMounts: disks.mounts,
        terminationMessagePolicy: "FallbackToLogsOnError",
    };
    container = merge(container, engine::container(stack, role));
    let variables = container.env;
    let pod = manifest::compact(machine.placement + machine.admission + #{
        initContainers: role.initContainers.map(|written| init_container(stack, written, variables)),
        containers: [merge(container, role.extraContainerConfig)],
        volumes: disks.volumes,
        terminationGracePeriodSeconds: role.terminationGracePeriodSeconds,
        enableServiceLinks: role.enableServiceLinks,
        hostIPC: if role.hostIPC { true },
        hostPID: if role.hostPID { true },
        securityContext: role.podSecurityContext,
    });
    merge(pod, role.extraPodConfig)
}

// Either amount would be a silent change, and the figures per GPU would be wrong.
private fn refuse_other_amounts(role, machine) {
    let written = role.resources.limits.get(machine.resource);
    if written != () && `${written}` != `${machine.gpus}` {
        fail(`resources.limits asks for ${written} of ${machine.resource}, and the server is set to use ${machine.gpus}`, #{
            kind: "input",
            hint: `set accelerator.count to ${written}, or remove that limit`,
        });
    }
}

private fn probes(role) {
    let startup = role.probes.startup;
    // The kubelet must not restart a server that standup is still waiting for.
    startup.failureThreshold = max(startup.failureThreshold, role.deployTimeout / startup.periodSeconds);
    #{
        startupProbe: probe(role, startup, "startupProbe"),
        readinessProbe: probe(role, role.probes.readiness, "readinessProbe"),
        livenessProbe: probe(role, role.probes.liveness, "livenessProbe"),
    }
}

private fn probe(role, settings, field) {
    let port = settings.remove("port") ?? role.vllm.port;
    let path = settings.remove("path");
    let written = role.extraContainerConfig.get(field) ?? #{};
    // A probe may have only one handler.
    let usual = if path == "" { "tcpSocket" } else { "httpGet" };
    if ["exec", "grpc", "httpGet", "tcpSocket"].some(|handler| handler != usual && handler in written) {
        return settings;
    }
    settings + if path == "" { #{ tcpSocket: #{ port: port } } } else { #{ httpGet: #{ path: path, port: port } } }
}

private fn disks(stack, role) {
    let volumes = [];
    for written in stack.vllmCommon.volumes + role.additionalVolumes {
        volumes.push(volume(written));
    }
    let mounts = stack.vllmCommon.volumeMounts + role.additionalVolumeMounts;

    // Workers exchange tensors through /dev/shm, which is only 64 MB by default.
    if !mounts.some(|mount| mount.get("mountPath") == "/dev/shm") {
        volumes.push(#{ name: "llmd-shm", emptyDir: #{ medium: "Memory", sizeLimit: role.shm.size } });
        mounts.push(#{ name: "llmd-shm", mountPath: "/dev/shm" });
    }
    if storage::caches_model(stack, role) {
        volumes.push(#{ name: "llmd-model", persistentVolumeClaim: #{ claimName: stack.storage.modelPvc.name } });
        mounts.push(#{ name: "llmd-model", mountPath: role.modelMountPath, readOnly: true });
    }
    #{ volumes: manifest::last_by("name", volumes), mounts: manifest::last_by("mountPath", mounts) }
}

/// A spec may name a volume's kind in `type`, a field that Kubernetes does not have.
private fn volume(written) {
    let kind = written.remove("type");
    if kind != () && written.get(kind) == () {
        written[kind] = #{};
    }
    written
}

/// `imageKey` names an entry of `images`, by default `benchmark`. With no `env` of its own, it gets the server's.
private fn init_container(stack, written, variables) {
    let key = written.remove("imageKey") ?? if written.get("image") in [(), ""] { "benchmark" };
    if key != () {
        let parts = stack.images.get(key);
        if parts?.get("repository") == () || parts?.get("tag") == () {
            fail(`init container ${written.name} needs images.${key}.repository and .tag`, #{
                kind: "input",
                hint: "set them, or give the container an `image`",
            });
        }
        written.image = manifest::image_as_written(parts);
    }
    #{ env: variables } + written
}
