//! Groups whose workers take no requests. The chart has one pod template for leader and workers, so as it stands
//! they would be probed for an API, and be sent a share of the load.
import "internal/serving/groups" as groups;

// Each probe starts a process in the server's container, which should not slow what is measured.
const LEAST_PERIOD = 10;
const LEADER_ONLY = #"[ "${LWS_WORKER_INDEX:-0}" = 0 ] || exit 0"#;
const GET = #"unset http_proxy HTTP_PROXY all_proxy ALL_PROXY
command -v curl >/dev/null && exec curl -fsS -o /dev/null "$1"
command -v wget >/dev/null && exec wget -q -O /dev/null "$1"
exec python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' "$1""#;
// The kernel lists a port in hexadecimal, and 0A is the state of a socket that listens.
const LISTENS = #"grep -qsE ":`printf %04X "$1"` [0:]+ 0A" /proc/net/tcp /proc/net/tcp6"#;

/// Whether this server's workers are, as its command or the pool's selector shows.
fn has_workers(stack, server) {
    let asked = stack.router.get("modelServers")?.get("matchLabels")?.get(groups::WORKER_INDEX);
    spans_pods(server) && (`${asked}` == "0" || groups::starts_headless_workers(server.pod.containers[0]))
}

/// The labels that leave out these servers' headless workers. There are none if they would leave out others too.
fn leaders(stack, servers) {
    let spanning = servers.filter(|server| spans_pods(server));
    let labels = #{};
    if !spanning.is_empty() && spanning.all(|server| has_workers(stack, server)) {
        labels[groups::WORKER_INDEX] = "0";
    }
    labels
}

/// The server with probes that its workers pass, and a note that tells the audit of them.
fn settle(stack, server) {
    if !has_workers(stack, server) {
        return server;
    }
    server.role.podAnnotations[groups::HEADLESS] = "true";
    let container = server.pod.containers[0];
    for field in ["startupProbe", "readinessProbe", "livenessProbe"].filter(|field| container.get(field) != ()) {
        let probe = of_leader(stack, container, container[field]);
        if field != "startupProbe" && "exec" !in container[field] {
            probe.periodSeconds = max(probe.get("periodSeconds") ?? 0, global::LEAST_PERIOD);
        }
        server.pod.containers[0][field] = probe;
    }
    server
}

private fn spans_pods(server) {
    server.pods > server.role.replicas
}

private fn of_leader(stack, container, probe) {
    let handler = probe.remove("httpGet") ?? probe.remove("tcpSocket");
    if handler == () {
        return probe;
    }
    let port = container.ports.find(|own| own.get("name") == handler.port)?.containerPort ?? handler.port;
    let host = if ":" in stack.vllmCommon.host { "[::1]" } else { "127.0.0.1" };
    let is_plain = "path" in handler && handler.get("scheme") != "HTTPS" && "httpHeaders" !in handler;
    let check = if is_plain { [global::GET, `http://${host}:${port}${handler.path}`] } else { [global::LISTENS, `${port}`] };
    probe + #{ exec: #{ command: ["/bin/sh", "-c", `${global::LEADER_ONLY}${"\n"}${check[0]}`, "probe", check[1]] } }
}
