apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: gpu-1}
  spec: {}
  status: {allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}}
- apiVersion: v1
  kind: Pod
  metadata: {name: train, namespace: speech}
  spec:
    nodeName: gpu-1
    containers: [{name: main, image: train:1, resources: {limits: {nvidia.com/gpu: "1"}}}]
  status: {phase: Running}
