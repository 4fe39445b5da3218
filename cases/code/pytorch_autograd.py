"""Code from reports on what PyTorch's models, exceptions and autograd keep."""

import warnings

import torch
from torch import nn


def load(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)).cuda()


def run(model: nn.Module, width: int) -> torch.Tensor:
    return model(torch.ones(width, width, device="cuda"))


def catch_a_failure(size: int) -> Exception | None:
    def fail() -> None:
        activations = torch.empty(size, dtype=torch.uint8, device="cuda")
        raise RuntimeError(f"no room after {activations.numel()} bytes")

    try:
        fail()
    except RuntimeError as error:
        return error
    return None


def backward_with_a_graph() -> None:
    leaf = torch.ones(1, device="cuda", requires_grad=True)
    with warnings.catch_warnings():
        # PyTorch warns of this very leak.
        warnings.simplefilter("ignore")
        leaf.tanh().backward(create_graph=True)


def with_a_backward_hook() -> nn.Module:
    layer = nn.Linear(256, 256).cuda()
    layer.register_full_backward_hook(lambda module, inputs, outputs: None)
    return layer


def gradient_with_a_graph(layer: nn.Module) -> None:
    batch = torch.ones(256, 256, device="cuda", requires_grad=True)
    torch.autograd.grad(layer(batch).square().sum(), batch, create_graph=True)
