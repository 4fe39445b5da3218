self-hosted-runner:
  labels: [gpu, gpu-h100, gpu-h200]
