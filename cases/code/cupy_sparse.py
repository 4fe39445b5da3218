"""Code from a report on the handles that CuPy's sparse solver takes from cuSPARSE."""

import cupy
from cupyx.scipy import sparse
from cupyx.scipy.sparse import linalg


def factorise(size: int) -> linalg.SuperLU:
    return linalg.splu(sparse.diags([1.0, 4.0, 1.0], [-1, 0, 1], shape=(size, size), format="csc"))


def solve_transposed(factors: linalg.SuperLU) -> None:
    factors.solve(cupy.ones(factors.shape[0]), trans="T")
