about: "`backward(create_graph=True)` ties a tensor to its gradient in C++, where no collector frees either."
source: https://github.com/pytorch/pytorch/issues/7343
allocators: [torch]
code: pytorch_autograd.py
ends: no-growth
should: growing
steps:
  - call: backward_with_a_graph
