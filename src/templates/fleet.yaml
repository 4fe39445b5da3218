# The GPUs that must report to `memback diff --pending`, and the libraries that each must have run.
# A GPU goes by the name of its folder here. A library is an allocator, with or without its version.
#
# nvidia-h100-80gb-hbm3: [driver, torch-2.11]
# nvidia-h200: [driver, torch, jax]
