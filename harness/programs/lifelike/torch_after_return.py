# Second derivatives of a small network, twice. Afterwards nvidia-smi still shows gigabytes, and no tensor is left.
import sys
import time

import torch


def move_along_gradient(net, points):
    points.requires_grad_(True)
    value = net(points)  # LEAK
    (slope,) = torch.autograd.grad(value, [points], torch.ones_like(value), create_graph=True)
    return points + slope / slope.norm(dim=-1, keepdim=True).clamp(min=1e-6)


def experiment(net):
    points = torch.randn(2048, 100, 3, device="cuda")
    move_along_gradient(net, points)
    move_along_gradient(net, points)


layers = [torch.nn.Linear(3, 512), torch.nn.ReLU(), torch.nn.Linear(512, 512), torch.nn.ReLU(), torch.nn.Linear(512, 1)]
experiment(torch.nn.Sequential(*layers).cuda())
if sys.argv[1:] == ["fixed"]:
    torch.cuda.empty_cache()
time.sleep(2)
print(
    "truth: allocated", torch.cuda.memory_allocated() >> 20, "MiB, reserved", torch.cuda.memory_reserved() >> 20, "MiB"
)
