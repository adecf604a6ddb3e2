# Stand-ins for the Gateway API's CRDs. They take any fields, and fill in no defaults.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gatewayclasses.gateway.networking.k8s.io
  annotations: { api-approved.kubernetes.io: "unapproved, a stand-in for tests" }
spec:
  group: gateway.networking.k8s.io
  scope: Cluster
  names: { plural: gatewayclasses, kind: GatewayClass }
  versions:
    - name: v1
      served: true
      storage: true
      subresources: { status: {} }
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gateways.gateway.networking.k8s.io
  annotations: { api-approved.kubernetes.io: "unapproved, a stand-in for tests" }
spec:
  group: gateway.networking.k8s.io
  scope: Namespaced
  names: { plural: gateways, kind: Gateway }
  versions:
    - name: v1
      served: true
      storage: true
      subresources: { status: {} }
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: httproutes.gateway.networking.k8s.io
  annotations: { api-approved.kubernetes.io: "unapproved, a stand-in for tests" }
spec:
  group: gateway.networking.k8s.io
  scope: Namespaced
  names: { plural: httproutes, kind: HTTPRoute }
  versions:
    - name: v1
      served: true
      storage: true
      subresources: { status: {} }
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
