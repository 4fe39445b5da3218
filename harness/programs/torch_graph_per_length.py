"""Captures a CUDA graph for each length of request. The fix rounds the lengths up to a few sizes.

A cache of graphs with no bound is the subject of xangel82/DS4-GB10-GX10-DSpark-CUDA#3.
"""

import sys

import torch

inputs = torch.randn(4096, 256, device="cuda")
graphs = {}


def answer(length):
    if length not in graphs:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            output = inputs[:length].softmax(dim=1)  # LEAK
        graphs[length] = graph, output
    graph, output = graphs[length]
    graph.replay()
    return output.max().item()


for request in range(40):
    length = 1 + request * 997 % 4096
    answer(-(-length // 1024) * 1024 if "fixed" in sys.argv else length)
