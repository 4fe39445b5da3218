about: A full backward hook does not keep the gradients that it sees when those have a graph.
source: https://github.com/pytorch/pytorch/issues/82528
allocators: [torch]
code: pytorch_autograd.py
ends: no-growth
setup:
  - call: {function: with_a_backward_hook, name: layer}
steps:
  - call: {function: gradient_with_a_graph, args: [layer]}
