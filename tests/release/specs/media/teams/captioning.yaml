groups: [captioning-eng]
gpus: {l40s: 11}
services:
  transcribe:
    runtime: vllm
    model: s3://media-models/captioning/transcribe/v7
    gpuMemory: 8Gi
    replicas: {min: 2, max: 4}
    scaleOn: {queueDepth: 5}
  translate:
    runtime: vllm
    model: s3://media-models/captioning/translate/v3
    gpuMemory: 10Gi
    replicas: {min: 1, max: 2}
    scaleOn: {kvCache: 80}
  summarize: {runtime: vllm, model: s3://media-models/captioning/summarize/v2, gpuMemory: 10Gi}
  diarize: {runtime: triton, model: s3://media-models/captioning/diarize, gpuMemory: 8Gi}
  align: {runtime: onnx, model: s3://media-models/captioning/align, gpuMemory: 8Gi}
  describe-scene: {runtime: huggingface, model: s3://media-models/captioning/describe-scene/v1, gpuMemory: 8Gi}
  detect-language: {runtime: sklearn, model: s3://media-models/captioning/detect-language/v4}
  punctuate:
    runtime: onnx
    model: s3://media-models/captioning/punctuate
    cpu: 2
    memory: 4Gi
    replicas: {min: 1, max: 4}
    scaleOn: {queueDepth: 10}
  break-lines: {runtime: sklearn, model: s3://media-models/captioning/break-lines/v2}
