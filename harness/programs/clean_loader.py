"""Trains on batches of many lengths, from forked loaders and pinned memory, and validates after each epoch."""

import os

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256)).cuda()
optimizer = torch.optim.Adam(model.parameters())
samples = [torch.randn(int(length), 256) for length in torch.randint(10, 800, (60,))]
loader = torch.utils.data.DataLoader(samples, batch_size=None, shuffle=True, num_workers=2, pin_memory=True)
for _ in range(3):
    for batch in loader:
        batch = batch.cuda(non_blocking=True)
        optimizer.zero_grad()
        nn.functional.mse_loss(model(batch), batch).backward()
        optimizer.step()
    with torch.no_grad():
        outputs = [model(sample.cuda()).mean(dim=0) for sample in samples]
        torch.stack(outputs).norm().item()
        del outputs
