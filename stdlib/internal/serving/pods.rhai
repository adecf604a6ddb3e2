//! The pods behind an endpoint, and their roles.
import "internal/server/checks" as checks;
import "internal/serving/groups" as groups;

const ROLE_LABELS = ["llm-d.ai/role", "nvidia.com/dynamo-sub-component-type", "nvidia.com/dynamo-component-type", "component"];

/// A handle on the namespace that they are in.
fn place(k, endpoint) {
    let namespace = endpoint.get("namespace") ?? endpoint.get("via")?.namespace ?? k.namespace;
    if namespace == k.namespace { k } else { connect(#{ namespace: namespace }) }
}

/// In any state. There are none if the endpoint does not say which they are.
fn all(k, endpoint) {
    without_strangers(k, endpoint, selected(k, endpoint))
}

fn without_strangers(k, endpoint, present) {
    if "own" in endpoint { k.own(present) } else { present }
}

/// The same, with any that only have the labels.
fn selected(k, endpoint) {
    if "pods" !in endpoint && "pod" !in endpoint {
        return [];
    }
    let fields = if "pod" in endpoint { `metadata.name=${endpoint.pod}` };
    checks::if_allowed("the serving pods", || place(k, endpoint).list("pods", endpoint.get("pods") ?? "", #{ fields: fields })) ?? []
}

/// The Service that the endpoint's URL names, or ().
fn service(k, endpoint) {
    let target = endpoint.get("via")?.target ?? "";
    if target.starts_with("svc/") || target.starts_with("service/") {
        checks::if_allowed("the Service's pods", || place(k, endpoint.via).find(target.split(":")[0]))
    }
}

fn is_running(pod) {
    pod.status.phase == "Running" && "deletionTimestamp" !in pod.metadata
}

/// When it last became ready, or () if it is not ready.
fn ready_since(pod) {
    let ready = (pod.status.get("conditions") ?? []).find(|own| own.type == "Ready" && own.status == "True");
    if is_running(pod) { ready?.lastTransitionTime }
}

fn labels(pod) {
    pod.metadata.get("labels") ?? #{}
}

/// As its labels say, or ().
fn role(pod) {
    let own = labels(pod);
    own.get(global::ROLE_LABELS.find(|key| key in own) ?? "")
}

/// The ports that a pod declares, each with its number as `port`.
fn ports_of(pod) {
    let declared = pod.spec.containers.reduce(|all, container| all + (container.get("ports") ?? []), []);
    declared.map(|port| port + #{ port: port.containerPort })
}

/// Those on which it runs an engine that answers requests, or () if that is not known. There may be none.
fn engine_ports(pod) {
    if groups::is_headless(pod) {
        return [];
    }
    pod.metadata.get("annotations")?.get("llmd/engine-ports")?.split(",")?.filter(|port| port != "")?.map(|port| parse_int(port))
}

/// As a URL writes them.
fn authority(host, port) {
    if ":" in host { `[${host}]:${port}` } else { `${host}:${port}` }
}
