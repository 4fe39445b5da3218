"""Encode a data set once with a fixed backbone, then train a small head on the stored codes."""

import random
import sys

import timm
import torch
from torch import nn

FIXED = sys.argv[1:] == ["fixed"]
BUCKETS = [(128, 128), (96, 160), (160, 96)]
seen = []


class CodeStore:
    def __init__(self, backbone):
        self.backbone = timm.create_model(backbone, pretrained=False, num_classes=0).cuda().eval()
        self.entries = {}

    def add(self, name, images, labels):
        code = self.backbone(images.cuda())  # LEAK
        self.entries[name] = (code.detach() if FIXED else code, labels.cuda())  # HOLDER

    def draw(self, shards):
        picked = random.sample(list(self.entries.values()), shards)
        return torch.cat([c for c, _ in picked]).detach(), torch.cat([y for _, y in picked])


def read_shards(count):
    for i in range(count):
        height, width = random.choice(BUCKETS)
        yield f"shard-{i:03d}", torch.rand(4, 3, height, width), torch.randint(10, (4,))


def fit_head(store, steps):
    head = nn.Sequential(nn.Linear(512, 256), nn.SiLU(), nn.Linear(256, 10)).cuda()
    optimizer = torch.optim.AdamW(head.parameters(), 1e-3)
    for step in range(steps):
        codes, labels = store.draw(random.randint(4, 8))
        loss = nn.functional.cross_entropy(head(codes), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            print(f"step {step} loss {loss.item():.3f}")


random.seed(1)
store = CodeStore("resnet18")
for shard in read_shards(48):
    store.add(*shard)
    seen.append(torch.cuda.memory_allocated() >> 20)
fit_head(store, 150)
print(f"truth: allocated MiB start={seen[0]} middle={seen[24]} end={torch.cuda.memory_allocated() >> 20}")
