# The media cluster with whole GPUs, before any service is in the spec.
extends: ../../stacks/media
pools:
  l40s: {gpu: {timeSlicing: null}}
teams:
  captioning: {gpus: {l40s: 4}, services: null}
  moderation: {gpus: {l40s: 4}, services: null}
  recommendation: null
