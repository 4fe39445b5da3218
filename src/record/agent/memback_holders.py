"""Finds what holds the buffers that pile up: the shortest chain of references that leads to most of them."""

from __future__ import annotations

import bisect
import gc
import itertools
import os
import sys
import types
from collections import Counter, deque
from typing import Any

from memback_addresses import Reader, reader_for, readers, saved_for_backward
from memback_chains import attributes_of, describe, is_own, spell

MOST_OBJECTS = 5_000_000
MOST_NAMED = 3
DEEPEST = 40
# So many unreachable objects are tried, each through so many others, to find one that is part of a cycle.
MOST_TRIED = 50
LONGEST_CYCLE = 10_000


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

    def __init__(self, roots: list[tuple[str, Any]], buffers: Buffers, stays_among_them: bool = False) -> None:
        self.buffers, self.stays_among_them = buffers, stays_among_them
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
                if id(child) not in self.parents and self.goes_on_to(child):
                    self.parents[id(child)] = thing
                    # A module's dictionary is no further away than the module.
                    queue.appendleft(child) if child is attributes else queue.append(child)
        self.look_into_graphs(tensors)

    def goes_on_to(self, thing: Any) -> bool:
        if type(thing) in (str, bytes, float) or is_own(thing):
            return False
        # The collector lists only the objects that it tracks.
        return not (self.stays_among_them and gc.is_tracked(thing))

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

    def holder(self, site: int, count: int) -> str | None:
        chains = [self.chain_to(thing) for thing in self.found.get(site, {}).values()]
        # A few of them may be held for good reason, while the rest are out of Python's sight.
        if not chains or 4 * len(chains) < count:
            return None
        ends = [chain for chain in main_branches(chains, 0) if chain]
        if ends:
            return "; and by ".join(map(self.text_of, ends[:MOST_NAMED]))
        # Each may be in a variable of its own thread.
        name, number = Counter(self.names[id(chain[0])] for chain in chains).most_common(1)[0]
        return f"{name}, in each of {number:,} calls that are still running" if 2 * number > len(chains) else None

    def text_of(self, chain: list[Any]) -> str:
        name, last = spell(self.names[id(chain[0])], chain)
        graph = " whose autograd graph keeps them" if id(last) in self.in_graphs else ""
        return f"{name}, {describe(last)}{graph}"


def main_branches(chains: list[list[Any]], depth: int) -> list[list[Any]]:
    """Follows chains that agree up to a depth, until they spread out into the many items of some container."""
    branches: dict[int, list[list[Any]]] = {}
    for chain in chains:
        if len(chain) > depth:
            branches.setdefault(id(chain[depth]), []).append(chain)
    is_main = [len(branch) == len(chains) or len(branch) > max(2, len(chains) / 5) for branch in branches.values()]
    main = sorted(itertools.compress(branches.values(), is_main), key=len, reverse=True)
    if 2 * sum(map(len, main)) <= len(chains) or depth == DEEPEST:
        return [chains[0][:depth]]
    return [end for branch in main for end in main_branches(branch, depth + 1)]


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
    return [*(root for root in named.items() if not is_own(root[1])), *modules, *frames]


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


def leads_back(thing: Any, among: dict[int, Any]) -> bool:
    queue = deque([thing])
    seen: set[int] = set()
    while queue and len(seen) < LONGEST_CYCLE:
        for child in gc.get_referents(queue.popleft()):
            if child is thing:
                return True
            if id(child) in among and id(child) not in seen:
                seen.add(id(child))
                queue.append(child)
    return False


def in_cycles(unreachable: list[Any]) -> str:
    among = {id(thing): thing for thing in unreachable}
    # The latest garbage is that of the rounds, and a class of somebody's own says more than a dictionary.
    named = [thing for thing in unreachable if type(thing).__module__ != "builtins"][-MOST_TRIED:]
    names = Counter(type(thing).__name__ for thing in named if leads_back(thing, among)).most_common(1)
    through = "".join(f" through {name} objects" for name, _ in names)
    return f"reference cycles{through}, which only the cycle collector would free"


def holders_of(sites: list[list[list[int]]], named: dict[str, Any]) -> list[str | None]:
    """For each site, what holds its buffers, if a Python object does."""
    if not any(sites):
        return []
    buffers = Buffers(sites)
    search = Search(all_roots(named), buffers)
    holders = [search.holder(site, len(live)) for site, live in enumerate(sites)]
    if not all(holders):
        unreachable = garbage()
        found = Search([("", thing) for thing in unreachable], buffers, stays_among_them=True).found
        for site, live in enumerate(sites):
            if not holders[site] and 2 * len(found.get(site, {})) > len(live):
                holders[site] = in_cycles(unreachable)
    return holders
