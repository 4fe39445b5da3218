"""Scores batches, and keeps a running mean of their losses. It leaks: the README finds out where."""

from types import SimpleNamespace

import torch


def load() -> SimpleNamespace:
    return SimpleNamespace(model=torch.nn.Linear(1024, 1024).cuda(), losses=[])


def step(state: SimpleNamespace) -> float:
    batch = torch.randn(1024, 1024, device="cuda")
    loss = (state.model(batch) - batch).square().mean()
    state.losses.append(loss)
    return float(sum(each.item() for each in state.losses) / len(state.losses))


if __name__ == "__main__":
    state = load()
    for _ in range(300):
        step(state)
