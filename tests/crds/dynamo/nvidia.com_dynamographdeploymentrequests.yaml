# A stand-in for Dynamo's CRD, with the fields that llmd and the stand-in operator use.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dynamographdeploymentrequests.nvidia.com
spec:
  group: nvidia.com
  scope: Namespaced
  names: { plural: dynamographdeploymentrequests, kind: DynamoGraphDeploymentRequest, shortNames: [dgdr] }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                model: { type: string }
                backend: { type: string }
                autoApply: { type: boolean }
                profilingConfig: { x-kubernetes-preserve-unknown-fields: true }
                deploymentOverrides: { x-kubernetes-preserve-unknown-fields: true }
            status:
              type: object
              properties:
                state: { type: string }
                observedGeneration: { type: integer }
                profilingResults: { type: string }
                conditions: { x-kubernetes-preserve-unknown-fields: true }
                deployment: { x-kubernetes-preserve-unknown-fields: true }
                generatedDeployment: { x-kubernetes-preserve-unknown-fields: true }
