"""Trains on pinned batches of random lengths, and keeps the last output. Both caches take more now and then."""

import random
from types import SimpleNamespace

import torch


def setup(fixed):
    # cuDNN's attention compiles and keeps a kernel for each length, which is growth until all 497 have come.
    torch.backends.cuda.enable_cudnn_sdp(False)
    model = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True).cuda()
    return SimpleNamespace(model=model, optimizer=torch.optim.AdamW(model.parameters()), last=None)


# cuBLAS has hundreds of kernels for these lengths, and loads each when it is first needed.
def step(state):
    batch = torch.randn(8, random.randint(16, 512), 256).pin_memory().to("cuda", non_blocking=True)
    with torch.autocast("cuda"):
        output = state.model(batch)
    output.float().square().mean().backward()
    state.optimizer.step()
    state.optimizer.zero_grad()
    state.last = output.detach()
