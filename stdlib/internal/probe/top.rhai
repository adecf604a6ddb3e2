//! What is serving, as a table. Pods are sent no key, since they may be anybody's.
import "endpoints" as endpoints;
import "internal/serving/census" as census;
import "internal/serving/pods" as pods;
import "internal/serving/replicas" as replicas;

const SERVER_LABELS = ["llmd/server", "llm-d.ai/inferenceServing", "ome.io/inferenceservice"];
const OPTIONS = ["at", "every"];

fn show(options) {
    for key in keys(options).filter(|key| key !in global::OPTIONS) {
        fail(`top has no option ${key}`, #{ kind: "input", hint: `choose from: ${global::OPTIONS.join(", ")}` });
    }
    let k = cluster();
    let place = options.at;
    let endpoint = if place != () { endpoints::find(k, place) };
    let earlier = #{};
    loop {
        let servers = if endpoint != () && "via" !in endpoint { [at_url(endpoint.url)] } else { in_pods(k, endpoint) };
        let text = if servers.is_empty() {
            `nothing serves ${if place == () { `in namespace ${k.namespace}: no pod has a GPU or a model server's labels` } else { `at ${place}` }}`
        } else {
            table(["pod", "STATUS", "GPUs", "running", "queued", "KV use", "hit rate"], servers.map(|server| row(server, earlier.get(server.name))))
        };
        if "every" !in options {
            return print(text);
        }
        redraw(text);
        for server in servers {
            earlier[server.name] = server.metrics;
        }
        sleep(options.every);
    }
}

private fn at_url(url) {
    let root = server_url(url).root;
    #{ name: parse_url(root).authority, status: "-", gpus: "-", metrics: read(|path| http(root + path, #{ timeout: "3s", check: false })) }
}

private fn in_pods(k, endpoint) {
    let present = if endpoint == () { k.list("pods").filter(|pod| is_server(pod)) } else { pods::all(k, census::located(k, endpoint)) };
    present.retain(|pod| pod.status.phase !in ["Succeeded", "Failed"]);
    parallel(present, |pod| engines_in(pod)).reduce(|all, more| all + more, [])
}

private fn is_server(pod) {
    held_gpus(pod) > 0 || pods::role(pod) in ["decode", "prefill"] || global::SERVER_LABELS.some(|label| label in pods::labels(pod))
        || keys(pods::labels(pod)).some(|label| label.starts_with("nvidia.com/dynamo"))
}

// A pod has one row for each engine in it, and its GPUs stand in the first.
private fn engines_in(pod) {
    let name = pod.metadata.name;
    let row = #{ name: name, status: status_column(pod), gpus: if "nodeName" in pod.spec { held_gpus(pod) } else { 0 }, metrics: #{} };
    let k = connect(#{ namespace: pod.metadata.namespace });
    let rows = replicas::in_pod(pod).filter(|replica| replica.metrics != ()).map(|replica, index| {
        let target = `pod/${name}:${parse_url(replica.metrics).port}`;
        let metrics = read_or_nothing(|path| k.http(target, path, #{ timeout: "3s", check: false }));
        row + #{ name: replica.name, gpus: if index == 0 { row.gpus } else { "" }, metrics: metrics }
    });
    if rows.is_empty() { [row] } else { rows }
}

private fn read_or_nothing(get) {
    try {
        return read(get);
    } catch (error) {
        if error.get("kind") == "forbidden" {
            throw error;
        }
        return #{};
    }
}

// From the usual page, or else from one that an engine has of its own.
private fn read(get) {
    let usual = get.call("/metrics").body;
    let found = parse_metrics(usual);
    for name in module_names("engines") {
        if found.is_empty() {
            import module_path("engines", name) as engine;
            let names = engine::metrics();
            if !names.is_empty() {
                found = parse_metrics(if "path" in names { get.call(names.path).body } else { usual }, #{ metric_names: names });
            }
        }
    }
    found
}

private fn row(server, earlier) {
    let metrics = server.metrics;
    let count = |name| if name in metrics { metrics[name].to_int() } else { "-" };
    // A counter that went back is a new server's.
    let before = if (earlier?.get("prefix_queries") ?? 0) <= (metrics.get("prefix_queries") ?? 0) { earlier };
    let rise = |name| (metrics.get(name) ?? 0.0) - (before?.get(name) ?? 0.0);
    let hit_rate = if rise.call("prefix_queries") > 0 { rise.call("prefix_hits") / rise.call("prefix_queries") };
    [server.name, server.status, server.gpus, count.call("running"), count.call("waiting"), percent(metrics.get("kv_cache_usage")), percent(hit_rate)]
}

private fn percent(share) {
    if share == () { "-" } else { `${(share * 1000.0).round() / 10.0}%` }
}
