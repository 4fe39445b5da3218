"""Scores batches, and keeps their losses for a mean at the end. It leaks: the README finds out where."""

import time
from types import SimpleNamespace

import torch


def load() -> SimpleNamespace:
    return SimpleNamespace(model=torch.nn.Linear(1024, 1024).cuda(), losses=[])


def step(state: SimpleNamespace) -> None:
    loss = state.model(torch.randn(1024, 1024, device="cuda")).square().mean()
    state.losses.append(loss)


if __name__ == "__main__":
    state = load()
    for _ in range(200):
        step(state)
        time.sleep(0.05)  # The next batch arrives.
    print(torch.stack(state.losses).mean().item())
