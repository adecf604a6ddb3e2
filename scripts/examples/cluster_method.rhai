//! A whole method on a cluster, which serves from a StatefulSet. Save it as stdlib/methods/stateful.rhai, and run:
//!     llmd scripts/nightly.rhai --spec S -p NS -t stateful --set stateful.replicas=2
import "endpoints" as endpoints;

/// The spec's section `stateful`. Each default gives its key a type.
fn settings() {
    #{ replicas: 1, podManagementPolicy: "Parallel" }
}

/// llmd builds each role's pod, checks that the model fits, and provides the token and the weights.
fn roles(stack) {
    [stack.standalone + #{ name: "both", replicas: stack.stateful.replicas }]
}

/// llmd applies these objects, waits for them, and deletes them at teardown.
fn plan(stack, servers) {
    let server = servers[0];
    let name = stack_id(stack);
    let selector = #{ "llmd/server": name };
    let facts = #{ model: stack.model.name, gpus: `${server.machine.gpus * server.pods}` };
    let template = #{ metadata: server.metadata, spec: server.pod };
    let set = stack.stateful + #{ serviceName: name, selector: #{ matchLabels: selector }, template: template };
    let ports = [#{ name: "http", port: 80, targetPort: server.role.vllm.port }];
    [
        #{ apiVersion: "apps/v1", kind: "StatefulSet", metadata: #{ name: name }, spec: set },
        #{ apiVersion: "v1", kind: "Service", metadata: #{ name: name, annotations: facts }, spec: #{ selector: selector, ports: ports } },
    ]
}

/// Another process may ask, with another spec, so the answer comes from the cluster.
fn endpoint(stack) {
    let k = cluster(stack);
    let service = k.get(`service/${k.stack_id}`);
    let facts = service.metadata.annotations;
    endpoints::of_service(service, "http") + #{ model: facts.model, gpus: parse_int(facts.gpus) }
}
