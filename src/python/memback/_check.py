"""One check: calls a function whenever the judge asks for another round."""

from __future__ import annotations

import gc
import inspect
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ._errors import CheckError
from ._judge import Judge, Message

# The whole process is recorded, so checks take turns.
TURN = threading.RLock()
# Some versions of Python count a few hundred objects of their own as frozen.
FROZEN_BY_PYTHON = 1000
# Gives further objects, by name, from which the search for a holder starts.
Named = Callable[[], dict[str, object]]


@dataclass
class Answer:
    report: dict[str, Any]
    text: str
    used_gpu: bool

    def report_or_raise(self) -> dict[str, Any]:
        __tracebackhide__ = True
        if self.report["verdict"] != "pass":
            raise CheckError(self.text, self.report)
        return self.report


class NestedCheckError(CheckError):
    """The function has made a check of its own, which has taken the place of this one."""


class Check:
    # The check whose function is running.
    current: Check | None = None

    def __init__(self, function: Callable[..., object], setup: Callable[[], object] | None, named: Named) -> None:
        self.function, self.setup, self.named = function, setup, named
        self.judge = Judge.get()
        self.arguments: list[object] = []
        self.rounds = 0
        self.is_abandoned = self.has_frozen = False

    def run(self, question: Message) -> Answer:
        __tracebackhide__ = True
        self.judge.is_following = False
        self.judge.send({"check": question})
        while "do" in (message := self.listen()):
            try:
                answer = self.carry_out(message)
            except BaseException:
                self.abandon()
                raise
            if self.is_abandoned:
                raise NestedCheckError("memback has no answer: the function makes a check of its own")
            self.judge.send(answer)
        if "mistake" in message:
            raise ValueError(message["mistake"])
        return Answer(**message)

    def listen(self) -> Message:
        try:
            return self.judge.receive()
        except BaseException:
            # After Ctrl-C or a timeout, nobody knows whose turn it is to speak.
            self.judge.stop()
            raise

    def abandon(self) -> None:
        if not self.is_abandoned:
            self.is_abandoned = True
            self.judge.send({"abandon": True})

    def carry_out(self, message: Message) -> Message:
        __tracebackhide__ = True
        attached = self.judge.attached
        if message["do"] == "prepare":
            state = attached.call(self.setup) if self.setup else None
            self.arguments = [] if state is None else [state]
            attached.empty_pinned_caches()
            attached.ask_jax()
        elif message["do"] == "round":
            self.do_a_round()
        elif message["do"] == "hold":
            attached.hold(message["size"])
        elif message["do"] == "holders":
            attached.find_holders({**self.named(), **self.roots()})
        return {}

    def do_a_round(self) -> None:
        """The first round leaves the collector alone, since a test that uses no GPU has no other."""
        __tracebackhide__ = True
        attached = self.judge.attached
        self.rounds += 1
        if self.rounds == 2:
            if gc.isenabled():
                gc.collect(1)
            # The collector then passes over all that is loaded, which would take it 200 ms each round.
            # A freeze cannot be undone in part, so one of the program's own is left alone.
            self.has_frozen = gc.get_freeze_count() < FROZEN_BY_PYTHON
            if self.has_frozen:
                gc.freeze()
        attached.call(self.function, *self.arguments)
        attached.wait()
        if self.rounds == 1:
            attached.ask_jax()
        else:
            attached.settle()

    def finish(self) -> None:
        if self.has_frozen:
            gc.unfreeze()
        self.judge.attached.close_the_loop()

    def roots(self) -> dict[str, object]:
        """What the function can reach, by the names that it has for those things."""
        try:
            names = list(inspect.signature(self.function).parameters)
        except (TypeError, ValueError):
            names = []
        roots = dict(zip([*names, "state"], self.arguments, strict=False))
        if inspect.ismethod(self.function):
            roots["self"] = self.function.__self__
        elif inspect.isfunction(self.function):
            for name, cell in zip(self.function.__code__.co_freevars, self.function.__closure__ or (), strict=True):
                roots.update((name, value) for value in gc.get_referents(cell))
        else:
            roots["function"] = self.function
        return roots


def check(
    function: Callable[..., object],
    *,
    name: str | None = None,
    setup: Callable[[], object] | None = None,
    named: Named = dict,
    peak: int | str | None = None,
    rounds: int | None = None,
    timeout: float | str | None = None,
    ignore: str | Iterable[str] = (),
) -> Answer:
    __tracebackhide__ = True
    if not callable(function):
        raise TypeError(f"memback takes a function, not a {type(function).__name__}: leave out the call's brackets")
    if rounds is not None and (type(rounds) is not int or not 1 <= rounds < 1 << 32):
        raise ValueError(f"rounds: expected a whole number from 1 up, found {rounds!r}")
    name = name or getattr(function, "__qualname__", None) or type(function).__name__
    question = {
        "name": name.encode(errors="replace").decode(),
        "rounds": rounds,
        "ignore": [ignore] if isinstance(ignore, str) else [str(site) for site in ignore],
        "peak": None if peak is None else str(peak),
        "timeout": f"{timeout * 1000:.0f}ms" if isinstance(timeout, int | float) else timeout,
    }
    with TURN:
        if Check.current:
            Check.current.abandon()
        Check.current = this = Check(function, setup, named)
        try:
            return this.run(question)
        finally:
            Check.current = None
            this.finish()
