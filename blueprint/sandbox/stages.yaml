# How simulated pods end. kwok's own stages finish a Job's pods at once, so that none would ever hold a GPU,
# and strip finalizers that the real controllers rely on.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-finish}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Running]}
      - {key: .spec.restartPolicy, operator: NotIn, values: [Always]}
      - {key: '.metadata.annotations["blueprint/sandbox-run-for"]', operator: Exists}
  delay:
    durationMilliseconds: 0
    durationFrom: {expressionFrom: '.metadata.annotations["blueprint/sandbox-run-for"]'}
  next:
    statusTemplate: |
      phase: Succeeded
      conditions: [{type: Ready, status: "False"}]
      containerStatuses:
      {{ range .spec.containers }}
      - {name: {{ Quote .name }}, image: {{ Quote .image }}, ready: false, restartCount: 0, state: {terminated: {exitCode: 0, reason: Completed}}}
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-stop}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
      - {key: .status.phase, operator: In, values: [Pending, Running]}
  next:
    statusTemplate: |
      phase: Failed
      conditions: [{type: Ready, status: "False"}]
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-delete}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
      - {key: .status.phase, operator: In, values: [Succeeded, Failed]}
  next: {delete: true}
---
# What a kubelet does at a pod's own deadline.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-deadline}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Running]}
      - {key: .spec.activeDeadlineSeconds, operator: Exists}
      - {key: '.metadata.annotations["blueprint/sandbox-run-for"]', operator: DoesNotExist}
  delay:
    durationMilliseconds: 0
    durationFrom: {expressionFrom: '"\(.spec.activeDeadlineSeconds)s"'}
  next:
    statusTemplate: |
      phase: Failed
      reason: DeadlineExceeded
      conditions: [{type: Ready, status: "False"}]
