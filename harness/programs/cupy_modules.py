"""Writes a constant into a kernel's source, so every step compiles and keeps a new module."""

import sys

import cupy

SOURCE = 'extern "C" __global__ void scale(float *x, float gain) {{ x[threadIdx.x] *= {}; }}'
values = cupy.ones(256, dtype=cupy.float32)
for step in range(30):
    gain = 1 + step / 100
    kernel = cupy.RawKernel(SOURCE.format("gain" if "fixed" in sys.argv else gain), "scale")
    kernel((1,), (256,), (values, cupy.float32(gain)))  # LEAK
    float(values.sum())
