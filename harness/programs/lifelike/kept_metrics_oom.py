"""A trainer stores each epoch's validation error with its graph, until it runs out of memory at a cap of 1 GiB.

The mechanism is that of pnnl/neuromancer#292.
"""

import sys

import torch
from torch import nn

torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.get_device_properties(0).total_memory)
plant = nn.Sequential(nn.Linear(32, 1024), nn.ReLU(), nn.Linear(1024, 32)).cuda()
optimizer, history = torch.optim.SGD(plant.parameters(), 1e-3), []
training, held_out = torch.randn(512, 32).cuda(), torch.randn(12000, 32).cuda()

for _ in range(40):
    for batch in training.split(64):
        optimizer.zero_grad()
        (plant(batch) - batch).square().mean().backward()
        optimizer.step()
    error = (plant(held_out) - held_out).square().mean()  # LEAK
    history.append(error.item() if sys.argv[1:] == ["fixed"] else error)  # HOLDER
print(min(history))
