"""A neural ODE with an adaptive solver, whose graph is as long as the solver's steps are many.

The worry is that of rtqichen/torchdiffeq#247.
"""

import torch
from torch import nn
from torchdiffeq import odeint

torch.manual_seed(1)
field = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 2)).cuda()
optimizer, times = torch.optim.Adam(field.parameters(), 1e-2), torch.linspace(0, 1, 3).cuda()
for _ in range(20):
    start = torch.randn(256, 2).cuda()
    end = odeint(lambda _, state: field(state), start, times, rtol=1e-3, atol=1e-4)[-1]
    loss = (end + start.flip(1)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
