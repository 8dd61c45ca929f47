# It has a system priority, as Volcano's and the GPU Operator's pods do.
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      priorityClassName: system-cluster-critical
      tolerations: [{operator: Exists}]
      containers:
        - {name: main, image: example.com/operator, resources: {limits: {{ toJson .Values.limits }} }}
{{- if .Values.setupSeconds }}
---
# Helm waits for this, which leaves time to interrupt it.
apiVersion: batch/v1
kind: Job
metadata: {name: setup-{{ .Values.setupSeconds }} }
spec:
  template:
    metadata: {annotations: {blueprint/sandbox-run-for: {{ .Values.setupSeconds }}s }}
    spec:
      restartPolicy: Never
      tolerations: [{operator: Exists}]
      containers: [{name: main, image: example.com/setup}]
{{- end }}
