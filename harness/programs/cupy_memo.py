# Damps a signal with a decay curve that is memoised by its rate, and the rate never repeats.
import sys
import time
from types import SimpleNamespace

import cupy as cp
import numpy as np


def decay_curve(state, rate):
    if rate not in state.memo:
        if state.fixed and len(state.memo) >= 2:
            del state.memo[next(iter(state.memo))]
        state.memo[rate] = cp.exp(state.times * np.float32(-rate))  # LEAK
    return state.memo[rate]


def setup(fixed: bool):
    times = np.linspace(0, 1, 1 << 18, dtype=np.float32)
    return SimpleNamespace(
        fixed=fixed, times=cp.asarray(times), signal=cp.asarray(np.sin(90 * times)), memo={}, rate=1.0
    )


def step(state):
    state.rate += 0.01
    damped = state.signal * decay_curve(state, state.rate)
    state.peak = float(damped.get().max())


def main():
    state = setup(sys.argv[1:2] == ["fixed"])
    for _ in range(int(sys.argv[2]) if len(sys.argv) > 2 else 40):
        step(state)
        time.sleep(0.02)


if __name__ == "__main__":
    main()
