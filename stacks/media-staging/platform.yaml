# yaml-language-server: $schema=../../docs/schema/overlay.json
# Production's teams and services on half the nodes.
extends: ../media
cluster:
  name: media-staging
  guardrails: warn
pools:
  general:
    nodes: [staging-1, staging-2]
  l40s:
    nodes: [staging-3]
teams:
  captioning:
    gpus: {l40s: 5}
    services:
      transcribe: {replicas: {min: 1, max: 2}}
      summarize: null
      describe-scene: null
      align: null
  moderation:
    gpus: {l40s: 6}
    services:
      screen-text: {priority: serving, cpu: 4, replicas: {min: 2}}
      screen-image: {replicas: {min: 1, max: 2}}
      detect-logo: null
      explain-verdict: null
      read-text: null
  recommendation:
    gpus:
      l40s: {guaranteed: 5}
    services:
      rank: {replicas: {min: 1, max: 2}, host: rank.staging.media.example.com}
      pick-thumbnail: null
      embed-video: null
