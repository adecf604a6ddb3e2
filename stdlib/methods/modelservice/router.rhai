//! The release of the router chart: the endpoint picker and its InferencePool, and for `epponly` a proxy.
import "internal/manifest" as manifest;
import "internal/server/token" as token;
import "methods/modelservice/charts" as charts;
import "methods/modelservice/disaggregation" as disaggregation;
import "methods/modelservice/engines" as engines;
import "methods/modelservice/headless" as headless;
import "methods/modelservice/workloads" as workloads;

/// The pool has the stack's id for a name, and the picker this. The chart would cut a longer release name short.
fn picker(stack) {
    `${stack_id(stack)}-epp`
}

/// Under `epponly`, the name of the proxy's Service. With `proxy.mode: service` it has a Deployment of its own too.
fn proxy(stack) {
    if stack.router.get("proxy")?.get("mode") == "service" { `${stack_id(stack)}-proxy` } else { picker(stack) }
}

fn release(stack, servers) {
    let class = stack.gateway.className;
    let router = merge(merge(merge(usual(stack), engines::router_values(stack)), stack.router), disaggregation::router_values(stack, servers));
    router.modelServers.matchLabels += headless::leaders(stack, servers);
    let provider = router.inferencePool.remove("providerConfig") ?? #{};
    router = without_drain(with_chart_spellings(stack, router));
    router.epp.env = manifest::overridden(token::variables(stack), router.epp.env);
    if router.tokenizer.get("enabled") == true {
        router.tokenizer = with_hub_access(stack, router.tokenizer);
    }

    let values = #{ router: router };
    if class in ["istio", "gke"] {
        values.provider = #{ name: class };
        values.provider[class] = provider;
    }
    let chart = if class == "epponly" { "routerStandalone" } else { "routerGateway" };
    charts::release(stack, stack_id(stack), chart, "llmDRouter", values)
}

/// The stack without the chart's ServiceMonitor on a cluster that has no such kind, where the chart would fail.
fn fit_to(k, stack) {
    let is_monitored = stack.router.get("monitoring")?.get("prometheus")?.get("enabled") == true;
    if is_monitored && !k.serves("servicemonitors.monitoring.coreos.com") {
        warn("the cluster has no Prometheus operator, so the router gets no ServiceMonitor");
        stack.router.monitoring.prometheus.enabled = false;
    }
    stack
}

/// The Service port that takes requests under `epponly`.
fn http_port(stack) {
    (stack.router.get("extraServicePorts") ?? []).find(|port| port.get("name") == "http")?.port ?? 80
}

private fn usual(stack) {
    let router = #{
        epp: #{
            image: image(stack.images.routerEndpointPicker),
            env: [],
            flags: #{},
            extraContainerPorts: [],
            // For the record of what ran, which would otherwise have the pod's first container, the proxy.
            podAnnotations: #{ "llmd/engine-container": "epp" },
        },
        extraServicePorts: [],
        inferencePool: #{ failureMode: "FailOpen" },
        modelServers: #{ matchLabels: workloads::selector(stack), targetPorts: [#{ number: stack.routing.servicePort }] },
        monitoring: #{ prometheus: #{ auth: #{ secretName: `${picker(stack)}-metrics` } } },
        tokenizer: #{ modelName: stack.model.huggingfaceId },
    };
    let kind = stack.router.get("proxy")?.get("proxyType") ?? "envoy";
    if stack.gateway.className == "epponly" && kind == "envoy" {
        // The chart's own name for it, `envoy`, would clash between stacks.
        let name = `${picker(stack)}-envoy`;
        router.proxy = #{ presets: #{ envoy: #{
            configMap: #{ name: name },
            volumes: [#{ name: "config", configMap: #{ name: name } }],
        } } };
    }
    router
}

// A picker that is told to stop serves for 30 s more, so that another can take over. A single one has nobody to wait for.
private fn without_drain(router) {
    let version = `${router.epp.image.tag}`.split(".");
    // It came with v0.10.0, and a picker that does not know a flag does not start.
    let has_flag = router.epp.image.repository.ends_with("llm-d-router-endpoint-picker") && version.len() >= 3
        && version[0].starts_with("v") && (version[0] != "v0" || version[1].len() > 1);
    if has_flag && router.epp.get("replicas") in [(), 1] {
        router.epp.flags = #{ "drain-timeout": "0s" } + router.epp.flags;
    }
    router
}

// The chart mounts its cache under /root, which a pod on OpenShift cannot write to.
private fn with_hub_access(stack, tokenizer) {
    let cache = "/tmp/hf-cache";
    let variables = token::variables(stack) + manifest::variables(#{ HF_HOME: cache });
    let mounts = [#{ name: "model-cache", mountPath: cache }] + (tokenizer.get("volumeMounts") ?? []);
    tokenizer + #{
        env: manifest::overridden(variables, tokenizer.get("env") ?? []),
        volumeMounts: manifest::last_by("mountPath", mounts),
    }
}

// Scenarios have a few keys under `router` that the chart knows by other names.
private fn with_chart_spellings(stack, router) {
    let verbosity = router.epp.remove("verbosity") ?? 1;
    router.epp.flags = #{ v: if stack.monitoring.metricsScrapeEnabled { 4 } else { verbosity } } + router.epp.flags;
    let secret = router.monitoring.remove("secretName");
    if secret != () {
        router.monitoring.prometheus.auth.secretName = secret;
    }

    let events = router.epp.remove("zmqPort") ?? stack.vllmCommon.kvEvents.port;
    let ports = [#{ name: "zmq", port: events, targetPort: events, protocol: "TCP" }];
    if stack.gateway.className == "epponly" {
        let target = router.get("proxy")?.get("httpTargetPort") ?? 8081;
        ports.push(#{ name: "http", port: 80, targetPort: target, protocol: "TCP" });
    }
    // The chart's Service has the metrics port already, and the API server refuses one twice.
    let metrics = router.get("metricsPort") ?? 9090;
    ports = manifest::last_by("port", manifest::last_by("name", ports + router.extraServicePorts));
    router.extraServicePorts = ports.filter(|port| port.port != metrics);
    router.epp.extraContainerPorts = manifest::last_by("name", [#{ name: "zmq", containerPort: events }] + router.epp.extraContainerPorts);
    router
}

// The chart joins the parts as REGISTRY/REPOSITORY:TAG.
private fn image(parts) {
    let path = parts.repository.split("/");
    let name = path.pop();
    let tag = parts.tag;
    if tag.starts_with("sha256:") {
        name += "@sha256";
        tag.replace("sha256:", "");
    }
    #{ registry: if path.is_empty() { "docker.io" } else { path.join("/") }, repository: name, tag: tag, pullPolicy: parts.pullPolicy }
}
