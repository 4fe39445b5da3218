"""Particles in a moving window: every few steps some leave at the back and more enter at the front."""

import sys

import cupy as cp
import numpy as np

FIXED = sys.argv[1:] == ["fixed"]
pool = cp.get_default_memory_pool()
pool.set_limit(size=3 * 2**30)
rng = np.random.default_rng(0)
push = cp.ElementwiseKernel(
    "float64 w, float64 t, float64 dt", "float64 z, float64 u", "u += dt * w * sin(z - t); z += dt * u", "push"
)


class Species:
    def __init__(self, count):
        self.arrays = {name: cp.asarray(values) for name, values in self.inject(count).items()}

    @staticmethod
    def inject(count):
        return {
            "z": rng.random(count),
            "u": rng.normal(0, 0.1, count),
            "w": rng.random(count),
            "tag": rng.random(count),
        }

    def advance(self, t, dt):
        push(self.arrays["w"], t, dt, self.arrays["z"], self.arrays["u"])

    def exchange(self, leaving, entering):
        for name, values in self.inject(entering).items():
            self.arrays[name] = cp.concatenate([self.arrays[name][leaving:], cp.asarray(values)])  # LEAK

    def temperature(self):
        return float(self.arrays["u"][:20000].get().var())


class Simulation:
    def __init__(self):
        self.electrons, self.seen = Species(1_000_000), []

    def run(self, steps, dt=0.01):
        for step in range(1, steps + 1):
            self.electrons.advance(step * dt, dt)
            if step % 12 == 0:
                self.electrons.exchange(int(rng.integers(5000, 9000)), int(rng.integers(10000, 16000)))
                if FIXED:
                    pool.free_all_blocks()  # HOLDER
                self.seen.append(f"{pool.used_bytes() >> 20}/{pool.total_bytes() >> 20}")
            if step % 150 == 0:
                print(f"step {step} temperature {self.electrons.temperature():.4f}")


simulation = Simulation()
simulation.run(600)
seen = simulation.seen
print(f"truth: pool used/total MiB start={seen[0]} middle={seen[len(seen) // 2]} end={seen[-1]}")
