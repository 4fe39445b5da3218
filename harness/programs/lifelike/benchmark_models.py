"""Play a set of dialogue games with three language models, one model after the other."""

import gc
import random
import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel

FIXED = sys.argv[1:] == ["fixed"]
MODELS = {"large": (1024, 12), "base": (768, 12), "mini": (256, 4)}


class Backend:
    def __init__(self, width, depth):
        config = GPT2Config(
            vocab_size=8000,
            n_positions=256,
            n_embd=width,
            n_layer=depth,
            n_head=8,
            bos_token_id=0,
            eos_token_id=1,
            pad_token_id=1,
        )
        with torch.device("cuda"):
            self.model = GPT2LMHeadModel(config).eval()  # LEAK
        self.players = []

    def complete(self, tokens):
        ids = torch.tensor([tokens], device="cuda")
        out = self.model.generate(input_ids=ids, attention_mask=torch.ones_like(ids), max_new_tokens=6, do_sample=False)
        return out[0, len(tokens) :].tolist()


class Player:
    def __init__(self, role, backend):
        self.role, self.backend = role, backend
        backend.players.append(self)

    def speak(self, transcript):
        return transcript + self.backend.complete(transcript)


def benchmark(name, episodes):
    backend = Backend(*MODELS[name])
    describer, guesser = Player("describer", backend), Player("guesser", backend)
    games = [
        {"word": random.randrange(2, 8000), "opening": random.sample(range(2, 8000), random.randint(8, 40))}
        for _ in range(7000)
    ]
    wins = 0
    for game in random.sample(games, episodes):
        wins += game["word"] in guesser.speak(describer.speak(game["opening"]))
    return wins / episodes


random.seed(3)
gc.collect()
start, after = torch.cuda.memory_allocated() >> 20, []
for name in MODELS:
    print(name, benchmark(name, episodes=40 if name == "mini" else 6))
    if FIXED:
        gc.collect()  # HOLDER
    torch.cuda.empty_cache()
    after.append(torch.cuda.memory_allocated() >> 20)
print(
    f"truth: allocated MiB start={start} after_large={after[0]} after_base={after[1]} end={after[2]} "
    f"peak={torch.cuda.max_memory_allocated() >> 20}"
)
