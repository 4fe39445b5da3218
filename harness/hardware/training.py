"""Trains a small network for a few steps, dumps PyTorch's memory snapshot, and prints the peak `reserved`."""

import sys

import torch

torch.cuda.memory._record_memory_history(max_entries=1_000_000, stacks="python")
layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 4).cuda()
optimizer = torch.optim.Adam(model.parameters())
for step in range(12):
    batch = torch.randn(32, 128 + 64 * (step % 3), 512, device="cuda")
    model(batch).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    if step == 6:
        torch.cuda.empty_cache()
torch.cuda.memory._dump_snapshot(sys.argv[1])
print(torch.cuda.max_memory_reserved())
