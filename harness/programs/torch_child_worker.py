"""A pool of spawned workers embeds documents, and each worker remembers every embedding.

Memory that grows in a worker, where the parent cannot see it, is the subject of pytorch/pytorch#27975.
"""

import multiprocessing
import sys

seen = {}


def embed(job):
    import torch

    number, fixed = job
    embedding = torch.full((256, 1024), float(number), device="cuda").sin()  # LEAK
    seen[number] = embedding.cpu() if fixed else embedding
    return embedding.sum().item()


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        print(len(pool.map(embed, [(number, "fixed" in sys.argv) for number in range(400)], chunksize=1)))
