//! Where the endpoint picker sent requests, and how long it took to decide, from its saved logs.
import "internal/serving/groups" as groups;

// The picker logs the first at verbosity 4, and the second at 3.
const ASSEMBLED = "LLM request assembled";
const HANDLED = "Request handled";
// The load's clock and the picker's are those of two nodes.
const SKEW_SECONDS = 0.25;

/// The saved logs of those of `pods` that are endpoint pickers.
fn logs(dir, pods) {
    let paths = [];
    for pod in pods {
        for container in pod.spec.containers {
            let prefix = `${dir}/logs/epp-${pod.metadata.name}-${container.name}`;
            paths += [`${prefix}.previous.log`, `${prefix}.log`];
        }
    }
    paths.filter(|path| path_exists(path))
}

/// Writes `picker.json` and shows it. `pods` give names to the addresses in the logs.
fn report(dir, logs, pods) {
    let load = if path_exists(`${dir}/summary.json`) { read_json(`${dir}/summary.json`) };
    let warm_up = load?.get("unreported_requests");
    let found = read(logs, unix_seconds(load?.get("started") ?? 0) - global::SKEW_SECONDS, if type_of(warm_up) == "i64" { warm_up } else { 0 });
    let requests = found.endpoints.values().reduce(|sum, count| sum + count, 0);
    if requests == 0 {
        info("the endpoint picker's log names no request; it does after a standup with --monitoring, or with router.epp.flags.v set to 4");
        return;
    }
    let summary = #{
        format: 1,
        requests: requests,
        requests_per_pod: per_pod(found.endpoints, pods),
        schedule_ms: statistics(found.waits),
    };
    write_json(`${dir}/picker.json`, summary);
    show(summary, load?.stages?.reduce(|sum, stage| sum + stage.requests.ok, 0) ?? 0);
}

private fn read(logs, since, warm_up) {
    let endpoints = #{};
    let waits = [];
    for log in logs {
        let assembled = #{};
        let wanted = #{ containing: [global::ASSEMBLED, global::HANDLED], fields: ["msg", "ts", "x-request-id", "endpoint"] };
        for line in json_lines(log, wanted) {
            let id = line["x-request-id"];
            if line.msg == global::ASSEMBLED && id != () {
                assembled[id] = line.ts;
            } else if line.msg == global::HANDLED && type_of(line.endpoint) == "string" {
                let at = unix_seconds(line.ts);
                let start = assembled.remove(id ?? "");
                if at < since {
                    continue;
                } else if warm_up > 0 {
                    warm_up -= 1;
                    continue;
                }
                endpoints[line.endpoint] = (endpoints.get(line.endpoint) ?? 0) + 1;
                // Older pickers write whole seconds, which cannot time this.
                if start != () && (type_of(start) != "string" || "." in start || "." in line.ts) {
                    waits.push((at - unix_seconds(start)) * 1000.0);
                }
            }
        }
    }
    #{ endpoints: endpoints, waits: waits }
}

private fn per_pod(endpoints, pods) {
    let names = #{};
    let counts = #{};
    for pod in pods.filter(|pod| pod.status.phase == "Running" && "podIP" in pod.status) {
        names[pod.status.podIP] = pod.metadata.name;
        // A server that got nothing is the finding that matters most.
        if pod.metadata.get("labels")?.get("llm-d.ai/role") == "decode" && !groups::is_headless(pod) {
            counts[pod.metadata.name] = 0;
        }
    }
    for endpoint in keys(endpoints) {
        // Any after the first are fallbacks.
        let address = endpoint.split(",")[0];
        let ip = address.split_rev(":", 2)[-1];
        ip.remove("[");
        ip.remove("]");
        let name = names.get(ip) ?? address;
        counts[name] = (counts.get(name) ?? 0) + endpoints[endpoint];
    }
    counts
}

private fn statistics(values) {
    if values.is_empty() {
        return;
    }
    values.sort();
    #{
        count: values.len(),
        mean: rounded(values.reduce(|sum, value| sum + value, 0.0) / values.len()),
        p50: percentile(values, 0.5),
        p90: percentile(values, 0.9),
        p99: percentile(values, 0.99),
    }
}

private fn percentile(sorted, share) {
    let rank = share * (sorted.len() - 1);
    let below = sorted[rank.floor().to_int()];
    rounded(below + (sorted[rank.ceiling().to_int()] - below) * rank.fraction())
}

private fn rounded(milliseconds) {
    (milliseconds * 100.0).round() / 100.0
}

private fn show(summary, answered) {
    let counts = summary.requests_per_pod;
    print(table(["picked pod", "requests", "share"], keys(counts).map(|pod| {
        [pod, counts[pod], `${(100.0 * counts[pod] / summary.requests).round().to_int()}%`]
    })));
    let time = summary.schedule_ms;
    if time != () {
        print(`time to schedule (ms): mean ${time.mean}, p50 ${time.p50}, p90 ${time.p90}, p99 ${time.p99}`);
    }
    if summary.requests < answered {
        warn(`the endpoint picker's saved log holds only ${summary.requests} of the load's ${answered} requests`);
    }
}
