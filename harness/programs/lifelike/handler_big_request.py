"""A model-server handler. One client uploads a whole album; everybody else sends an image or two."""

import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import torch
from torchvision.models import resnet50

FIXED = sys.argv[1:] == ["fixed"]
torch.cuda.set_per_process_memory_fraction(3 * 2**30 / torch.cuda.get_device_properties(0).total_memory)


class Handler:
    def __init__(self):
        self.model = resnet50(weights=None).cuda().eval()

    def preprocess(self, uploads):
        return torch.stack(uploads).cuda().float().div_(255)

    @torch.inference_mode()
    def infer(self, batch):
        return self.model(batch).softmax(1)  # LEAK

    def handle(self, uploads):
        labels = self.infer(self.preprocess(uploads)).argmax(1).tolist()
        if FIXED and len(uploads) > 8:
            torch.cuda.empty_cache()  # HOLDER
        return labels


def photos(count):
    return [torch.randint(256, (3, 224, 224), dtype=torch.uint8) for _ in range(count)]


def client(requests):
    for _ in range(requests):
        worker.submit(handler.handle, photos(random.choice([1, 1, 1, 2, 4]))).result()
        time.sleep(random.uniform(0, 0.03))


def ordinary_traffic(requests):
    with ThreadPoolExecutor(3) as clients:
        list(clients.map(client, [requests] * 3))
    return f"{torch.cuda.memory_allocated() >> 20}/{torch.cuda.memory_reserved() >> 20}"


handler, worker = Handler(), ThreadPoolExecutor(1)
start = ordinary_traffic(15)
worker.submit(handler.handle, photos(112)).result()
middle, end = ordinary_traffic(1), ordinary_traffic(30)
print(
    f"truth: allocated/reserved MiB start={start} middle={middle} end={end} "
    f"peak={torch.cuda.max_memory_allocated() >> 20}"
)
