"""Segmentation with a ROC metric that nobody resets, so it keeps the scores of every validation batch.

The mechanism is that of NRCan/geo-deep-learning#582.
"""

import sys

import torch
from torch import nn
from torchmetrics.classification import BinaryAUROC

net = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 1, 1)).cuda()
optimizer, area = torch.optim.Adam(net.parameters()), BinaryAUROC(validate_args=False).cuda()


def tiles(count):
    for _ in range(count):
        images = torch.rand(4, 3, 128, 128)
        yield images.cuda(), (images[:, :1] > 0.5).cuda()


for epoch in range(6):
    net.train()
    for images, masks in tiles(25):
        loss = nn.functional.binary_cross_entropy_with_logits(net(images), masks.float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    net.eval()
    with torch.no_grad():
        for images, masks in tiles(6):
            area.update(net(images).sigmoid(), masks)  # LEAK
    print(epoch, area.compute().item())
    if sys.argv[1:] == ["fixed"]:
        area.reset()  # HOLDER
