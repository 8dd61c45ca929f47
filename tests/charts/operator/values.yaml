setupSeconds: 0
limits: {cpu: "1", memory: 1Gi}
