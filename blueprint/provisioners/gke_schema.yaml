# Google publishes no CRD for ComputeClass. This describes only the fields that Blueprint writes, with the
# names, types and choices of the Go types in GoogleCloudPlatform/compute-class-api at 8067eae.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: computeclasses.cloud.google.com}
spec:
  group: cloud.google.com
  scope: Cluster
  names: {kind: ComputeClass, plural: computeclasses}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                whenUnsatisfiable: {type: string, enum: [ScaleUpAnyway, DoNotScaleUp]}
                nodePoolAutoCreation: {type: object, required: [enabled], properties: {enabled: {type: boolean}}}
                minimumCapacity: {type: object, properties: {targetNodeCount: {type: integer}}}
                nodePoolConfig:
                  type: object
                  properties:
                    nodeLabels: {type: object, maxProperties: 100, additionalProperties: {type: string}}
                    taints:
                      type: array
                      items:
                        type: object
                        properties:
                          key: {type: string}
                          value: {type: string}
                          effect: {type: string, enum: [NoSchedule, PreferNoSchedule, NoExecute]}
                priorities:
                  type: array
                  items:
                    type: object
                    properties:
                      machineType: {type: string}
                      spot: {type: boolean}
                      storage: {type: object, properties: {bootDiskSize: {type: integer}}}
                      location: {type: object, properties: {zones: {type: array, items: {type: string}}}}
                      gpu:
                        type: object
                        properties:
                          type: {type: string}
                          count: {type: integer, minimum: 0}
                          driverVersion: {type: string, enum: [default, latest, autoinstall-disabled]}
                          gpuSharing:
                            type: object
                            properties:
                              sharingStrategy: {type: string, enum: [MPS, TIME_SHARING]}
                              maxSharedClientsPerGPU: {type: integer, minimum: 0}
                              gpuPartitionSize: {type: string}
