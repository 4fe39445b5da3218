"""Pictures of several sizes under `cudnn.benchmark`, which tries large workspaces for each size that is new.

The worry is that of pytorch/pytorch#15872.
"""

import random

import torch
from torch import nn

torch.backends.cudnn.benchmark = True
torch.cuda.set_per_process_memory_fraction(3 * 2**30 / torch.cuda.get_device_properties(0).total_memory)
random.seed(2)
net = nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten()).cuda()
optimizer = torch.optim.SGD(net.parameters(), 0.01, momentum=0.9)
for _ in range(200):
    side = random.choice([48, 64, 80, 96, 112, 128])
    loss = nn.functional.cross_entropy(net(torch.rand(8, 3, side, side).cuda()), torch.randint(32, (8,)).cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
