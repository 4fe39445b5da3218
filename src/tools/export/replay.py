"""Runs an exported case's steps through an adapter, and prints the readings."""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from memback_adapter import Adapter, Message
from memback_driver import CallError

KiB, MiB, GiB, ANY = 1 << 10, 1 << 20, 1 << 30, 1 << 62
METERS = ("device", "host", "used", "reserved")
Reading = dict[str, Any]


def pinned_bytes() -> int:
    """Pinned memory is mapped as shared pages of /dev/zero."""
    with open("/proc/self/maps", errors="replace") as maps:
        mappings = [line.split() for line in maps]
    ranges = [fields[0].split("-") for fields in mappings if fields[1] == "rw-s" and fields[5:6] == ["/dev/zero"]]
    return sum(int(end, 16) - int(start, 16) for start, end in ranges)


class Replay:
    def __init__(self, adapter: Adapter, kinds: list[str], gpus: int) -> None:
        self.adapter, self.kinds, self.gpus = adapter, kinds, gpus
        self.names: dict[str, list[Message]] = {}
        self.freed: dict[str, Message] = {}
        self.marks: dict[str, Reading] = {}
        self.base: Reading = dict.fromkeys(METERS, 0)
        self.now: Reading = {}
        self.count = self.quiet = self.child_host = 0
        self.missed = False
        for gpu in reversed(range(gpus)):
            self.do("select", gpu=gpu, uuid="")
            self.warm_up()

    def do(self, op: str, **fields: Any) -> Message:
        answer = self.adapter.answer({"op": op, **fields})
        if "error" in answer:
            raise CallError(answer.get("code", 0), answer["message"])
        return answer

    def warm_up(self) -> None:
        """Pays for first kernels and staging buffers."""
        for kind in self.kinds:
            self.alloc("warm-up", 128 * MiB if kind == "managed" else 2 * MiB, kind)
            self.touch("warm-up", "host")
            self.touch("warm-up", "device")
            self.verify("warm-up")
            self.free("warm-up")
        self.do("sync", stream=0)
        self.do("trim", cache=None)

    def share(self, millionths_of_a_percent: int) -> int:
        total = ctypes.c_size_t()
        self.adapter.driver.call("cuDeviceTotalMem_v2", ctypes.byref(total), self.adapter.driver.device)
        return total.value * millionths_of_a_percent // 10**8 // (2 * MiB) * (2 * MiB)

    def read(self) -> Reading:
        answers = []
        for gpu in range(self.gpus):
            with self.on_gpu(gpu):
                answers.append(self.do("read"))
        now = {"device": -sum(answer["free"] for answer in answers), "host": pinned_bytes() + self.child_host}
        now |= {m: sum(answer[m] for answer in answers) for m in METERS[2:] if answers[0][m] is not None}
        self.now = {meter: value - self.base.get(meter, 0) for meter, value in now.items()}
        return self.now

    def reading(self, line: int, step: str) -> None:
        now = self.read()
        if not self.quiet or step == "end":
            print(line, *(now.get(meter, "-") for meter in METERS), step, sep="\t", flush=True)

    def repeat(self, times: int) -> Iterator[int]:
        """A loop prints the readings of its last pass."""
        for number in range(1, times + 1):
            self.quiet += number < times
            yield number
            self.quiet -= number < times

    def expect(self, bounds: dict[str, tuple[int, int]], since: str | None = None, within: float = 0) -> None:
        # Managed memory reaches the device in batches of 128 MiB.
        slack = 128 * MiB - 1 if "managed" in self.kinds else 0
        deadline = time.monotonic() + within
        while True:
            then = self.marks[since] if since else {}
            values = {meter: value - then.get(meter, 0) for meter, value in self.read().items() if meter in bounds}
            misses = {m: v for m, v in values.items() if not bounds[m][0] - slack <= v <= bounds[m][1] + slack}
            if not misses or time.monotonic() >= deadline:
                break
            time.sleep(0.001)
        for meter, value in misses.items():
            print(f"# MISSED: {meter} is {value}, not within {bounds[meter]}")
            self.missed = True

    def stream(self, name: str | None) -> int:
        return int(self.names[name][0]["address"]) if name else 0

    def create_streams(self, name: str, count: int) -> None:
        made_on = {"gpu": self.adapter.gpu}
        self.names.setdefault(name, []).extend(self.do("create_stream") | made_on for _ in range(count))

    def alloc(self, name: str, size: int, kind: str = "device", count: int = 1, stream: str | None = None) -> None:
        for _ in range(count):
            if kind == "managed":
                live = sum(b["size"] for group in self.names.values() for b in group if b.get("kind") == "managed")
                if live + size > (self.do("read")["free"] + max(0, self.now.get("device", 0))) // 2:
                    sys.exit("refused: managed memory would take over half of the card")
            self.count += 1
            buffer = {"id": self.count, "size": size, "kind": kind, "gpu": self.adapter.gpu}
            buffer |= self.do("alloc", stream=self.stream(stream), **buffer)
            self.names.setdefault(name, []).append(buffer)

    def free(self, name: str, every: int = 1, order: str = "forward") -> None:
        group = self.names.get(name) or [self.freed[name]]
        taken, self.names[name] = group[::every], [member for i, member in enumerate(group) if i % every]
        state = 1
        for i in reversed(range(1, len(taken) if order == "shuffled" else 0)):
            state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
            other = (state >> 33) % (i + 1)
            taken[i], taken[other] = taken[other], taken[i]
        for member in taken[:: -1 if order == "reverse" else 1]:
            self.freed[name] = member
            if "id" in member:
                self.do("free", buffer=member, stream=0)
            else:
                self.do("destroy_stream", stream=member["address"])

    def pattern(self, buffer: Message) -> int:
        self.count += 1
        buffer |= {"byte": self.count % 255 + 1, "known": buffer["size"]}
        return int(buffer["byte"])

    def touch(self, name: str, side: str | None = None) -> None:
        for buffer in self.names[name]:
            home = "host" if buffer["kind"] == "pinned" else "device"
            self.do("fill", buffer=buffer, byte=self.pattern(buffer), **{"from": side or home})

    def verify(self, name: str) -> None:
        for buffer in (buffer for buffer in self.names[name] if buffer.get("known")):
            if not self.do("check", buffer=buffer, offset=0, size=buffer["known"], byte=buffer["byte"])["intact"]:
                print("# MISSED: the pattern is damaged")
                self.missed = True

    def copy(self, source: str, target: str) -> None:
        groups: list[list[Any]] = [self.names.get(name, [None]) for name in (source, target)]
        for i in range(max(map(len, groups))):
            old, new = (group[i % len(group)] for group in groups)
            size = min(buffer["size"] for buffer in (old, new) if buffer)
            byte = self.pattern(new) if new else 0
            self.do("copy", to=new, size=size, byte=byte, **{"from": old})
            if old and new:
                new |= {"byte": old.get("byte"), "known": min(size, old.get("known", 0))}

    def reset(self) -> None:
        self.do("reset")
        for name, group in list(self.names.items()):
            if group and group[0]["gpu"] == self.adapter.gpu:
                self.freed[name] = self.names.pop(name)[-1]
        self.warm_up()

    @contextmanager
    def fails(self, expected: int) -> Iterator[None]:
        try:
            yield
        except CallError as error:
            self.missed |= not error.code or expected not in (0, error.code)
        else:
            sys.exit("the step did not fail")

    @contextmanager
    def on_gpu(self, gpu: int) -> Iterator[None]:
        outer = self.adapter.gpu
        if gpu != outer:
            self.do("select", gpu=gpu, uuid="")
        yield
        if gpu != outer:
            self.do("select", gpu=outer, uuid="")

    def threads(self, count: int) -> Iterator[int]:
        for index in self.repeat(count):
            self.do("thread", index=index)
            yield index
        self.do("thread", index=0)
        self.do("end_threads")

    def process(self, function: str, kill: bool, line: int) -> None:
        command = [sys.executable, sys.argv[0], function, str(self.quiet)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
            for text in child.stdout or ():
                if text.startswith("done "):
                    self.child_host = int(text.split()[1])
                    self.missed |= text.split()[2] == "True"
                    break
                print(text, end="")
            else:
                sys.exit("the child process failed")
            self.reading(line, "seen from the parent")
            if kill:
                child.kill()
        self.child_host = 0

    def run(self, functions: dict[str, Callable[[Replay], None]], rounds: int, ends: dict[str, Any]) -> None:
        """An end that is None allows what the first round keeps."""
        if len(sys.argv) > 1:
            self.base, self.quiet = self.read(), int(sys.argv[2])
            functions[sys.argv[1]](self)
            print("done", pinned_bytes(), self.missed, flush=True)
            sys.stdin.read()
            os._exit(0)
        print("line", *METERS, "step", sep="\t")
        self.quiet = 1
        functions["setup"](self)
        self.base, self.quiet = self.read(), 0
        lasting = {name: group for name, group in self.names.items() if group}
        for _ in self.repeat(rounds):
            functions["steps"](self)
            self.names = dict(lasting)
            self.reading(0, "end")
            ends = {meter: bounds or (0, self.now[meter]) for meter, bounds in ends.items()}
            self.expect(ends)
        sys.exit(self.missed)
