version: 1
cluster:
  name: guarded
  kubernetes: "1.34"
  runtimeClass: nvidia
  guardrails: {gpuNamespaces: [kube-public]}
pools:
  general: {nodes: 1, cpu: 32, memory: 128Gi}
  h100: {nodes: 1, cpu: 64, memory: 512Gi, gpu: {model: H100, count: 8}}
  l4: {nodes: 2, cpu: 16, memory: 64Gi, gpu: {model: L4, count: 1}}
  t4: {nodes: 1, cpu: 16, memory: 64Gi, gpu: {model: T4, count: 1, timeSlicing: 4}}
  mi300: {nodes: 1, cpu: 16, memory: 64Gi, gpu: {model: MI300X, count: 2}}
gpuModels:
  MI300X: {memory: 192Gi, resource: amd.com/gpu}
teams:
  alpha: {groups: alpha-eng, gpus: {h100: 4, l4: 1}}
  beta: {groups: beta-eng, gpus: {t4: 0}, tiers: [preemptible]}
  gamma: {groups: gamma-eng, gpus: {h100: 0}, guardrails: warn}
  delta: {groups: delta-eng, gpus: {mi300: 1, t4: {guaranteed: 2, max: 3}}}
