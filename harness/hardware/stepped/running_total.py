"""Sums the losses of a validation run. The sum is one tensor, whose graph keeps every batch's activations."""

from types import SimpleNamespace

import torch


def setup(fixed):
    return SimpleNamespace(fixed=fixed, model=torch.nn.Linear(256, 256).cuda(), total=0.0)


def step(state):
    loss = state.model(torch.randn(256, 256, device="cuda")).square().mean()  # LEAK
    state.total = state.total + (loss.item() if state.fixed else loss)
