"""Training with accumulated gradients and a moving average of the weights. Then a test collects its predictions.

The worry is that of MIC-DKFZ/nnUNet#1257.
"""

import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel

net = nn.Sequential(nn.Linear(256, 2048), nn.GELU(), nn.Linear(2048, 2048), nn.GELU(), nn.Linear(2048, 10)).cuda()
optimizer, averaged = torch.optim.AdamW(net.parameters()), AveragedModel(net)
for step in range(240):
    with torch.autocast("cuda", torch.bfloat16):
        loss = nn.functional.cross_entropy(net(torch.randn(64, 256).cuda()), torch.randint(10, (64,)).cuda())
    loss.backward()
    if step % 4 == 3:
        optimizer.step()
        optimizer.zero_grad()
        averaged.update_parameters(net)

predictions = []
with torch.no_grad():
    for _ in range(120):
        predictions.append(averaged(torch.randn(64, 256).cuda()).softmax(1))
print(torch.cat(predictions).argmax(1).bincount().tolist())
