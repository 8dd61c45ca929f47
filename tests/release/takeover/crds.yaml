# Stand-ins for the CRDs of Cluster API and Nutanix, which no package registry serves.
# They keep the one property that Blueprint relies on: machine deployments are merged by name.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusters.cluster.x-k8s.io}
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Cluster, plural: clusters}
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                topology:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    workers:
                      type: object
                      properties:
                        machineDeployments:
                          type: array
                          x-kubernetes-list-type: map
                          x-kubernetes-list-map-keys: [name]
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            required: [name]
                            properties: {name: {type: string}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nutanixworkernodeconfigs.caren.nutanix.com}
spec:
  group: caren.nutanix.com
  scope: Namespaced
  names: {kind: NutanixWorkerNodeConfig, plural: nutanixworkernodeconfigs}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
