# Nominal memory; values of the node label nvidia.com/gpu.product; and for each MIG profile the most that one card
# holds, which are figures from the NVIDIA GPU Operator's MIG configuration, v26.7.0.
T4: {memory: 16Gi, products: [Tesla-T4]}
L4: {memory: 24Gi, products: [NVIDIA-L4]}
A10: {memory: 24Gi, products: [NVIDIA-A10]}
A10G: {memory: 24Gi, products: [NVIDIA-A10G]}
L40S: {memory: 48Gi, products: [NVIDIA-L40S]}
A100-40GB:
  memory: 40Gi
  products: [NVIDIA-A100-SXM4-40GB, NVIDIA-A100-PCIE-40GB, A100-SXM4-40GB]
  mig: {1g.5gb: 7, 1g.10gb: 4, 2g.10gb: 3, 3g.20gb: 2, 4g.20gb: 1, 7g.40gb: 1}
A100-80GB:
  memory: 80Gi
  products: [NVIDIA-A100-SXM4-80GB, NVIDIA-A100-80GB-PCIe]
  mig: &mig80 {1g.10gb: 7, 1g.20gb: 4, 2g.20gb: 3, 3g.40gb: 2, 4g.40gb: 1, 7g.80gb: 1}
H100:
  memory: 80Gi
  products: [NVIDIA-H100-80GB-HBM3, NVIDIA-H100-PCIe]
  mig: *mig80
H100-NVL:
  memory: 94Gi
  products: [NVIDIA-H100-NVL]
  mig: {1g.12gb: 7, 1g.24gb: 4, 2g.24gb: 3, 3g.47gb: 2, 4g.47gb: 1, 7g.94gb: 1}
H200:
  memory: 141Gi
  products: [NVIDIA-H200, NVIDIA-H200-NVL]
  mig: {1g.18gb: 7, 1g.35gb: 4, 2g.35gb: 3, 3g.71gb: 2, 4g.71gb: 1, 7g.141gb: 1}
B200:
  memory: 180Gi
  products: [NVIDIA-B200]
  mig: {1g.23gb: 7, 1g.45gb: 4, 2g.45gb: 3, 3g.90gb: 2, 4g.90gb: 1, 7g.180gb: 1}
