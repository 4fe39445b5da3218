"""A service that answers ranking requests and now and then runs a LoRA job in the background."""

import gc
import random
import sys
import threading
import time

import torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

FIXED = sys.argv[1:] == ["fixed"]
CONFIG = LlamaConfig(
    vocab_size=8000,
    hidden_size=1024,
    intermediate_size=2816,
    num_hidden_layers=8,
    num_attention_heads=16,
    num_key_value_heads=16,
    max_position_embeddings=512,
)


class TuningJob:
    def run(self, steps):
        with torch.device("cuda"):
            base = LlamaForCausalLM(CONFIG)  # LEAK
        self.model = get_peft_model(base, LoraConfig(r=8, target_modules=["q_proj", "v_proj"])).train()
        self.optimizer = torch.optim.AdamW([p for p in self.model.parameters() if p.requires_grad], 1e-4)
        for _ in range(steps):
            ids = torch.randint(8000, (2, random.randint(48, 160)), device="cuda")
            loss = self.model(input_ids=ids, labels=ids, use_cache=False).loss
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
        self.result = {"state": "done", "loss": loss.item()}


class Service:
    def __init__(self):
        self.ranker = torch.nn.Sequential(torch.nn.Linear(384, 512), torch.nn.ReLU(), torch.nn.Linear(512, 1)).cuda()
        self.finished = {}

    def tune(self, name):
        job = TuningJob()
        job.run(steps=15)
        self.finished[name] = job.result if FIXED else job  # HOLDER

    @torch.no_grad()
    def rank(self, candidates):
        return self.ranker(candidates.cuda()).argmax().item()

    def traffic(self, requests):
        for _ in range(requests):
            self.rank(torch.randn(random.randint(5, 200), 384))
            time.sleep(0.01)
        return torch.cuda.memory_allocated() >> 20


service = Service()
start = service.traffic(50)
background = threading.Thread(target=service.tune, args=("support-bot",))
background.start()
while background.is_alive():
    service.traffic(5)
gc.collect()
torch.cuda.empty_cache()
middle, end = service.traffic(1), service.traffic(150)
print(
    f"truth: allocated MiB start={start} middle(job over)={middle} end={end} "
    f"peak={torch.cuda.max_memory_allocated() >> 20} jobs_done={len(service.finished)}"
)
