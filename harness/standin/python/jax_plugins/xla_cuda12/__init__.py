"""The name of this folder is how memback knows that JAX has a plugin for CUDA 12."""
