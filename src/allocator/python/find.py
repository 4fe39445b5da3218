"""Prints which frameworks this interpreter has, without importing any."""

import sys

# With -c the current folder comes first on the path, and a file there is not a library.
sys.path[:] = [folder for folder in sys.path if folder]


def main() -> None:
    import json
    from importlib.util import find_spec

    modules = [name for name in ("torch", "cupy", "numba", "jax") if find_spec(name)]
    nvidia = find_spec("nvidia")
    folders = list(nvidia.submodule_search_locations or []) if nvidia else []
    print("\n" + json.dumps({"modules": modules, "nvidia": folders}))


main()
