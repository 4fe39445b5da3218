"""Follows JAX's buffers. JAX tells nobody of a new array, so it is asked for those that are live."""

from __future__ import annotations

import _thread
import itertools
import sys
import time
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from memback_frameworks import JAX, Buffer
from memback_hook import Hook
from memback_jax_shards import Origin, Shard, Size, addresses_by_shard, buffers_in_the_profile, those_that_share

# JAX is asked at most this often, and for at most this share of the time.
SHORTEST_PAUSE = 0.01
SHARE_OF_TIME = 0.05
LONGEST_PAUSE = 1
# Growth that is seen in only a few steps looks like a load. So it gets this many looks in a time as long as the run's.
FEWEST_LOOKS_AT_GROWTH = 25
MOST_STACKS = 10_000
# JAX's buffers go by made-up addresses from here on, where no real one is.
FIRST_ADDRESS = 1 << 60
# What the hook takes as the GPU of a buffer in pinned memory.
PINNED = 255
# The stack of what JAX's peak had beyond the arrays that were seen. frames.rs knows it by this name.
UNSEEN = b"p\t\t\t<inside JAX>\0"


def jaxs_backend() -> Any:
    """Asking JAX itself would make it start a backend before the program has chosen one."""
    return sys.modules["jax._src.xla_bridge"]._backends.get("cuda")


class KnownArray(NamedTuple):
    reference: Callable[[], Any]
    shards: list[Shard]


def shards_in(arrays: dict[int, KnownArray]) -> list[Shard]:
    return [shard for array in arrays.values() for shard in array.shards]


def pair_up(
    ended: list[Shard], begun: list[Shard], key: Callable[[Shard], object]
) -> tuple[list[tuple[Shard, Shard]], list[Shard], list[Shard]]:
    """Pairs each that has begun with the youngest that has ended and has its key. Also returns what is left of both."""
    by_key, pairs, unpaired = defaultdict(list), [], []
    for shard in ended:
        by_key[key(shard)].append(shard)
    for shard in begun:
        if alike := by_key.get(key(shard)):
            pairs.append((alike.pop(), shard))
        else:
            unpaired.append(shard)
    return pairs, [shard for left in by_key.values() for shard in left], unpaired


