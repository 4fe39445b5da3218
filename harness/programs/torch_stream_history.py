"""A server's thread adds each chunk to one tensor of history. The fix keeps the last five chunks."""

import sys
import threading

import torch


def listen():
    history = torch.zeros(0, 512, device="cuda")
    for _ in range(300):
        chunk = torch.randn(16, 512, device="cuda")
        history = torch.cat([history[-64:] if "fixed" in sys.argv else history, chunk])  # LEAK
        history.mean().item()


thread = threading.Thread(target=listen)
thread.start()
thread.join()
