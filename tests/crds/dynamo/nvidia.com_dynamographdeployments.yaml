# A stand-in for Dynamo's CRD, with the fields that llmd and the stand-in operator use.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dynamographdeployments.nvidia.com
spec:
  group: nvidia.com
  scope: Namespaced
  names: { plural: dynamographdeployments, kind: DynamoGraphDeployment, shortNames: [dgd] }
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
                backendFramework: { type: string }
                envs: { x-kubernetes-preserve-unknown-fields: true }
                pvcs: { x-kubernetes-preserve-unknown-fields: true }
                services:
                  type: object
                  additionalProperties:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      extraPodSpec:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          mainContainer: { x-kubernetes-preserve-unknown-fields: true }
            status:
              type: object
              properties:
                state: { type: string }
                conditions: { x-kubernetes-preserve-unknown-fields: true }
