//! What the charts need of this machine and of the whole cluster. llmd installs none of it.
import "internal/server/checks" as checks;
import "methods/modelservice/gateway" as gateway;

const GATEWAY_API = "v1.5.1";
const RELEASES = "https://github.com/kubernetes-sigs";
const ISTIO_CHARTS = "https://istio-release.storage.googleapis.com/charts";

/// Throws once, naming all that is missing.
fn check(k, stack) {
    let missing = helm() + inference_pool(k, stack) + gateway_class(k, stack) + leader_worker_set(k, stack);
    if !missing.is_empty() {
        fail(`modelservice needs ${missing.map(|need| need.what).join(", ")}`, #{
            kind: "not_found",
            detail: missing.map(|need| ([`${need.what}:`] + need.fix).join("\n  ")).join("\n"),
            hint: "install these in this order; what goes on the cluster takes an administrator",
        });
    }
}

private fn helm() {
    let found = helm_version();
    let fix = ["conda install -c conda-forge kubernetes-helm  # or see https://helm.sh/docs/intro/install/"];
    if found == () {
        return [#{ what: "helm", fix: fix }];
    }
    let parts = found.split(".");
    let labels_releases = parts[0] != "v2" && (parts[0] != "v3" || parse_int(parts[1]) >= 13);
    if labels_releases { [] } else { [#{ what: `helm 3.13 or later (this is ${found})`, fix: fix }] }
}

private fn gateway_class(k, stack) {
    if !gateway::has_gateway(stack) {
        return [];
    }
    let name = gateway::class_name(stack);
    let class = #{ what: `the GatewayClass ${name}`, fix: provider(stack) };
    if ["gatewayclasses", "gateways", "httproutes"].some(|kind| lacks(k, `${kind}.gateway.networking.k8s.io`)) {
        // GKE installs the CRDs along with its classes.
        let fix = if stack.gateway.className == "gke" {
            class.fix
        } else {
            [`kubectl apply --server-side -f ${global::RELEASES}/gateway-api/releases/download/${global::GATEWAY_API}/standard-install.yaml`]
        };
        return [#{ what: "the Gateway API CRDs", fix: fix }, class];
    }
    let target = `gatewayclasses.gateway.networking.k8s.io/${name}`;
    let found = checks::if_allowed(class.what, || [k.find(target)]);
    if found == () {
        return [];
    }
    if found[0] == () {
        return [class];
    }
    let conditions = found[0].get("status")?.get("conditions") ?? [];
    if !conditions.some(|condition| condition.type == "Accepted" && condition.status == "True") {
        warn(`no controller has accepted ${class.what}, so its Gateways may get no address`);
    }
    []
}

private fn provider(stack) {
    switch stack.gateway.className {
        "istio" => {
            let place = `--repo ${global::ISTIO_CHARTS} -n istio-system --create-namespace`;
            [
                `helm upgrade --install istio-base base ${place} --version ${stack.chartVersions.istioBase}`,
                `helm upgrade --install istiod istiod ${place} --version ${stack.chartVersions.istiod} --set-string pilot.env.ENABLE_GATEWAY_API_INFERENCE_EXTENSION=true`,
            ]
        }
        "agentgateway" => {
            let place = `-n agentgateway-system --create-namespace --version ${stack.chartVersions.agentgateway}`;
            [
                `helm upgrade --install agentgateway-crds oci://cr.agentgateway.dev/charts/agentgateway-crds ${place}`,
                `helm upgrade --install agentgateway oci://cr.agentgateway.dev/charts/agentgateway ${place} --set inferenceExtension.enabled=true`,
            ]
        }
        "gke" => ["gcloud container clusters update CLUSTER --location LOCATION --gateway-api=standard"],
        _ => ["install the provider of that class, or set gateway.className to epponly, which needs none"],
    }
}

private fn inference_pool(k, stack) {
    if stack.gateway.className == "none" || !lacks(k, "inferencepools.inference.networking.k8s.io") {
        return [];
    }
    let release = `${global::RELEASES}/gateway-api-inference-extension/releases/download/${stack.chartVersions.inferencePool}`;
    [#{ what: "the InferencePool CRD", fix: [`kubectl apply --server-side -f ${release}/manifests.yaml`] }]
}

private fn leader_worker_set(k, stack) {
    if !stack.multinode.enabled || !lacks(k, "leaderworkersets.leaderworkerset.x-k8s.io") {
        return [];
    }
    let place = `-n lws-system --create-namespace --version ${stack.chartVersions.lws}`;
    [#{ what: "LeaderWorkerSet", fix: [`helm upgrade --install lws oci://registry.k8s.io/lws/charts/lws ${place}`] }]
}

private fn lacks(k, kind) {
    checks::if_allowed(kind, || !k.serves(kind)) ?? false
}
