"""One training step of a deep model, as people run it to see whether it fits."""

import torch

with torch.device("cuda"):
    model = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(512, 8, batch_first=True), 24)
    optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
    model(torch.randn(8, 128, 512)).square().mean().backward()
optimizer.step()
