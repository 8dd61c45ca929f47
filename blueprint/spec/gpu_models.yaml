# Nominal memory, and for each MIG profile the most that one card holds.
# Figures from the NVIDIA GPU Operator's MIG configuration, v26.7.0.
T4: {memory: 16Gi}
L4: {memory: 24Gi}
A10: {memory: 24Gi}
A10G: {memory: 24Gi}
L40S: {memory: 48Gi}
A100-40GB:
  memory: 40Gi
  mig: {1g.5gb: 7, 1g.10gb: 4, 2g.10gb: 3, 3g.20gb: 2, 4g.20gb: 1, 7g.40gb: 1}
A100-80GB:
  memory: 80Gi
  mig: &mig80 {1g.10gb: 7, 1g.20gb: 4, 2g.20gb: 3, 3g.40gb: 2, 4g.40gb: 1, 7g.80gb: 1}
H100:
  memory: 80Gi
  mig: *mig80
H100-NVL:
  memory: 94Gi
  mig: {1g.12gb: 7, 1g.24gb: 4, 2g.24gb: 3, 3g.47gb: 2, 4g.47gb: 1, 7g.94gb: 1}
H200:
  memory: 141Gi
  mig: {1g.18gb: 7, 1g.35gb: 4, 2g.35gb: 3, 3g.71gb: 2, 4g.71gb: 1, 7g.141gb: 1}
B200:
  memory: 180Gi
  mig: {1g.23gb: 7, 1g.45gb: 4, 2g.45gb: 3, 3g.90gb: 2, 4g.90gb: 1, 7g.180gb: 1}
