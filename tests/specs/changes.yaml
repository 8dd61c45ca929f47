version: 1
cluster: {name: changes, kubernetes: "1.34"}
pools:
  general: {nodes: [worker-1], cpu: 32, memory: 128Gi}
  l40s: {nodes: [gpu-1, gpu-2], cpu: 64, memory: 512Gi, gpu: {model: L40S, count: 4}}
teams:
  captions:
    groups: captions-eng
    gpus: {l40s: 4}
    services:
      transcribe: {runtime: vllm, model: s3://m/m, gpus: 1, replicas: {min: 2, max: 3}, scaleOn: {queueDepth: 5}}
  research: {groups: research-eng, gpus: {l40s: 3}, volumes: {data: 1Gi}}
