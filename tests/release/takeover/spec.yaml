# The spec that state.json.gz was deployed from. It is as a user stored it, so it is never edited.
version: 1
cluster: {name: takeover, kubernetes: "1.34", admitByNode: true, monitoring: false}
crds: crds.yaml
pools:
  general: {nodes: [worker-1], cpu: 32, memory: 128Gi}
  hgx: {nodes: [gpu-1], cpu: 64, memory: 512Gi, gpu: {model: H100, count: 8}, fabric: {label: example.com/leaf}}
  vms:
    nodes: 2
    cpu: 7
    memory: 28Gi
    nkp:
      cluster: workload
      namespace: default
      prismCluster: pe-1
      subnets: vms
      image: rocky-9
      vcpus: 8
      memory: 32Gi
      syncsAllLabels: true
teams:
  speech:
    groups: speech-eng
    gpus: {hgx: 4}
    volumes: {datasets: 1Ti}
    services:
      transcribe: {runtime: vllm, model: s3://models/transcribe, gpus: 1}
