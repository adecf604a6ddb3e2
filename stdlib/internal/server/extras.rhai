//! Objects that only some clusters have. A benchmark needs neither, so a lack of rights only warns.
import "internal/manifest" as manifest;
import "internal/server/checks" as checks;

/// A PodMonitor for the role's pods, where monitoring is on and the cluster has that kind.
fn monitor(k, stack, role, name, labels) {
    let wanted = role.monitoring.podmonitor;
    let is_on = stack.monitoring.enabled && stack.monitoring.podmonitor.enabled && wanted.enabled;
    if !is_on || !k.serves("podmonitors.monitoring.coreos.com") {
        return;
    }
    let scrape = manifest::compact(#{
        port: wanted.portName,
        path: wanted.path,
        interval: wanted.interval,
        scrapeTimeout: wanted.scrapeTimeout,
        relabelings: wanted.relabelings,
        metricRelabelings: wanted.metricRelabelings,
    });
    optional(k, #{
        apiVersion: "monitoring.coreos.com/v1",
        kind: "PodMonitor",
        metadata: manifest::compact(#{ name: name, labels: wanted.labels, annotations: wanted.annotations }),
        spec: #{ selector: #{ matchLabels: labels }, podMetricsEndpoints: [scrape] },
    });
}

/// On OpenShift, if the spec asks for it, a Route to `target`, which is svc/NAME:PORT or ().
fn expose(k, stack, target) {
    expose(k, stack, target, "");
}

/// The same, for a server whose /v1 is under `base_path`.
fn expose(k, stack, target, base_path) {
    if target == () || !stack.openshift.route || k.platform != "openshift" {
        return;
    }
    let parts = target.split(":");
    let service = k.get(parts[0]);
    let port = service.spec.ports.find(|port| `${port.port}` == parts[1]);
    optional(k, #{
        apiVersion: "route.openshift.io/v1",
        kind: "Route",
        // The name and the namespace share one DNS label in the Route's host.
        metadata: #{ name: `llmd-${k.stack_id.split("-")[-1]}` },
        spec: manifest::compact(#{
            // The development routes run any method of the workers, so they stay inside the cluster.
            path: if stack.vllmCommon.flags.serverDevMode { `${base_path}/v1` },
            to: #{ kind: "Service", name: service.metadata.name },
            port: #{ targetPort: port.get("name") ?? port.targetPort },
        }),
    });
}

// Tried first, since an apply is recorded, and teardown could not look for what the user may not see.
private fn optional(k, object) {
    if checks::if_allowed(`the ${object.kind}, so it is left out`, || k.apply(object, #{ server_dry_run: true })) != () {
        k.apply(object);
    }
}
