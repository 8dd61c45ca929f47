# yaml-language-server: $schema=../../docs/schema/platform.json
# One team trains on whole nodes of its own, and the others share the rest. All of them borrow what is idle.
version: 1
cluster: {name: pretraining, kubernetes: "1.35"}
pools:
  general: {nodes: [cpu-1, cpu-2], cpu: 62, memory: 240Gi}
  h100:
    nodes: [h100-1, h100-2, h100-3, h100-4, h100-5, h100-6, h100-7, h100-8]
    cpu: 190
    memory: 1920Gi
    gpu: {model: H100, count: 8}
teams:
  pretraining:
    groups: [pretraining-eng]
    gpus: {h100: {nodes: 3}}
    promises:
      full-run: {pods: 3, gpus: 8}
  finetuning:
    groups: [finetuning-eng]
    gpus: {h100: 20}
  evaluation:
    groups: [evaluation-eng]
    gpus: {h100: 12}
  interns:
    groups: [interns]
    gpus: {h100: 0}
