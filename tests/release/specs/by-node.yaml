# Flavors that are named after a hash, with and without a fabric label and a provisioner's tolerations.
version: 1
cluster: {name: by-node, kubernetes: "1.34", admitByNode: true}
departments: {lab: {}}
addons: {kueue: install}
pools:
  general: {nodes: [worker-1], cpu: 32, memory: 128Gi}
  spot: {nodes: {max: 4}, cpu: 7, memory: 28Gi, aks: {sizes: Standard_D8s_v5}, spot: true}
  hgx:
    nodes: [gpu-1, gpu-2]
    cpu: 64
    memory: 512Gi
    gpu: {model: H100, count: 8}
    fabric: {label: example.com/leaf}
    price: 30/hour
teams:
  speech:
    groups: speech-eng
    department: lab
    gpus: {hgx: 8}
    volumes: {datasets: {size: 1Ti, storageClass: shared}}
    services:
      transcribe: {runtime: vllm, model: s3://models/transcribe, gpus: 1, replicas: {min: 1, max: 4}, scaleOn: {queueDepth: 5}}
