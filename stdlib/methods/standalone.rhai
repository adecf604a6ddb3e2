//! The standalone method: one Deployment of a model server behind one Service, with no router.
import "endpoints" as endpoints;
import "internal/deploy" as deploy;
import "internal/manifest" as manifest;
import "internal/server/extras" as extras;
import "internal/server/revision" as revision;

fn roles(stack) {
    [stack.standalone + #{ name: "standalone" }]
}

/// The Deployment and the Service. They are named after the stack, so stacks can share a namespace.
fn plan(stack, servers) {
    let server = servers[0];
    let role = server.role;
    let name = stack_id(stack);
    let selector = #{ "llmd/server": name };
    let serving = #{ "llm-d.ai/inferenceServing": "true", "llm-d.ai/role": role.role };
    let facts = #{ "llmd/model": stack.model.name, "llmd/gpus-per-pod": `${server.machine.gpus}` };

    let deployment = #{
        apiVersion: "apps/v1",
        kind: "Deployment",
        metadata: manifest::compact(#{
            name: name,
            labels: role.labels,
            annotations: stack.annotations.common + facts,
        }),
        spec: #{
            replicas: role.replicas,
            // A rolling update would need a second set of GPUs.
            strategy: #{ type: "Recreate" },
            progressDeadlineSeconds: role.deployTimeout,
            selector: #{ matchLabels: selector },
            template: #{
                metadata: manifest::pod_metadata(stack, serving + role.extraPodLabels + selector, role.podAnnotations),
                spec: server.pod,
            },
        },
    };
    let http = #{ name: "http", port: role.service.port, targetPort: role.vllm.port };
    let service = #{
        apiVersion: "v1",
        kind: "Service",
        metadata: manifest::compact(#{ name: name, labels: role.labels, annotations: role.service.annotations }),
        spec: #{ type: role.service.type, selector: selector, ports: [http] + role.service.additionalPorts },
    };
    [deployment, service]
}

/// Returns once every replica is ready.
fn standup(stack, servers) {
    let k = cluster(stack);
    let role = servers[0].role;
    k.apply(plan(stack, servers));
    extras::monitor(k, stack, role, k.stack_id, #{ "llmd/server": k.stack_id });
    k.wait_ready(`deployment/${k.stack_id}`, #{ timeout: role.deployTimeout });
    extras::expose(k, stack, `svc/${k.stack_id}:${role.service.port}`);
}

/// Where the stack serves and what, read from the cluster so that any process gets the same answer.
fn endpoint(stack) {
    let k = cluster(stack);
    let name = k.stack_id;
    let deployment = k.find(`deployment/${name}`);
    let service = k.find(`service/${name}`);
    if deployment == () || service == () || "deletionTimestamp" in deployment.metadata {
        deploy::not_up(stack);
    }
    let facts = deployment.metadata.annotations;
    endpoints::of_service(service, "http") + revision::of_workload(deployment) + #{
        model: facts["llmd/model"],
        pods: `llmd/server=${name}`,
        gpus: deployment.spec.replicas * parse_int(facts["llmd/gpus-per-pod"]),
    }
}

/// The pods whose logs a run saves.
fn pods(stack) {
    [#{ role: "model", selector: `llmd/server=${stack_id(stack)}` }]
}

fn scaled_workload(stack) {
    #{ apiVersion: "apps/v1", kind: "Deployment", name: stack_id(stack) }
}

fn unread_sections() {
    ["decode", "prefill", "router", "ome", "dynamo"]
}
