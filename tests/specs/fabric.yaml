version: 1
cluster: {name: fabric, kubernetes: "1.34", runtimeClass: nvidia}
pools:
  general: {nodes: 1, cpu: 32, memory: 128Gi}
  hgx:
    nodes: 4
    cpu: 64
    memory: 512Gi
    gpu: {model: H100, count: 8}
    fabric: {label: example.com/leaf, nodesPerSegment: 2, resource: rdma/roce, network: network-operator/roce}
  sliced: {nodes: 1, cpu: 64, memory: 512Gi, gpu: {model: A100-80GB, count: 1, mig: {1g.10gb: 4, 3g.40gb: 1}}}
teams:
  alpha:
    groups: alpha-eng
    gpus: {hgx: {guaranteed: 16, lend: 0}}
    cpu: {general: {max: 16}}
    rdma: true
    volumes: {datasets: 1Ti, checkpoints: 100Gi}
    pullSecrets: registry
    identity: {annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/alpha"}}
  beta: {groups: beta-eng, gpus: {hgx: {guaranteed: 16, lend: 16}}}
  gamma: {groups: gamma-eng, gpus: {sliced: {1g.10gb: {guaranteed: 2, max: 3}}}}
  delta: {groups: delta-eng}
