//! Preflight checks for what would otherwise leave a pod pending until its time-out.

/// The result of `look`, or () with a warning if the user lacks the right to look.
fn if_allowed(what, look) {
    try {
        return look.call();
    } catch (error) {
        if type_of(error) != "map" || error.get("kind") != "forbidden" {
            throw error;
        }
        warn(`could not check ${what}: ${error.message}`);
    }
}

/// Has the API server check the objects, so that a bad field is found before any download.
fn server_accepts(k, objects) {
    once_namespace_exists(|| k.apply(objects, #{ server_dry_run: true }));
}

/// Calls `trial`. Nothing can be tried in a namespace that standup has yet to make.
fn once_namespace_exists(trial) {
    try {
        trial.call();
    } catch (error) {
        if error.get("kind") != "not_found" {
            throw error;
        }
    }
}

/// Everything that the pods of these objects refer to must exist, or be among the objects `planned`.
fn pod_needs_exist(k, objects, planned) {
    let coming = planned.map(|object| `${object.kind.to_lower()}/${object.metadata.name}`);
    let missing = [];
    for pod in objects.map(|object| pod_of(object)).filter(|pod| pod != ()) {
        images_are_named(pod);
        for target in references(pod) {
            if target !in coming + missing && absent(k, target) {
                missing.push(target);
            }
        }
    }
    if !missing.is_empty() {
        let fix = "create what is missing, or take it out of the spec along with any command that uses it";
        if "configmap/llm-d-benchmark-preprocesses" in missing {
            fix += `. From a checkout of llm-d-benchmark: kubectl create configmap llm-d-benchmark-preprocesses -n ${k.namespace}`
                + " --from-file=llmdbenchmark/standup/preprocess/";
        }
        fail(`pods in namespace ${k.namespace} would lack ${missing.join(", ")}`, #{
            kind: "not_found",
            hint: fix,
        });
    }
}

/// A claim that exists must be the one that the spec describes; a new one needs its storage class.
fn claim_is_usable(k, claim) {
    let target = `persistentvolumeclaim/${claim.metadata.name}`;
    let class = claim.spec.get("storageClassName");
    let existing = if_allowed(target, || k.find(target));
    if existing == () {
        if class !in [(), ""] && absent(k, `storageclass/${class}`) {
            fail(`there is no storage class ${class} for ${target}`, #{
                kind: "not_found",
                hint: "set storageClassName to one of `kubectl get storageclass`, or to auto for the default",
            });
        }
        return;
    }
    let fix = `give the claim another name in the spec, or delete this one and its data: kubectl delete -n ${k.namespace} ${target}`;
    if "deletionTimestamp" in existing.metadata {
        fail(`${target} is being deleted`, #{ kind: "conflict", hint: "it goes when the last pod that mounts it has gone" });
    }
    let found = existing.spec.get("storageClassName");
    if class != () && found != class {
        fail(`${target} has storage class ${found ?? "none"}, and the spec asks for ${class}`, #{ kind: "conflict", hint: fix });
    }
    if sizing(existing) != sizing(claim) {
        // One that never bound is likely left from a spec that has since been corrected.
        if existing.get("status")?.get("phase") != "Bound" && existing.spec.accessModes != claim.spec.accessModes {
            fail(`${target} is unbound and asks for ${sizing(existing)}, not ${sizing(claim)}`, #{ kind: "conflict", hint: fix });
        }
        warn(`${target} is used as it is, with ${sizing(existing)}; the spec asks for ${sizing(claim)}`);
    }
}

private fn pod_of(object) {
    let body = object.get("spec");
    (body?.get("template") ?? body?.get("leaderWorkerTemplate")?.get("workerTemplate"))?.get("spec")
}

private fn images_are_named(pod) {
    for container in pod.containers + (pod.get("initContainers") ?? []) {
        if container.get("image")?.ends_with(":auto") == true {
            fail(`the tag of ${container.image} is one that llmd does not look up`, #{
                kind: "input",
                hint: "name a tag, so that every run measures the same server",
            });
        }
    }
}

private fn sizing(claim) {
    `${claim.spec.resources.requests.storage} ${claim.spec.accessModes}`
}

private fn absent(k, target) {
    if_allowed(target, || k.find(target) == ()) ?? false
}

/// What a pod spec cannot start without, as `kind/name`.
private fn references(pod) {
    let found = named("priorityclass", pod, "priorityClassName") + named("runtimeclass", pod, "runtimeClassName");
    for entry in pod.get("imagePullSecrets") ?? [] {
        found += named("secret", entry, "name");
    }
    for volume in pod.get("volumes") ?? [] {
        found += named("configmap", volume.get("configMap"), "name");
        found += named("secret", volume.get("secret"), "secretName");
        found += named("persistentvolumeclaim", volume.get("persistentVolumeClaim"), "claimName");
        for source in volume.get("projected")?.get("sources") ?? [] {
            found += named("configmap", source.get("configMap"), "name") + named("secret", source.get("secret"), "name");
        }
    }
    for container in pod.containers + (pod.get("initContainers") ?? []) {
        for entry in container.get("env") ?? [] {
            found += named("configmap", entry.get("valueFrom")?.get("configMapKeyRef"), "name");
            found += named("secret", entry.get("valueFrom")?.get("secretKeyRef"), "name");
        }
        for entry in container.get("envFrom") ?? [] {
            found += named("configmap", entry.get("configMapRef"), "name") + named("secret", entry.get("secretRef"), "name");
        }
    }
    found
}

private fn named(kind, reference, field) {
    let name = reference?.get(field);
    if name == () || reference.get("optional") == true { [] } else { [`${kind}/${name}`] }
}
