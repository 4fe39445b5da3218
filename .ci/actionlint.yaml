self-hosted-runner:
  labels: [gpu-h100, gpu-h200]
