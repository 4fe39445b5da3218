"""Point-cloud completion in Lightning, with running means for the console."""

import random
import sys

import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader

FIXED = sys.argv[1:] == ["fixed"]


class RunningMean:
    def __init__(self):
        self.total, self.count = 0.0, 0

    def add(self, value, n):
        self.total = self.total + (value.item() if FIXED else value) * n  # HOLDER
        self.count += n


class Completion(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(3, 128), nn.ReLU(), nn.Linear(128, 256))
        self.decoder = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 512 * 3))
        self.meters = {"loss": RunningMean(), "coverage": RunningMean()}
        self.seen = []

    def forward(self, partial):
        return self.decoder(self.encoder(partial).amax(1)).view(-1, 512, 3)

    def training_step(self, cloud, index):
        guess = self(cloud[:, :256])
        loss = torch.cdist(guess, cloud[:, ::4]).amin(2).mean()
        gaps = torch.cdist(cloud, guess)  # LEAK
        self.meters["loss"].add(loss, len(cloud))
        self.meters["coverage"].add(gaps.amin(2).mean(), len(cloud))
        return loss

    def on_train_batch_end(self, outputs, batch, batch_idx):
        self.seen.append(torch.cuda.memory_allocated() >> 20)

    def validation_step(self, cloud, index):
        error = torch.cdist(self(cloud[:, :256]), cloud).amin(2).mean()
        self.log("val_error", error, batch_size=len(cloud))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-3)


def scans(batches):
    return DataLoader([torch.randn(random.randint(2, 6), 1024, 3) for _ in range(batches)], batch_size=None)


L.seed_everything(0)
model = Completion()
trainer = L.Trainer(
    accelerator="gpu",
    devices=1,
    max_epochs=3,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
    enable_model_summary=False,
)
trainer.fit(model, scans(40), scans(8))
seen = model.seen
print(f"truth: allocated MiB start={seen[1]} middle={seen[len(seen) // 2]} end={seen[-1]}")
