//! What the charts need of this machine and of the whole cluster. llmd installs none of it.
import "server/checks" as checks;

const GATEWAY_API = "v1.5.1";
const VERSIONS = #{ agentgateway: "v1.4.1", inferencePool: "v1.6.0", istioBase: "1.29.2", istiod: "1.29.2", lws: "v0.10.0" };
const RELEASES = "https://github.com/kubernetes-sigs";
const ISTIO_CHARTS = "https://istio-release.storage.googleapis.com/charts";
const GKE_CLASS = "gke-l7-regional-external-managed";

/// Throws once, naming all that is missing. `needs` has `gateway_class`, `multinode`, `monitoring` and `versions`.
fn check(k, needs) {
    let missing = helm() + inference_pool(k, needs) + gateway(k, needs) + leader_worker_set(k, needs);
    if needs.monitoring && lacks(k, "podmonitors.monitoring.coreos.com") {
        warn("the cluster has no Prometheus operator, so the stack gets no PodMonitor");
    }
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

private fn gateway(k, needs) {
    if needs.gateway_class in ["none", "epponly"] {
        return [];
    }
    let name = if needs.gateway_class == "gke" { global::GKE_CLASS } else { needs.gateway_class };
    let class = #{ what: `the GatewayClass ${name}`, fix: provider(needs) };
    if ["gatewayclasses", "gateways", "httproutes"].some(|kind| lacks(k, `${kind}.gateway.networking.k8s.io`)) {
        // GKE installs the CRDs along with its classes.
        let fix = if needs.gateway_class == "gke" {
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

private fn provider(needs) {
    switch needs.gateway_class {
        "istio" => {
            let place = `--repo ${global::ISTIO_CHARTS} -n istio-system --create-namespace`;
            [
                `helm upgrade --install istio-base base ${place} --version ${version(needs, "istioBase")}`,
                `helm upgrade --install istiod istiod ${place} --version ${version(needs, "istiod")} --set-string pilot.env.ENABLE_GATEWAY_API_INFERENCE_EXTENSION=true`,
            ]
        }
        "agentgateway" => {
            let place = `-n agentgateway-system --create-namespace --version ${version(needs, "agentgateway")}`;
            [
                `helm upgrade --install agentgateway-crds oci://cr.agentgateway.dev/charts/agentgateway-crds ${place}`,
                `helm upgrade --install agentgateway oci://cr.agentgateway.dev/charts/agentgateway ${place} --set inferenceExtension.enabled=true`,
            ]
        }
        "gke" => ["gcloud container clusters update CLUSTER --location LOCATION --gateway-api=standard"],
        _ => ["install the provider of that class, or set gateway.className to epponly, which needs none"],
    }
}

private fn inference_pool(k, needs) {
    if needs.gateway_class == "none" || !lacks(k, "inferencepools.inference.networking.k8s.io") {
        return [];
    }
    let release = `${global::RELEASES}/gateway-api-inference-extension/releases/download/${version(needs, "inferencePool")}`;
    [#{ what: "the InferencePool CRD", fix: [`kubectl apply --server-side -f ${release}/manifests.yaml`] }]
}

private fn leader_worker_set(k, needs) {
    if !needs.multinode || !lacks(k, "leaderworkersets.leaderworkerset.x-k8s.io") {
        return [];
    }
    let place = `-n lws-system --create-namespace --version ${version(needs, "lws")}`;
    [#{ what: "LeaderWorkerSet", fix: [`helm upgrade --install lws oci://registry.k8s.io/lws/charts/lws ${place}`] }]
}

private fn lacks(k, kind) {
    checks::if_allowed(kind, || !k.serves(kind)) ?? false
}

private fn version(needs, chart) {
    let asked = needs.versions?.get(chart);
    if asked in [(), "", "auto", "skip"] { global::VERSIONS[chart] } else { asked }
}
