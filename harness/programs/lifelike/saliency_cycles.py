"""Explains each request's input by its second derivatives. `create_graph` ties the input to its own gradient.

The mechanism is that of pytorch/pytorch#7343.
"""

import sys
import time
import warnings

import torch

warnings.simplefilter("ignore")
weights = torch.randn(2048, device="cuda")


def explain(request):
    point = request.cuda().requires_grad_()  # LEAK
    (point.square() @ weights).sum().backward(create_graph=True)
    (curvature,) = torch.autograd.grad(point.grad.sum(), point)
    if sys.argv[1:] == ["fixed"]:
        point.grad = None  # HOLDER
    return curvature.abs().sum(0).argmax().item()


for number in range(240):
    if number % 6 == 5:
        explain(torch.randn(256, 2048))
    else:
        (torch.randn(256, 2048).cuda() @ weights).argmax().item()
    time.sleep(0.004)
