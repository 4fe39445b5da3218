"""Which GPU memory a Python object stands for. It calls the frameworks, and never the user's own code."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterator
from typing import Any

Reader = Callable[[Any], list[int]]
LOWEST_ADDRESS = 1 << 16
MOST_GRAPH_NODES = 1_000_000


def readers() -> list[tuple[type, Reader]]:
    """For each type of the libraries that are loaded, how to get the addresses of one of its objects."""
    known: list[tuple[str, str, Reader]] = [
        ("torch", "Tensor", of_a_tensor),
        ("torch", "UntypedStorage", lambda storage: [storage.data_ptr()]),
        ("cupy", "ndarray", lambda array: [array.data.ptr]),
        ("cupy.cuda", "MemoryPointer", lambda pointer: [pointer.ptr]),
        ("cupy.cuda", "BaseMemory", lambda memory: [memory.ptr]),
        ("cupy.cuda", "PinnedMemoryPointer", lambda pointer: [pointer.ptr]),
        ("numpy", "ndarray", lambda array: [array.__array_interface__["data"][0]]),
        ("numba.cuda.cudadrv.devicearray", "DeviceNDArrayBase", lambda array: [array.device_ctypes_pointer.value]),
    ]
    found = [(getattr(sys.modules.get(module), name, None), read) for module, name, read in known]
    return [(kind, read) for kind, read in found if isinstance(kind, type)]


def reader_for(kind: type, readers: list[tuple[type, Reader]]) -> Reader | None:
    """Besides what the libraries have, a number can be an address or a handle, and JAX's arrays go by their id."""
    if kind is int:
        return lambda number: [number] if number >= LOWEST_ADDRESS else []
    if kind in (ctypes.c_void_p, ctypes.c_uint64):
        return lambda pointer: [pointer.value or 0]
    for base, read in readers:
        if base in kind.__mro__:
            return read
    is_of_jax = str(getattr(kind, "__module__", "")).startswith("jax") and "Array" in kind.__name__
    return (lambda array: [id(array)]) if is_of_jax else None


def of_a_tensor(tensor: Any) -> list[int]:
    tensors = [tensor, tensor.grad] if tensor.is_leaf and tensor.grad is not None else [tensor]
    return [each.untyped_storage().data_ptr() for each in tensors]


def saved_for_backward(tensor: Any, seen: set[Any]) -> Iterator[int]:
    """The addresses of the tensors that an autograd graph keeps, but for those of nodes that were `seen`."""
    nodes = [tensor.grad_fn]
    while nodes and len(seen) < MOST_GRAPH_NODES:
        node = nodes.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        nodes.extend(following for following, _ in node.next_functions)
        for name in dir(node):
            if name.startswith("_raw_saved_"):
                yield from saved_under(node, name)


def saved_under(node: Any, raw_name: str) -> list[int]:
    try:
        # Unpacking through a hook would run the user's code.
        if getattr(getattr(node, raw_name), "unpack_hook", None):
            return []
        saved = getattr(node, raw_name.removeprefix("_raw"))
        return [each.untyped_storage().data_ptr() for each in (saved if isinstance(saved, tuple) else [saved])]
    except (RuntimeError, AttributeError):
        # It has been freed, or was never there.
        return []
