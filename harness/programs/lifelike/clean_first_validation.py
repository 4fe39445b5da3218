"""Memory jumps at the first validation, which collects its outputs, and at no later one. The best weights are kept.

The worry is that of xinntao/ESRGAN#38.
"""

import copy

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 12, 3, padding=1), nn.PixelShuffle(2))
optimizer, best = torch.optim.Adam(net.cuda().parameters()), (1e9, None)
for _ in range(4):
    for _ in range(40):
        sharp = torch.rand(4, 3, 64, 64).cuda()
        optimizer.zero_grad()
        nn.functional.l1_loss(net(sharp[..., ::2, ::2]), sharp).backward()
        optimizer.step()
    with torch.no_grad():
        outputs = [net(torch.rand(1, 3, 256, 256).cuda()) for _ in range(20)]
        error = (torch.cat(outputs) - 0.5).abs().mean().item()
    if error < best[0]:
        best = error, copy.deepcopy(net.state_dict())
print(best[0])
