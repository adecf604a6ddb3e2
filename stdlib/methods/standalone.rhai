//! The standalone method: one Deployment of a model server behind one Service, with no router.
import "endpoints" as endpoints;
import "manifest" as manifest;
import "server/checks" as checks;
import "server/extras" as extras;
import "server/fit" as fit;
import "server/hardware" as hardware;
import "server/pod" as pod;
import "server/revision" as revision;
import "server/token" as token;
import "server/vllm" as vllm;
import "storage" as storage;

fn on_cluster() {
    true
}

/// The objects that standup makes, in order. Needs no cluster.
fn plan(stack) {
    let role = stack.standalone;
    vllm::check(stack, role);
    let machine = hardware::assume(stack, role);

    let objects = token::secrets(stack) + storage::claims(stack, role) + storage::downloads(stack, role, machine);
    manifest::in_namespace(stack.namespace.name, objects + server(stack, machine))
}

/// Throws if standup could not succeed. Creates nothing.
fn preflight(stack) {
    let k = cluster(stack);
    let stack = token::for_pods(k, stack);
    let role = stack.standalone;
    vllm::check(stack, role);
    let machine = hardware::resolve(k, stack, role);

    let container = pod::spec_for(stack, role, machine).containers[0];
    fit::check(k, stack, #{ name: "standalone", role: role, machine: machine, container: container, pods: role.replicas });

    let claims = storage::claims(stack, role);
    for claim in claims {
        checks::claim_is_usable(k, claim);
    }
    let workloads = storage::downloads(stack, role, machine) + server(stack, machine);
    checks::pod_needs_exist(k, workloads, claims + token::secrets(stack));
    checks::server_accepts(k, server(stack, machine));
}

/// Returns once every replica is ready.
fn standup(stack) {
    let k = cluster(stack);
    let stack = token::for_pods(k, stack);
    let role = stack.standalone;
    let machine = hardware::resolve(k, stack, role);

    token::provide(k, token::secrets(stack));
    storage::provide_claims(k, stack, role);
    stack.annotations.common += storage::download(k, stack, role, machine);
    k.apply(server(stack, machine));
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
        fail(`stack ${stack.name} is not up in namespace ${k.namespace}`, #{
            kind: "not_found",
            hint: "run `llmd standup` with the same --spec, -p and -t, or give a server's address with -U",
        });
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

/// The Deployment and the Service. They are named after the stack, so stacks can share a namespace.
private fn server(stack, machine) {
    let role = stack.standalone;
    let name = stack_id(stack);
    let selector = #{ "llmd/server": name };
    let serving = #{ "llm-d.ai/inferenceServing": "true", "llm-d.ai/role": role.role };
    let facts = #{ "llmd/model": stack.model.name, "llmd/gpus-per-pod": `${machine.gpus}` };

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
                spec: pod::spec_for(stack, role, machine),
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
