apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  values: {{ toJson .Values | quote }}
