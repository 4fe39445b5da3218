"""Multi-label X-ray classifier: a short fine-tune, then a test with ten crops of every image."""

import sys

import torch
from torchvision.models import densenet121
from torchvision.transforms.functional import ten_crop

FIXED = sys.argv[1:] == ["fixed"]
FINDINGS = 14
torch.cuda.set_per_process_memory_fraction(3 * 2**30 / torch.cuda.get_device_properties(0).total_memory)


def studies(count, batch_size, side):
    for first in range(0, count, batch_size):
        n = min(batch_size, count - first)
        yield torch.rand(n, 3, side, side), (torch.rand(n, FINDINGS) > 0.8).float()


def fine_tune(model):
    model.train()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    for images, labels in studies(96, 8, 224):
        loss = torch.nn.functional.binary_cross_entropy_with_logits(model(images.cuda()), labels.cuda())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def test(model):
    model.eval()
    right = total = 0
    for images, labels in studies(32, 4, 256):
        crops = torch.stack(ten_crop(images.cuda(), [224, 224]), dim=1)
        with torch.set_grad_enabled(not FIXED):  # HOLDER
            scores = model(crops.flatten(0, 1))  # LEAK
        votes = scores.detach().view(len(images), 10, FINDINGS).mean(1).cpu() > 0
        right += (votes == labels.bool()).sum().item()
        total += labels.numel()
    return right / total


network = densenet121(weights=None, num_classes=FINDINGS).cuda()
start = torch.cuda.memory_allocated() >> 20
fine_tune(network)
middle, train_peak, accuracy = torch.cuda.memory_allocated() >> 20, torch.cuda.max_memory_allocated() >> 20, None
try:
    accuracy = test(network)
finally:
    print(
        f"truth: allocated MiB start={start} middle={middle} end={torch.cuda.memory_allocated() >> 20} "
        f"train_peak={train_peak} peak={torch.cuda.max_memory_allocated() >> 20} "
        f"ooms={torch.cuda.memory_stats()['num_ooms']} accuracy={accuracy}"
    )