class JaxArrays:
    def __init__(self, hook: Hook) -> None:
        self.hook, hook.jaxs_addresses = hook, self.addresses_by_array
        # By the array's id, with the oldest first.
        self.known: dict[int, KnownArray] = {}
        self.addresses = itertools.count(FIRST_ADDRESS)
        # The text and the lines of each traceback. Making those costs far more than all else that is done for an array.
        self.stacks: dict[Any, tuple[bytes, str]] = {}
        self.asking = _thread.allocate_lock()
        # JAX's own figure for each GPU.
        self.peaks: dict[int, int] = {}

    def keep_asking(self) -> None:
        self.hook.before_exit.append(self.stop)
        _thread.start_new_thread(self.run, ())

    def run(self) -> None:
        began, most = time.monotonic(), 0
        try:
            while True:
                with self.asking:
                    start = time.thread_time()
                    self.ask()
                    self.follow_the_peak()
                    taken = time.thread_time() - start
                pause = min(taken / SHARE_OF_TIME, LONGEST_PAUSE)
                if len(self.known) > most:
                    most, pause = len(self.known), min(pause, (time.monotonic() - began) / FEWEST_LOOKS_AT_GROWTH)
                time.sleep(max(SHORTEST_PAUSE, pause))
        except Exception as error:
            self.hook.cannot_follow("JAX", error)

    def stop(self) -> None:
        """Asks once more, since a fast program can do much between two turns."""
        try:
            if self.asking.acquire(timeout=5):
                self.ask()
                self.follow_the_peak()
        except Exception as error:
            self.hook.cannot_follow("JAX", error)

    def ask(self) -> None:
        backend = jaxs_backend()
        # JAX lists the newest first. Holding them keeps each in the profile that is taken afterwards.
        live = {id(array): array for array in reversed(backend.live_arrays())} if backend else {}
        known = {key: it for key, it in self.known.items() if key in live and it.reference() is live[key]}
        if len(known) == len(self.known) == len(live):
            return
        has_several_gpus = backend.device_count() > 1
        known |= {key: self.get_to_know(array, has_several_gpus) for key, array in live.items() if key not in known}
        before, shards, self.known = shards_in(self.known), shards_in(known), known
        try:
            buffers = buffers_in_the_profile(backend)
            del live
            sharing = those_that_share(shards, buffers)
        except RuntimeError:
            # An array was deleted or donated while the profile was being taken.
            sharing = {shard for shard in before if not shard.buffer}
        owners = set(shards) - sharing
        ended = [shard for shard in before if shard not in owners and shard.buffer]
        self.tell_of(ended, [shard for shard in shards if not shard.buffer and shard in owners])

    def get_to_know(self, array: Any, has_several_gpus: bool) -> KnownArray:
        try:
            traceback, size, gpus = array.traceback, array.on_device_size_in_bytes(), [0]
            if has_several_gpus:
                gpus = [device.local_hardware_id for device in array.sharding.addressable_devices]
                size //= len(array.sharding.device_set)
        except RuntimeError as error:
            # It may have been deleted or donated since it was listed.
            if "deleted" in str(error):
                return KnownArray(weakref.ref(array), [])
            raise
        stack, lines = self.stack_of(traceback)
        is_pinned = array.sharding.memory_kind == "pinned_host"
        shards = [Shard(Origin(Size(size, gpu), lines), stack, traceback, is_pinned) for gpu in gpus]
        return KnownArray(weakref.ref(array), shards)

    def tell_of(self, ended: list[Shard], begun: list[Shard]) -> None:
        """The order in which these came is not known. This one makes no peak and no dip that never was.

        A stack's new buffers take the places of its old ones, and other frees go before other births.
        But where a stack has lost more than it gained, the rest go after its births. A function that returns its
        last result drops its other arrays then, and an allocation after them would make that look like the loop's work.
        """
        alike, ended, begun = pair_up(ended, begun, lambda shard: shard.origin)
        resized, ended, begun = pair_up(ended, begun, lambda shard: shard.stack)
        pairs = sorted(alike + resized, key=lambda pair: pair[1].origin.size.bytes - pair[0].origin.size.bytes)
        with_births = {new.stack for _, new in pairs}
        for shard in ended:
            shard.buffer = shard.buffer if shard.stack in with_births else None
        for old, new in pairs:
            assert old.buffer
            # An allocation ends what had its address, so no work of the program's can come between the two.
            self.begin(new, old.buffer.address)
            old.buffer = None
        for shard in ended:
            shard.buffer = None
        for shard in begun:
            self.begin(shard, next(self.addresses))

    def begin(self, shard: Shard, address: int) -> None:
        size, gpu = shard.origin.size
        shard.buffer = Buffer(self.hook, JAX, PINNED if shard.is_pinned else gpu, address, size, shard.stack)

    def addresses_by_array(self) -> dict[int, list[int]]:
        """The buffers that each array keeps, by its id. The thread that asks may go on meanwhile."""
        known = self.known
        addresses = addresses_by_shard(shards_in(known))
        return {key: [it for shard in array.shards for it in addresses[shard]] for key, array in known.items()}

    def follow_the_peak(self) -> None:
        """A computation's temporaries are no arrays. When JAX's own peak has risen, a brief buffer stands for them."""
        backend = jaxs_backend()
        for device in backend.local_devices() if backend else []:
            gpu = device.local_hardware_id if backend.device_count() > 1 else 0
            peak = (device.memory_stats() or {}).get("peak_bytes_in_use", 0)
            if peak > self.peaks.get(gpu, 0):
                self.peaks[gpu] = peak
                seen = sum(it.buffer.size for it in shards_in(self.known) if it.buffer and it.buffer.gpu == gpu)
                Buffer(self.hook, JAX, gpu, 1, max(peak - seen, 1), UNSEEN)

    def stack_of(self, traceback: Any) -> tuple[bytes, str]:
        if traceback not in self.stacks:
            if len(self.stacks) >= MOST_STACKS:
                self.stacks.clear()
            frames = traceback.frames if traceback else []
            text = "".join(f"p\t{frame.line_num}\t{frame.function_name}\t{frame.file_name}\0" for frame in frames)
            lines = " ".join(str(frame.line_num) for frame in frames)
            self.stacks[traceback] = text.encode(errors="replace") or b"\0", lines
        return self.stacks[traceback]
