//! What llmd's own pods need to pass the `restricted` Pod Security level.

/// Fields of a pod's `spec`. OpenShift picks the user itself, and refuses any other.
fn pod(platform) {
    let security = #{ runAsNonRoot: true, seccompProfile: #{ type: "RuntimeDefault" } };
    if platform != "openshift" {
        security += #{ runAsUser: 65532, runAsGroup: 65532 };
    }
    #{ securityContext: security, automountServiceAccountToken: false, enableServiceLinks: false }
}

/// A container's `securityContext`.
fn container() {
    #{ allowPrivilegeEscalation: false, capabilities: #{ drop: ["ALL"] } }
}
