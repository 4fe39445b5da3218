"""Trains under `torch.profiler`, and fails unless the profile has both kernels and memory."""

import torch
from torch.profiler import ProfilerActivity, profile

weights = torch.randn(512, 512, device="cuda", requires_grad=True)
with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA], profile_memory=True) as profiled:
    for _ in range(60):
        weights.grad = None
        (weights @ weights).sum().backward()
    torch.cuda.synchronize()
products = next(event for event in profiled.key_averages() if event.key == "aten::mm")
if not (products.device_time_total and products.device_memory_usage):
    raise SystemExit("the profile is incomplete")
print(products.count, products.device_memory_usage)
