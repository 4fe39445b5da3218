"""Train a graph network on a nearest-neighbour graph, then label a slightly larger collection."""

import os
import sys

FIXED = sys.argv[1:] == ["fixed"]
os.environ.pop("PYTORCH_ALLOC_CONF", None)
os.environ["PYTORCH_CUDA_ALLOC_CONF"] = f"expandable_segments:{FIXED}"  # HOLDER

import torch
from torch_geometric.nn import SAGEConv

torch.cuda.set_per_process_memory_fraction(3 * 2**30 / torch.cuda.get_device_properties(0).total_memory)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.out = SAGEConv(64, 128), SAGEConv(128, 512), torch.nn.Linear(512, 12)

    def forward(self, x, edges):
        return self.second(self.first(x, edges).relu(), edges).relu()


def load_collection(size, k=8):
    x = torch.nn.functional.normalize(torch.randn(size, 64), dim=1).cuda()
    similarity = x @ x.T  # LEAK
    neighbours = similarity.topk(k, dim=1).indices.flatten()
    return x, torch.stack([neighbours, torch.arange(size, device="cuda").repeat_interleave(k)])


def fit(net, x, edges, epochs):
    labels, optimizer = x[:, :12].argmax(1), torch.optim.Adam(net.parameters(), 3e-3)
    for _ in range(epochs):
        loss = torch.nn.functional.cross_entropy(net.out(net(x, edges)), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        return net.eval()(x, edges)


def figures():
    return f"{torch.cuda.memory_allocated() >> 20}/{torch.cuda.memory_reserved() >> 20}"


catalogue = load_collection(20000)
start, net = figures(), Net().cuda()
embeddings = fit(net, *catalogue, epochs=60)
torch.cuda.empty_cache()
middle, outcome = figures(), "ok"
try:
    with torch.no_grad():
        arrivals = net(*load_collection(21000))
        print("drift", (arrivals.mean(0) - embeddings.mean(0)).norm().item())
except torch.OutOfMemoryError as error:
    outcome = "out-of-memory"
    print(error, file=sys.stderr)
print(
    f"truth: allocated/reserved MiB start={start} middle={middle} end={figures()} "
    f"peak={torch.cuda.max_memory_allocated() >> 20} limit=3072 outcome={outcome}"
)
sys.exit(outcome != "ok")
