//! What really serves, as it is read from the pods or the processes. It becomes deployment.json.
import "internal/server/checks" as checks;
import "internal/server/devices" as devices;
import "internal/serving/pods" as pods;
import "internal/serving/replicas" as replicas;
import "openai" as openai;
import "server/gpus" as gpus;
import "stacks" as stacks;

const WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index";

/// The `engines` with the version that they give, and after them the rest of the stack's pods, such as routers.
fn on_cluster(stack, endpoint, engines) {
    import stacks::method(stack) as method;
    let k = cluster(stack);
    let version = version_of(stack, replicas::engines(k, endpoint).get(0) ?? endpoint);
    let found = engines.map(|engine| engine + #{ version: version });
    let taken = pods::all(k, endpoint).map(|pod| pod.metadata.name);
    for group in if stacks::is_deployed_by_llmd(stack) { method::pods(stack) } else { [] } {
        let more = pods::all(k, #{ pods: group.selector }).filter(|pod| pods::is_running(pod) && pod.metadata.name !in taken);
        taken += more.map(|pod| pod.metadata.name);
        found += of_role(stack, group.role, more);
    }
    #{ format: 1, revision: endpoint.get("revision"), engines: found }
}

fn on_this_machine(stack, endpoint) {
    let version = version_of(stack, endpoint);
    let commands = if stacks::is_deployed_by_llmd(stack) { values(local_commands()) } else { [] };
    let found = alike(commands.map(|command| #{ role: "both", version: version, arguments: command }));
    #{ format: 1, revision: endpoint.get("revision"), engines: if found.is_empty() { [#{ role: "both", version: version }] } else { found } }
}

/// One for each role, or more if its replicas differ.
fn engines(stack, present) {
    let by_role = #{};
    for pod in present {
        let role = pods::role(pod) ?? "both";
        by_role[role] = (by_role.get(role) ?? []) + [pod];
    }
    keys(by_role).reduce(|all, role| all + of_role(stack, role, by_role[role]), [])
}

private fn of_role(stack, role, members) {
    // A replica that spans pods is counted by its leader.
    let leaders = members.filter(|pod| (pods::labels(pod).get(global::WORKER_INDEX) ?? "0") == "0");
    let nodes = #{};
    let found = [];
    for pod in leaders {
        let name = pod.spec.nodeName;
        if name !in nodes {
            nodes[name] = checks::if_allowed("the kind of GPU", || cluster(stack).find(`node/${name}`));
        }
        found.push(described(stack, pod, nodes[name], members.len() / leaders.len()) + #{ role: role });
    }
    alike(found)
}

// Equal ones become one, with their number as `replicas`.
private fn alike(servers) {
    let counted = #{};
    for server in servers {
        let key = json_text(server);
        counted[key] = server + #{ replicas: 1 + (counted.get(key)?.replicas ?? 0) };
    }
    values(counted)
}

private fn described(stack, pod, node, workers) {
    import stacks::engine(stack) as engine;
    secrets_in(pod.spec);
    let noted = pod.metadata.get("annotations") ?? #{};
    let named = noted.get("llmd/engine-container");
    let container = pod.spec.containers.find(|container| if named == () { devices::of_container(container).count > 0 } else { container.name == named }) ?? pod.spec.containers[0];
    let count = parse_int(noted.get("llmd/gpus-per-pod") ?? `${devices::of_container(container).count}`);
    let image_id = pod.status.containerStatuses.find(|status| status.name == container.name)?.imageID ?? "";
    let environment = #{};
    for variable in (container.get("env") ?? []).filter(|variable| "value" in variable) {
        environment[variable.name] = variable.value;
    }
    let launch = engine::read_command(container);
    let told = (container.get("env") ?? []).find(|variable| tells_tp(variable))?.value;
    let degree = |key, usual| parse_int(launch.settings.get(key) ?? `${usual}`);
    let tp = degree.call("tp", if launch.is_recognised && launch.unread.is_empty() { 1 } else { told ?? 1 });
    let dp = degree.call("dp", 1);
    #{
        tool: if launch.is_recognised { stack.engine } else { "unknown" },
        image: container.image,
        image_digest: if "sha256:" in image_id { image_id.sub_string(image_id.index_of("sha256:")) },
        arguments: (container.get("command") ?? []) + (container.get("args") ?? []),
        env: environment,
        gpu: if count == 0 { "none" } else { gpus::label_of(node) ?? "unknown" },
        gpus: count * workers,
        parallelism: #{
            tp: tp,
            pp: degree.call("pp", 1),
            dp: dp,
            dp_local: degree.call("dp_local", dp),
            ep: if launch.settings.get("enable_expert_parallel") == true { tp * dp } else { 1 },
            workers: workers,
        },
        settings: launch.settings,
    }
}

// Not every server has one, and this machine cannot reach every URL.
private fn version_of(stack, server) {
    try {
        return openai::request(stack, server, "/version", #{ timeout: "2s" }).json.version.to_string();
    } catch {
        return;
    }
}

// Its value may be a reference to another variable.
private fn tells_tp(variable) {
    let digits = (variable.get("value") ?? "").to_chars();
    variable.name in ["VLLM_TENSOR_PARALLELISM", "TP_SIZE"] && !digits.is_empty() && digits.all(|digit| digit in "0123456789")
}
