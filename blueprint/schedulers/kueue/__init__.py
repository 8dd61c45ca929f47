"""Kueue admits workloads to queues, and leaves their placement to the default scheduler."""

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"
LOCAL_QUEUE = "default"
