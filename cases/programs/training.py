"""Trains a small transformer for some steps, with gradient checkpointing."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

CHECKPOINTING = True


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(nn.TransformerEncoderLayer(512, 8, batch_first=True) for _ in range(8))

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        for block in self.blocks:
            hidden = checkpoint(block, hidden, use_reentrant=False) if CHECKPOINTING else block(hidden)
        return hidden


def main() -> None:
    torch.manual_seed(0)
    model = Model().cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(12):
        loss = model(torch.randn(16, 512, 512, device="cuda")).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(loss.item())


main()
