"""Answers some requests token by token. Each has a cache of keys and values that grows, and then goes."""

import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention

WIDTH, HEADS, LAYERS, BATCH = 1024, 16, 4, 16


def generate(layers: nn.ModuleList, prompt: torch.Tensor, tokens: int) -> torch.Tensor:
    cache = [prompt.new_empty(2, BATCH, HEADS, 0, WIDTH // HEADS) for _ in layers]
    hidden = prompt
    for _ in range(tokens):
        for number, layer in enumerate(layers):
            projected = layer(hidden).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
            cache[number] = torch.cat([cache[number], projected[1:]], dim=3)
            hidden = scaled_dot_product_attention(projected[0], *cache[number]).transpose(1, 2).flatten(2)
        hidden = hidden[:, -1:]
    return hidden


@torch.inference_mode()
def main() -> None:
    torch.manual_seed(0)
    layers = nn.ModuleList(nn.Linear(WIDTH, 3 * WIDTH) for _ in range(LAYERS)).cuda()
    for _ in range(12):
        print(generate(layers, torch.randn(BATCH, 256, WIDTH, device="cuda"), tokens=32).sum().item())


main()
