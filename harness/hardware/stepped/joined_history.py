"""Joins each batch's scores to all before. There is only ever one tensor, and it keeps getting larger."""

from types import SimpleNamespace

import torch


def setup(fixed):
    return SimpleNamespace(fixed=fixed, scores=torch.zeros(0, device="cuda"))


def step(state):
    earlier = state.scores[-1000:] if state.fixed else state.scores
    state.scores = torch.cat([earlier, torch.rand(64, device="cuda")])  # LEAK
