//! Makes objects as teams save them fit to be surveyed, or says which one is wrong.
import "internal/manifests/workloads" as workloads;

fn checked(objects) {
    refuse_twins(objects);
    for object in objects {
        try {
            require_shape(object);
        } catch (error) {
            fail(`${workloads::name(object)}: ${error.message}`, #{ kind: "input", hint: "mend it in the files" });
        }
        // So that no plan or results folder shows a key that the files spell out.
        secrets_in(if object.kind == "ConfigMap" { #{ env: object.get("data") } } else { workloads::templates(object).map(|place| workloads::at(object, place.path).spec) });
    }
    objects.map(|object| if object.kind == "Service" { without_addresses(object) } else { object })
}

private fn refuse_twins(objects) {
    let seen = #{};
    for object in objects {
        let key = `${object.apiVersion.split("/").get(-2)} ${workloads::name(object)} ${object.metadata.get("namespace")}`;
        if key in seen {
            fail(`${workloads::name(object)} is among the objects twice`, #{ kind: "input", hint: "name only the files that are deployed together" });
        }
        seen[key] = true;
    }
}

private fn require_shape(object) {
    let replicas = workloads::at(object, ["spec", "replicas"]);
    if type_of(replicas) !in ["()", "i64"] && workloads::at(object, ["spec", "template"]) != () {
        fail(`replicas must be a whole number, not ${json_text(replicas)}`);
    }
    for place in workloads::templates(object) {
        for container in workloads::at(object, place.path).spec.containers {
            for key in ["command", "args", "env", "envFrom", "ports"].filter(|key| type_of(container.get(key)) !in ["()", "array"]) {
                fail(`a container's ${key} must be a list`);
            }
            if (container.get("env") ?? []).some(|entry| type_of(workloads::at(entry, ["name"])) != "string") {
                fail("each entry of a container's env needs a name");
            }
            for side in ["limits", "requests"] {
                values(workloads::at(container, ["resources", side]) ?? #{}).map(|amount| quantity(amount));
            }
        }
    }
}

// One that was exported from a cluster has the address and the node ports that it was given there.
private fn without_addresses(service) {
    let address = workloads::at(service, ["spec", "clusterIPs"])?.get(0);
    if address !in [(), "None"] {
        service.spec = service.spec.filter(|key| key !in ["clusterIP", "clusterIPs", "healthCheckNodePort"]);
        service.spec.ports = (service.spec.get("ports") ?? []).map(|port| port.filter(|key| key != "nodePort"));
    }
    service
}
