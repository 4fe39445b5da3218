"""Which of JAX's arrays have memory of their own.

Several arrays can share one buffer, as after a `device_put` to the GPU that an array is on already. Addresses would
show that, but asking for one can make another thread fail to donate the buffer. JAX's memory profile is safe to take.
It has each buffer once, under the stack of the newest array that has it. Lists of shards have the oldest first.
"""

from __future__ import annotations

import json
import sys
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from memback_frameworks import Buffer


class Size(NamedTuple):
    bytes: int
    gpu: int


class Origin(NamedTuple):
    """Shards of one origin cannot be told apart in the profile."""

    size: Size
    # The line of each frame of the stack, as text, which is hashed only once.
    lines: str


class Shard:
    """The part of an array that is on one GPU, or in pinned memory for one."""

    __slots__ = ("buffer", "is_lent", "is_pinned", "origin", "stack", "traceback")

    def __init__(self, origin: Origin, stack: bytes, traceback: Any, is_pinned: bool) -> None:
        self.origin, self.stack, self.traceback, self.is_pinned = origin, stack, traceback, is_pinned
        # There is none while its memory counts as another shard's.
        self.buffer: Buffer | None = None
        # Whether a newer array has its buffer too.
        self.is_lent = False

    def is_from_a_put(self) -> bool:
        return b"device_put" in self.stack


def buffers_in_the_profile(backend: Any) -> Counter[Origin]:
    profile = json.loads(sys.modules[type(backend).__module__].pprof_profile_to_json(backend.heap_profile()))
    texts = profile["stringTable"]
    lines = {place["id"]: str(place["line"][0].get("line", 0)) for place in profile.get("location", [])}
    gpus = {str(device): device.local_hardware_id for device in backend.local_devices() if backend.device_count() > 1}
    buffers: Counter[Origin] = Counter()
    for sample in profile.get("sample", []):
        labels = {texts[int(label["key"])]: texts[int(label["str"])] for label in sample["label"]}
        if labels["kind"] == "buffer":
            count, total = map(int, sample["value"])
            stack = " ".join(lines[place] for place in sample.get("locationId", []))
            buffers[Origin(Size(total // count, gpus.get(labels["device"], 0)), stack)] += count
    return buffers


def twins_among(shards: list[Shard]) -> dict[Shard, Shard]:
    """For each shard with the very traceback of an older one, that one. So JAX makes a second array over a buffer."""
    oldest: dict[tuple[int, Origin], Shard] = {}
    twins = {shard: oldest.setdefault((id(shard.traceback), shard.origin), shard) for shard in shards}
    return {shard: twin for shard, twin in twins.items() if twin is not shard}


def those_left_out_of_the_profile(shards: list[Shard], buffers: Counter[Origin]) -> set[Shard]:
    """Where an origin has more shards than buffers: its twins, those that were lent, and then its newest.

    A size never gets fewer buffers than the profile has, so no byte is lost if a stack is not recognised.
    """
    beyond_its_buffers = Counter(shard.origin for shard in shards)
    beyond_its_buffers.subtract(buffers)
    by_size: Counter[Size] = Counter()
    for origin, count in beyond_its_buffers.items():
        by_size[origin.size] += count
    sizes = {origin.size for origin in buffers if by_size[origin.size] > 0}
    doubtful = [shard for shard in shards if shard.origin.size in sizes] if sizes else []
    twins, left_out = twins_among(doubtful), set()
    for shard in reversed(sorted(doubtful, key=lambda it: (it in twins, it.is_lent))):
        if by_size[shard.origin.size] > 0 and beyond_its_buffers[shard.origin] > 0:
            by_size[shard.origin.size] -= 1
            beyond_its_buffers[shard.origin] -= 1
            left_out.add(shard)
    return left_out


def those_that_share(shards: list[Shard], buffers: Counter[Origin]) -> set[Shard]:
    """The profile moves a buffer to the array of a `device_put`. Here it stays, since its age is what shows a leak."""
    sharing = those_left_out_of_the_profile(shards, buffers)
    if not sharing:
        return sharing
    takers = [shard for shard in shards if not shard.buffer and shard not in sharing and shard.is_from_a_put()]
    # A put of many arrays is likelier to have taken them than one that came alone, so those come last.
    takers_by_origin, takers_by_size = Counter(shard.origin for shard in takers), defaultdict(list)
    for shard in sorted(takers, key=lambda it: takers_by_origin[it.origin]):
        takers_by_size[shard.origin.size].append(shard)
    twins = twins_among(shards)
    for shard in shards:
        is_an_original = shard in sharing and (shard.buffer or not (shard.is_from_a_put() or shard in twins))
        shard.is_lent = bool(is_an_original and takers_by_size[shard.origin.size])
        if shard.is_lent:
            sharing.remove(shard)
            sharing.add(takers_by_size[shard.origin.size].pop())
    return sharing


def addresses_by_shard(shards: list[Shard]) -> dict[Shard, list[int]]:
    """One that shares has its twin's buffer, or else one that a put is behind. Those are dealt out in their order."""
    addresses = {shard: [buffer.address] if (buffer := shard.buffer) else [] for shard in shards}
    twins = twins_among(shards)
    put: dict[Size, list[int]] = defaultdict(list)
    sharing: dict[Size, list[Shard]] = defaultdict(list)
    for shard in shards:
        if addresses[shard]:
            put[shard.origin.size] += addresses[shard] if shard.is_lent or shard.is_from_a_put() else []
        elif shard in twins and addresses[twins[shard]]:
            addresses[shard] += addresses[twins[shard]]
        else:
            sharing[shard.origin.size].append(shard)
    for size, some in sharing.items():
        for turn in range(max(len(some), len(put[size])) if put[size] else 0):
            addresses[some[turn % len(some)]].append(put[size][turn % len(put[size])])
    return addresses
