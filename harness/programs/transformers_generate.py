"""Answers prompts with transformers' `generate`. The leak keeps each answer's cache of keys and values."""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
shape = LlamaConfig(vocab_size=1000, hidden_size=256, intermediate_size=512, num_hidden_layers=2, num_attention_heads=4)
model = LlamaForCausalLM(shape).cuda().eval()
options = {"max_new_tokens": 12, "min_new_tokens": 12, "return_dict_in_generate": True, "pad_token_id": 0}
answers = []
for _ in range(24):
    prompt = torch.randint(3, 1000, (1, int(torch.randint(4, 60, ()))), device="cuda")
    answer = model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)  # LEAK
    answers.append(answer.sequences.tolist() if "fixed" in sys.argv else answer)
print(answer.sequences.sum().item())
