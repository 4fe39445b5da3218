"""The commonest script of all: load a model, answer one prompt, exit."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

with torch.device("cuda"):
    model = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=8000, hidden_size=512, intermediate_size=1024, num_hidden_layers=24, num_attention_heads=8
        )
    ).eval()
    ids = torch.randint(3, 8000, (1, 32))
print(
    model.generate(
        ids, attention_mask=torch.ones_like(ids), min_new_tokens=60, max_new_tokens=60, do_sample=False, pad_token_id=0
    ).shape
)
