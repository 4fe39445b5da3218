"""Trains with Lightning's `fit`. The leak never clears the outputs that it gathers for the end of an epoch."""

import sys

import lightning
import torch
from torch import nn


class Autoencoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 256))
        self.outputs = []

    def training_step(self, batch, _):
        loss = nn.functional.mse_loss(self.layers(batch), batch)
        self.log("loss", loss, on_epoch=True)
        return loss

    def validation_step(self, batch, _):
        self.outputs.append(self.layers(batch))  # LEAK

    def on_validation_epoch_end(self):
        self.log("spread", torch.cat(self.outputs).std())
        if "fixed" in sys.argv:
            self.outputs.clear()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


torch.manual_seed(0)
training, validation = (torch.utils.data.DataLoader(torch.randn(size, 256), batch_size=32) for size in (1024, 256))
quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
trainer = lightning.Trainer(max_epochs=8, accelerator="gpu", devices=1, **quiet)
trainer.fit(Autoencoder(), training, validation)
print(f"{trainer.callback_metrics['loss']:.4f}")
