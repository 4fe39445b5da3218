"""A policy is trained with a moving average of its loss for a baseline, which keeps the graph of every step.

The mechanism is that of alexhernandezgarcia/gflownet#133.
"""

import random
import sys

import torch
from torch import nn

policy = nn.Sequential(nn.Linear(64, 512), nn.Tanh(), nn.Linear(512, 8)).cuda()
critic = nn.Sequential(nn.Linear(64, 1024), nn.Tanh(), nn.Linear(1024, 1)).cuda()
optimizer, average = torch.optim.RMSprop(policy.parameters()), 0.0


def rollout():
    return torch.randn(random.randint(200, 600), 64).cuda()


for _ in range(30):
    policy(rollout()).argmax(1).tolist()
for step in range(160):
    states = rollout()
    value = critic(states).mean()  # LEAK
    average = 0.9 * average + 0.1 * (value.item() if sys.argv[1:] == ["fixed"] else value)  # HOLDER
    loss = -policy(states).log_softmax(1).amax(1).mean() * (1 + abs(value.item()))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 40 == 0:
        print(step, loss.item())
