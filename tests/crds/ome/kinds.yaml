# Stand-ins for OME's CRDs. They take any fields.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: basemodels.ome.io
spec:
  group: ome.io
  scope: Namespaced
  names: { plural: basemodels, kind: BaseModel }
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: { status: {} }
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterbasemodels.ome.io
spec:
  group: ome.io
  scope: Cluster
  names: { plural: clusterbasemodels, kind: ClusterBaseModel }
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: { status: {} }
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: servingruntimes.ome.io
spec:
  group: ome.io
  scope: Namespaced
  names: { plural: servingruntimes, kind: ServingRuntime }
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterservingruntimes.ome.io
spec:
  group: ome.io
  scope: Cluster
  names: { plural: clusterservingruntimes, kind: ClusterServingRuntime }
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inferenceservices.ome.io
spec:
  group: ome.io
  scope: Namespaced
  names: { plural: inferenceservices, kind: InferenceService, shortNames: [isvc] }
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: { status: {} }
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: benchmarkjobs.ome.io
spec:
  group: ome.io
  scope: Namespaced
  names: { plural: benchmarkjobs, kind: BenchmarkJob }
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: { status: {} }
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
