version: 1
cluster: {name: sharing, kubernetes: "1.34", runtimeClass: nvidia}
pools:
  general: {nodes: 2, cpu: 32, memory: 128Gi}
  h100: {nodes: 3, cpu: 64, memory: 512Gi, gpu: {model: H100, count: 8}}
teams:
  alpha: {groups: alpha-eng, gpus: {h100: 0}}
  beta: {groups: beta-eng, gpus: {h100: 0}}
  gamma: {groups: gamma-eng, gpus: {h100: 0}}
