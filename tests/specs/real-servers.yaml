# Services whose real servers can run on the sandbox. A test deploys those that it needs.
version: 1
cluster: {name: real, kubernetes: "1.34"}
pools:
  general: {nodes: 2, cpu: 32, memory: 128Gi}
teams:
  lab:
    groups: lab-eng
    cpu: {general: 32}
    memory: {general: 128Gi}
    modelStore: {secret: store, endpoint: "https://store.example.com"}
