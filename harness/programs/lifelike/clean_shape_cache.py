"""A renderer keeps an index for each of the last 32 shapes of ray batch, which come at random.

The worry is that of pmj110119/RenderOcc#16.
"""

import functools
import random

import torch

random.seed(4)
grid = torch.rand(64, 64, 64, device="cuda")


@functools.lru_cache(maxsize=32)
def step_ids(rays):
    return torch.arange(128, device="cuda").expand(rays, 128).flatten()


def render(rays):
    return (grid.flatten()[step_ids(rays)].view(rays, 128).cumsum(1) > 8).sum().item()


print(sum(render(256 * min(60, 1 + int(random.expovariate(1 / 12)))) for _ in range(900)))
