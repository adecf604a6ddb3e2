# A stand-in for the InferencePool CRD. It takes any fields.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inferencepools.inference.networking.k8s.io
  annotations: { api-approved.kubernetes.io: "unapproved, a stand-in for tests" }
spec:
  group: inference.networking.k8s.io
  scope: Namespaced
  names: { plural: inferencepools, kind: InferencePool }
  versions:
    - name: v1
      served: true
      storage: true
      subresources: { status: {} }
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
