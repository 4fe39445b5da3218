"""Finds what holds the buffers that pile up: the shortest chain of references that leads to most of them."""

from __future__ import annotations

import bisect
import gc
import os
import sys
import types
from collections import Counter, deque
from typing import Any

from memback_addresses import Reader, reader_for, readers, saved_for_backward
from memback_chains import attributes_of, describe, is_own, spell

MOST_OBJECTS = 5_000_000
# A chain goes on to an object only if that leads to more than this share of the buffers.
MOST_OF_THEM = 0.5


class Buffers:
    """The live buffers of some sites, each as its address and its size."""

    def __init__(self, sites: list[list[list[int]]]) -> None:
        self.all = sorted(
            (start, start + max(size, 1), site) for site, live in enumerate(sites) for start, size in live
        )
        # The request lists every address, and is no holder.
        self.request = sites
        self.starts = [start for start, _, _ in self.all]
        self.readers = readers()
        self.reader_by_type: dict[type, Reader | None] = {}

    def at(self, address: int) -> tuple[int, int] | None:
        """The site and the start of the buffer that an address lies in."""
        start, end, site = self.all[bisect.bisect_right(self.starts, address) - 1]
        return (site, start) if start <= address < end else None

    def of(self, thing: Any) -> list[tuple[int, int]]:
        kind = type(thing)
        if kind not in self.reader_by_type:
            self.reader_by_type[kind] = reader_for(kind, self.readers)
        read = self.reader_by_type[kind]
        try:
            return [buffer for buffer in map(self.at, read(thing) if read else []) if buffer]
        except Exception:
            # Some tensors and arrays have no memory, and say so in many ways.
            return []


class Search:
    """Walks outwards from some roots, and so comes to each object by a shortest chain."""

    def __init__(self, roots: list[tuple[str, Any]], buffers: Buffers) -> None:
        self.buffers = buffers
        self.names = {id(root): name for name, root in reversed(roots)}
        # By an object's id, the object that led to it. Keeping these keeps every id unique.
        self.parents: dict[int, Any] = dict.fromkeys([*self.names, id(buffers.request)])
        # By site, and by a buffer's address, the nearest object that stands for it.
        self.found: dict[int, dict[int, Any]] = {}
        self.in_graphs: set[int] = set()
        self.walk([root for _, root in roots])

    def walk(self, roots: list[Any]) -> None:
        queue, tensors = deque(roots), []
        tensor_type = getattr(sys.modules.get("torch"), "Tensor", None)
        while queue and len(self.parents) < MOST_OBJECTS:
            thing = queue.popleft()
            for site, start in self.buffers.of(thing):
                self.found.setdefault(site, {}).setdefault(start, thing)
            if tensor_type in type(thing).__mro__:
                tensors.append(thing)
            attributes = attributes_of(thing) if type(thing) is types.ModuleType else None
            for child in referents(thing):
                if id(child) not in self.parents and type(child) not in (str, bytes, float) and not is_own(child):
                    self.parents[id(child)] = thing
                    # A module's dictionary is no further away than the module.
                    queue.appendleft(child) if child is attributes else queue.append(child)
        self.look_into_graphs(tensors)

    def look_into_graphs(self, tensors: list[Any]) -> None:
        seen: set[Any] = set()
        for tensor in tensors:
            for site, start in filter(None, map(self.buffers.at, saved_for_backward(tensor, seen))):
                if start not in self.found.setdefault(site, {}):
                    self.found[site][start] = tensor
                    self.in_graphs.add(id(tensor))

    def chain_to(self, thing: Any) -> list[Any]:
        chain = [thing]
        while self.parents[id(chain[-1])] is not None:
            chain.append(self.parents[id(chain[-1])])
        return chain[::-1]

    def shared_chain(self, site: int, count: int) -> list[Any]:
        """The longest start that the chains to most of a site's buffers have in common."""
        chains = [self.chain_to(thing) for thing in self.found.get(site, {}).values()]
        # A few of them may be held for good reason, while the rest are out of Python's sight.
        if 4 * len(chains) < count:
            return []
        needed, shared = MOST_OF_THEM * len(chains), []
        for depth in range(max(map(len, chains), default=0)):
            votes = Counter(id(chain[depth]) for chain in chains if len(chain) > depth)
            winner, number = votes.most_common(1)[0] if votes else (0, 0)
            if number <= needed:
                break
            chains = [chain for chain in chains if len(chain) > depth and id(chain[depth]) == winner]
            shared.append(chains[0][depth])
        return shared


def referents(thing: Any) -> list[Any]:
    """The collector knows what an object refers to, unless that is a frame which is still running."""
    found = gc.get_referents(thing)
    if type(thing) is types.FrameType:
        found.extend(thing.f_locals.values())
    return found


def all_roots(named: dict[str, Any]) -> list[tuple[str, Any]]:
    """Of two chains that are equally short, that from the earlier root is taken."""
    modules = [(name, module) for name, module in list(sys.modules.items()) if not is_own(module)]
    frames = []
    for frame in sys._current_frames().values():
        outer: types.FrameType | None = frame
        while outer:
            if not is_own(outer) and outer.f_code.co_name != "<module>":
                place = f"{outer.f_code.co_name} ({os.path.basename(outer.f_code.co_filename)})"
                frames += [(f"{place}: {name}", value) for name, value in outer.f_locals.items() if not is_own(value)]
            outer = outer.f_back
    return [*named.items(), *modules, *frames]


def garbage() -> list[Any]:
    """All that only the cycle collector would free."""
    flags, before = gc.get_debug(), len(gc.garbage)
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        gc.collect()
    finally:
        gc.set_debug(flags)
    found = gc.garbage[before:]
    del gc.garbage[before:]
    return found


def in_cycles(search: Search, unreachable: list[Any], site: int, count: int) -> str | None:
    if 2 * len(search.found.get(site, {})) < count:
        return None
    holding = {id(thing) for thing in search.found[site].values()}
    owners = [thing for thing in unreachable if holding & set(map(id, (attributes_of(thing) or {}).values()))]
    names = Counter(type(owner).__name__ for owner in owners).most_common(1)
    through = "".join(f" through {name} objects" for name, _ in names)
    return f"reference cycles{through}, which only the cycle collector would free"


def holders_of(sites: list[list[list[int]]], named: dict[str, Any]) -> list[str | None]:
    """For each site, what holds its buffers, if a Python object does."""
    if not any(sites):
        return []
    buffers = Buffers(sites)
    search = Search(all_roots(named), buffers)
    holders: list[str | None] = []
    for site, live in enumerate(sites):
        chain = search.shared_chain(site, len(live))
        if chain:
            name, last = spell(search.names[id(chain[0])], chain)
            graph = " whose autograd graph keeps them" if id(last) in search.in_graphs else ""
            holders.append(f"{name}, {describe(last)}{graph}")
        else:
            holders.append(None)
    if not all(holders):
        unreachable = garbage()
        search = Search([("", thing) for thing in unreachable], buffers)
        holders = [holders[site] or in_cycles(search, unreachable, site, len(live)) for site, live in enumerate(sites)]
    return holders
